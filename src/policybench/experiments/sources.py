"""Finds and parses the source files behind an algorithm or a task."""

import ast
import functools
import hashlib
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from policybench.errors import UsageError, unknown
from policybench.paths import ALGORITHMS

# The order of lists and reports, in which each algorithm builds on the one before.
_FAMILY = "reinforce reinforce_baseline actor_critic a2c a3c vpg npg trpo ppo ddpg td3 sac_v sac"
MAX_SOURCE_BYTES = 5_000_000
MAIN = "<algorithm>"  # stands for the algorithm's own file among module names


class Source(NamedTuple):
    path: str
    text: str


# Source files by module name. The first is the file that imports the others.
Sources = dict[str, Source]


class Import(NamedTuple):
    name: str  # dotted; for `from a import b` it is "a.b", whether or not b is a module
    level: int  # the number of leading dots of a relative import


class ParsedSource(NamedTuple):
    digest: str  # of the syntax tree without its docstrings
    imports: list[Import]


def built_in_algorithms() -> list[str]:
    """Every file in algorithms/. Those that have no place in the family come last."""
    names = {path.stem for path in ALGORITHMS.glob("[!_]*.py")}
    family = _FAMILY.split()
    return [name for name in family if name in names] + sorted(names.difference(family))


def resolve_algorithm(algorithm: str, relative_to: Path = Path()) -> str:
    """The name of a built-in algorithm, or else the absolute path of the file."""
    if algorithm in built_in_algorithms():
        return algorithm
    path = (relative_to / Path(algorithm).expanduser()).resolve()
    if path.is_file():
        return path.stem if path.parent == ALGORITHMS else str(path)
    if algorithm.endswith(".py") or "/" in algorithm:
        raise UsageError(f"the algorithm file {path} does not exist")
    raise unknown("algorithm", algorithm, built_in_algorithms())


def algorithm_sources(algorithm: str) -> Sources:
    path = Path(algorithm) if Path(algorithm).is_absolute() else ALGORITHMS / f"{algorithm}.py"
    return local_sources(MAIN, path, path.parent)


def task_sources(task_source: Sequence[str]) -> Sources:
    """The files of a user's own task.

    `task_source` is the list that run.json stores: a folder, then the modules in it that define
    the task. It is empty for a task that comes from an installed package.
    """
    if not task_source:
        return {}
    folder, *modules = task_source
    root = Path(folder)
    found: Sources = {}
    for module in modules:
        found |= local_sources(module, _module_file(root, module) or root / f"{module}.py", root)
    return found


def local_sources(name: str, path: Path, root: Path) -> Sources:
    """A module, with all that it imports from under `root` or from the built-in algorithms."""
    found = {name: read_source(path)}
    pending = [name]
    while pending:
        importer = pending.pop()
        for module in imported_modules(importer, found[importer]):
            if module.startswith("policybench.algorithms."):
                file = _module_file(ALGORITHMS, module.removeprefix("policybench.algorithms."))
            else:
                file = None if _is_ours_or_standard(module) else _module_file(root, module)
            if file and module not in found:
                found[module] = read_source(file)
                pending.append(module)
    return found


def foreign_imports(sources: Sources) -> set[str]:
    """The third-party packages that these files import, by their top-level names."""
    imports = {m for name, source in sources.items() for m in imported_modules(name, source)}
    if "gymnasium.envs.mujoco" in imports:
        imports.add("mujoco")
    top_level = {module for module in imports if "." not in module}
    return {module for module in top_level - sources.keys() if not _is_ours_or_standard(module)}


def imported_modules(name: str, source: Source) -> Iterator[str]:
    """Every module that the source may import, and the packages above each of them."""
    own_parts = name.split(".")
    if source.path.endswith("__init__.py"):
        own_parts.append("__init__")
    for imported in parse(source).imports:
        parent = own_parts[: -imported.level] if imported.level else []
        parts = parent + imported.name.split(".")
        yield from (".".join(parts[:end]) for end in range(1, len(parts) + 1))


def read_source(path: Path) -> Source:
    try:
        if path.stat().st_size > MAX_SOURCE_BYTES:
            raise UsageError(f"{path} is larger than the limit of 5 MB for a source file")
        return Source(str(path), path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text; save it as UTF-8") from None


@functools.lru_cache(maxsize=1024)
def parse(source: Source) -> ParsedSource:
    try:
        tree = ast.parse(source.text, source.path)
    except (SyntaxError, ValueError) as error:
        raise UsageError(f"{source.path} is not valid Python: {error}") from None
    imports: list[Import] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports += [Import(alias.name, level=0) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            prefix = f"{node.module}." if node.module else ""
            imports += [Import(prefix + alias.name, node.level) for alias in node.names]
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [statement for statement in node.body if not _is_docstring(statement)]
    return ParsedSource(hashlib.sha256(ast.dump(tree).encode()).hexdigest(), imports)


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _is_ours_or_standard(module: str) -> bool:
    top = module.partition(".")[0]
    return top == "policybench" or top in sys.stdlib_module_names


def _module_file(root: Path, module: str) -> Path | None:
    base = root.joinpath(*module.split("."))
    candidates = (base / "__init__.py", base.with_suffix(".py"))
    return next((path for path in candidates if path.is_file()), None)
