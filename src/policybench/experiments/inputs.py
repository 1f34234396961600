"""What a run read besides the code that its experiment's id covers, as run.json stores it.

Only training shows all that a run reads, so these cannot be part of the id. Each run keeps its own
list, and changes.py checks the list before the run is reused or resumed.
"""

import ast
import fnmatch
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path

from policybench.errors import UsageError
from policybench.experiments import sources, task_parts, versions
from policybench.experiments.sources import Source, Sources
from policybench.training.inputs import callers, contents
from policybench.training.inputs.journal import Journal

MAX_SEARCHED_BYTES = 100_000  # a larger data file is not searched for the names of classes


class Kind(StrEnum):
    CODE = "code"  # a Python file; its syntax tree counts
    TASK_CODE = "task code"  # the same, but only the parts that the task can use
    FILE = "file"
    LISTING = "listing"  # the names in a folder
    VARIABLE = "variable"
    LIBRARY = "library"


@dataclass(frozen=True)
class Input:
    kind: Kind
    name: str  # an absolute path, or the name of a variable or a library
    digest: str | None  # None if it was absent. For a library, this is the version.
    module: str | None = None  # the name under which the search path led to this file
    pattern: str = ""  # which entries of the folder were listed
    ignored_suffixes: tuple[str, ...] = ()  # of the files that the run itself put in the folder


@dataclass(frozen=True)
class RunInputs:
    task: str
    folders: tuple[str, ...]  # see Job.folders
    items: tuple[Input, ...]

    @property
    def paths(self) -> list[str]:
        kinds = (Kind.CODE, Kind.TASK_CODE, Kind.FILE)
        return [item.name for item in self.items if item.kind in kinds]

    def for_another_machine(self) -> "RunInputs":
        """Without the variables if the code read them all, since no two machines agree in all."""
        if not any(item.name == contents.ALL_VARIABLES for item in self.items):
            return self
        return replace(self, items=tuple(i for i in self.items if i.kind != Kind.VARIABLE))

    @property
    def shared_digest(self) -> str | None:
        """A hash of the files' contents, which tells nothing of any path or variable."""
        paths = set(self.paths)
        digests = sorted(item.digest for item in self.items if item.name in paths and item.digest)
        return contents.digest_of(digests) if digests else None


def inputs_from(
    journal: Journal,
    task: str,
    folders: tuple[str, ...],
    algorithm: Sources,
    options: Mapping[str, object],
    search_path: Sequence[str],
) -> RunInputs:
    """The entries of a journal that are inputs, as opposed to the run's own output."""
    journal = _without_installed_modules(journal)
    modules = {path: Source(path, module.text) for path, module in journal.modules.items()}
    of_task = [modules[path] for path, module in sorted(journal.modules.items()) if module.of_task]
    code = [*algorithm.values(), *modules.values()]

    mentioned = set(journal.mentioned)
    # No hook sees the import of a library that is loaded already, but the code shows it.
    by_name = {module.name: modules[path] for path, module in journal.modules.items()}
    valid = {name: source for name, source in by_name.items() if _is_valid_python(source)}
    libraries = {*journal.libraries, *sources.foreign_imports(valid | algorithm)}
    if journal.ran_native_code or libraries - callers.GENERAL_LIBRARIES:
        trees, values = task_trees(task, of_task), {str(value) for value in options.values()}
        for source in (*algorithm.values(), *valid.values()):
            near = {folders[0], str(Path(source.path).parent)}
            mentioned.update(_files_named_by(_strings_in(source, trees) | values, near))
    items = _files_and_libraries(journal, mentioned - {source.path for source in code}, libraries)

    trees = task_trees(task, of_task, [item.name for item in items if item.kind == Kind.FILE])
    for path, module in journal.modules.items():
        kind = Kind.TASK_CODE if module.of_task else Kind.CODE
        name = module.name if sources.locate(module.name, search_path) == path else None
        items.append(Input(kind, path, code_digest(modules[path], trees), name))
    items += [Input(Kind.VARIABLE, name, digest) for name, digest in journal.variables.items()]
    items += _listings(journal)
    return RunInputs(task, folders, tuple(sorted(items, key=lambda item: (item.kind, item.name))))


def _without_installed_modules(journal: Journal) -> Journal:
    """A library may read its own Python files as data. Its version covers them."""
    installed = {path for path in journal.modules if versions.installer_of(Path(path))}
    modules = {path: each for path, each in journal.modules.items() if path not in installed}
    return replace(journal, modules=modules, files=journal.files | dict.fromkeys(installed, "read"))


