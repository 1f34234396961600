"""Finds the source files behind an algorithm or a task, and fingerprints what they mean."""

import ast
import functools
import hashlib
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from policybench.errors import UsageError, unknown
from policybench.paths import ALGORITHMS, PACKAGE

# In the order in which each follows from the one before.
_FAMILY = "reinforce reinforce_baseline actor_critic a2c a3c vpg npg trpo ppo ddpg td3 sac_v sac"
MAX_SOURCE_BYTES = 5_000_000
MAIN = "<algorithm>"


class Source(NamedTuple):
    path: str
    text: str


# By module name. The first is the file that imports the others.
Sources = dict[str, Source]


def built_in_algorithms() -> list[str]:
    names = {path.stem for path in ALGORITHMS.glob("[!_]*.py")}
    return [name for name in _FAMILY.split() if name in names] + sorted(names - {*_FAMILY.split()})


def resolve_algorithm(algorithm: str, relative_to: Path = Path()) -> str:
    """A built-in name, or else the absolute path of the file."""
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


def local_sources(name: str, path: Path, root: Path) -> Sources:
    """A module, and all under `root` or in policybench.algorithms that it imports."""
    found = {name: _read(path)}
    pending = [name]
    while pending:
        for module in _imports(importer := pending.pop(), found[importer]):
            built_in = module.startswith("policybench.algorithms.")
            file = _file(ALGORITHMS, module.split(".", 2)[2]) if built_in else _file(root, module)
            if file and module not in found and (built_in or not _is_library(module)):
                found[module] = _read(file)
                pending.append(module)
    return found


def foreign_imports(sources: Sources) -> set[str]:
    """The top-level names imported from neither these files, the standard library nor us."""
    imports = {module for name, source in sources.items() for module in _imports(name, source)}
    if "gymnasium.envs.mujoco" in imports:
        imports.add("mujoco")
    return {m for m in imports if "." not in m and m not in sources and not _is_library(m)}


def task_sources(task_source: Sequence[str]) -> Sources:
    """`task_source` is a root folder and the modules in it that define a user's own task."""
    found: Sources = {}
    for module in task_source[1:]:
        root = Path(task_source[0])
        found |= local_sources(module, _file(root, module) or root / f"{module}.py", root)
    return found


def code_of(algorithm: Sources, task_source: Sequence[str]) -> str:
    """Fingerprints these and the harness modules they use. Comments and layout do not count."""
    sources = task_sources(task_source) | algorithm
    harness = harness_sources()
    used: Sources = {}
    pending = [*sources.items()]
    while pending:
        name, source = pending.pop()
        used[name] = source
        pending += [
            (m, harness[m]) for m in _imports(name, source) if m in harness and m not in used
        ]
    meanings = {name: _analyse(source)[0] for name, source in used.items()}
    if "policybench.training.fast.library" in used:
        meanings["kernels"] = _kernels()
    return hashlib.sha256(repr(sorted(meanings.items())).encode()).hexdigest()[:16]


@functools.cache
def harness_sources() -> Sources:
    """Read once, as the modules are: later edits change neither in this process."""
    _kernels()
    return {
        ".".join(("policybench", *path.relative_to(PACKAGE).with_suffix("").parts)): _read(path)
        for path in (PACKAGE / "training").rglob("*.py")
    }


@functools.cache
def _kernels() -> str:
    code = (PACKAGE / "training" / "fast" / "kernels.cpp").read_text(encoding="utf-8")
    return " ".join(re.sub(r"//.*", "", code).split())


def _is_library(module: str) -> bool:
    top = module.partition(".")[0]
    return top == "policybench" or top in sys.stdlib_module_names


def _file(root: Path, module: str) -> Path | None:
    base = root.joinpath(*module.split("."))
    return next((p for p in (base / "__init__.py", base.with_suffix(".py")) if p.is_file()), None)


def _read(path: Path) -> Source:
    try:
        if path.stat().st_size > MAX_SOURCE_BYTES:
            raise UsageError(f"{path} is larger than the limit of 5 MB for a source file")
        return Source(str(path), path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def _imports(name: str, source: Source) -> Iterator[str]:
    """Every module that the source may import, with the packages above each."""
    package = name.split(".") + ["__init__"] * source.path.endswith("__init__.py")
    for level, dotted in _analyse(source)[1]:
        parts = (package[:-level] if level else []) + dotted.split(".")
        yield from (".".join(parts[:end]) for end in range(1, len(parts) + 1))


@functools.lru_cache(maxsize=1024)
def _analyse(source: Source) -> tuple[str, list[tuple[int, str]]]:
    """A digest of the syntax tree without its docstrings, and the imports with their levels."""
    try:
        tree = ast.parse(source.text, source.path)
    except (SyntaxError, ValueError) as error:
        raise UsageError(f"{source.path} is not valid Python: {error}") from None
    imports: list[tuple[int, str]] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports += [(0, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            prefix = f"{node.module}." if node.module else ""
            imports += [(node.level, prefix + alias.name) for alias in node.names]
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [
                line
                for line in node.body
                if not (isinstance(line, ast.Expr) and isinstance(line.value, ast.Constant))
            ]
    return hashlib.sha256(ast.dump(tree).encode()).hexdigest(), imports
