"""Fingerprints the code behind a run, and tells whether a stored run is still up to date."""

import functools
import hashlib
import re
from collections.abc import Mapping, Sequence

from policybench.errors import UsageError
from policybench.experiments import sources
from policybench.experiments.jobs import RunDescription
from policybench.experiments.sources import Sources
from policybench.experiments.versions import installed
from policybench.paths import PACKAGE


def fingerprint(algorithm: Sources, task_source: Sequence[str]) -> str:
    """A hash of an algorithm, a task, and the modules of `training` that they import.

    It is computed from syntax trees, so comments, docstrings and layout do not change it.
    """
    harness = harness_sources()
    used: Sources = {}
    pending = list((sources.task_sources(task_source) | algorithm).items())
    while pending:
        name, source = pending.pop()
        used[name] = source
        for module in sources.imported_modules(name, source):
            if module in harness and module not in used:
                pending.append((module, harness[module]))
    digests = {name: sources.parse(source).digest for name, source in used.items()}
    if "policybench.training.fast.library" in used:
        digests["kernels"] = _kernel_code()
    return hashlib.sha256(repr(sorted(digests.items())).encode()).hexdigest()[:16]


def what_changed(
    code: str, versions: Mapping[str, str | None], algorithm: Sources, task_source: Sequence[str]
) -> str | None:
    """How this installation differs from the one that gave `code` and `versions`, if it does."""
    for library, wanted in versions.items():
        if (found := installed(library)) != wanted:
            return f"it has {library} {found}, not {wanted}"
    try:
        if fingerprint(algorithm, task_source) != code:
            return "it has other code for policybench or the task"
    except UsageError as error:  # a file of the task is missing or unreadable
        return str(error)
    return None


def is_stale(run: RunDescription, algorithm: str, task_source: Sequence[str]) -> bool:
    """Whether training the run here and now would use other code or other libraries."""
    return _is_stale(run.code, tuple(run.versions.items()), algorithm, tuple(task_source))


@functools.cache  # a folder can hold thousands of runs of a few algorithms
def _is_stale(
    code: str,
    versions: tuple[tuple[str, str | None], ...],
    algorithm: str,
    task_source: tuple[str, ...],
) -> bool:
    try:
        current = sources.algorithm_sources(algorithm)
    except UsageError:  # the file is gone
        return True
    return what_changed(code, dict(versions), current, task_source) is not None


@functools.cache
def harness_sources() -> Sources:
    """The modules of `training`. They are read once per process, just as they are imported once."""
    _kernel_code()  # read at the same moment, so that a later edit cannot mix two versions
    found: Sources = {}
    for path in (PACKAGE / "training").rglob("*.py"):
        name = ".".join(("policybench", *path.relative_to(PACKAGE).with_suffix("").parts))
        found[name] = sources.read_source(path)
    return found


@functools.cache
def _kernel_code() -> str:
    """The text of kernels.cpp, without its comments and layout."""
    code = (PACKAGE / "training" / "fast" / "kernels.cpp").read_text(encoding="utf-8")
    return " ".join(re.sub(r"//.*", "", code).split())