def _files_and_libraries(journal: Journal, mentioned: set[str], libraries: set[str]) -> list[Input]:
    """A file that came with a library is covered by the library's version."""
    files = {
        path: digest
        for path, digest in journal.files.items()
        # A file that was read and then changed by the run is a log, a counter or a cache.
        if not journal.wrote(path) or (digest and digest == contents.file_digest(path))
    }
    for path in mentioned - files.keys():
        stamp = contents.stamp_of(path)
        is_older = stamp and stamp.is_regular and stamp.modified < journal.started
        if is_older and not journal.wrote(path):
            files[path] = contents.file_digest(path)

    distributions = {name for library in libraries for name in versions.distributions_of(library)}
    for package, file in journal.libraries.items():
        if not versions.distributions_of(package):  # it was copied into place by hand
            copied = Path(file).parent.rglob("*.py") if file.endswith("__init__.py") else [file]
            files |= {str(path): contents.file_digest(str(path)) for path in copied}

    items = []
    for path, digest in files.items():
        is_searched_in_vain = digest is None and callers.is_installed(Path(path))
        if is_searched_in_vain or callers.is_standard(Path(path)):
            continue
        if installer := versions.installer_of(Path(path)):
            distributions.add(installer)
        else:
            items.append(Input(Kind.FILE, path, digest))
    return items + [Input(Kind.LIBRARY, name, versions.installed(name)) for name in distributions]


def task_trees(
    task: str, modules: Sequence[Source], data_files: Iterable[str] = ()
) -> dict[str, ast.Module]:
    """The parts of each module that the task can use, by the module's path."""
    names = task_parts.words_in(task.rpartition(":")[2])
    for path in data_files if modules else ():  # a file of settings or a pickle may name a class
        stamp = contents.stamp_of(path)
        if stamp and stamp.is_regular and stamp.size < MAX_SEARCHED_BYTES:
            names |= task_parts.words_in(Path(path).read_bytes().decode("ascii", "replace"))
    if not all(map(_is_valid_python, modules)):
        return {}
    trees = task_parts.used_parts(tuple(modules), frozenset(names))
    return {module.path: tree for module, tree in zip(modules, trees, strict=True)}


def code_digest(source: Source, trees: Mapping[str, ast.Module]) -> str:
    """The digest of a module's entry in `trees`, or of the whole module if it has none."""
    if not _is_valid_python(source):
        return contents.digest_of(source.text)
    return sources.tree_digest(trees.get(source.path) or sources.syntax_tree(source))


def with_planned_reads(journal: Journal, planned: Journal) -> Journal:
    """Adds what planning read. A process that planned the run does not import its modules again."""
    return replace(
        journal,
        modules=planned.modules | journal.modules,
        libraries=planned.libraries | journal.libraries,
        files={p: d for p, d in planned.files.items() if not planned.wrote(p)} | journal.files,
        listings=planned.listings | journal.listings,
        variables=planned.variables | journal.variables,
        mentioned={path for path in planned.mentioned if not planned.wrote(path)}
        | journal.mentioned,
    )


def _listings(journal: Journal) -> Iterator[Input]:
    for folder, by_pattern in journal.listings.items():
        if journal.wrote(folder) or callers.is_installed(Path(folder)):
            continue
        inside = [os.path.relpath(p, folder) for p in journal.written if p.startswith(f"{folder}/")]
        for pattern, names in by_pattern.items():
            own = fnmatch.filter(inside, pattern.replace("**/", ""))
            suffixes = tuple(sorted({Path(name).suffix for name in own}))
            digest = contents.listing_digest(names, suffixes)
            yield Input(Kind.LISTING, folder, digest, pattern=pattern, ignored_suffixes=suffixes)


def _is_valid_python(source: Source) -> bool:
    try:
        sources.syntax_tree(source)
    except UsageError:
        return False
    return True


def _strings_in(source: Source, trees: Mapping[str, ast.Module]) -> set[str]:
    nodes = ast.walk(trees.get(source.path) or sources.syntax_tree(source))
    return {n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)}


def _files_named_by(strings: set[str], folders: set[str]) -> set[str]:
    """The files that these strings can name from these folders, alone or two together.

    A library such as h5py or PyBullet opens its files in native code, where no hook sees them.
    """

    def joined(starts: Iterable[str], ends: Iterable[str]) -> set[str]:
        return {os.path.normpath(Path(*parts)) for parts in itertools.product(starts, ends)}

    names = {name for text in strings for name in (text, text.strip("/")) if name.isprintable()}
    inner = {path for path in joined(folders, names) if os.path.isdir(path)}  # noqa: PTH112
    file_names = [name for name in names if Path(name).suffix not in ("", ".py")]
    return joined(folders | inner, file_names)
