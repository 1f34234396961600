"""Finds the changed files that could matter to training, and those of them that no cell uses."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path

from policybench.experiments.inputs import code_digest
from policybench.experiments.sources import Source
from policybench.regression.checkouts import git
from policybench.regression.judging.verdicts import SuiteJudgement
from policybench.training.inputs.callers import is_installed

HARNESS = Path("src/policybench")
ATTRIBUTE = "regress"  # a line such as `plot.py -regress` in .gitattributes exempts a file

# Unless a cell is seen to read it, such a file or a file in such a folder cannot matter.
_IDLE_FILES = (
    *("*.bib", "*.html", "*.ipynb", "*.log", "*.md", "*.pdf", "*.pyc", "*.rst", "*.svg", "*.tex"),
    *("AUTHORS*", "CHANGELOG*", "CITATION*", "COPYING*", "LICENSE*", "NOTICE*", "README*"),
    *(".coverage", ".DS_Store", ".editorconfig", ".git*", ".pre-commit*", "Makefile"),
    *("conftest.py", "test_*.py"),
)
_IDLE_FOLDERS = (".*", "*.egg-info", "__pycache__", "doc", "docs", "reports", "results", "tests")
# In policybench's own repository, only these can change what a run computes.
_TRAINING_FILES = (
    *("algorithms/*", "benchmarks/presets/*", "benchmarks/suites/*", "constraints.txt"),
    *(
        f"{HARNESS}/training/*",
        f"{HARNESS}/theory/environments.py",
        f"{HARNESS}/theory/examples.py",
    ),
)


@dataclass(frozen=True)
class ChangedFiles:
    """The files that differ between a commit and the working tree, by their absolute paths."""

    root: Path
    every: frozenset[Path] = frozenset()  # but not Python files with only new comments or layout
    suspects: frozenset[Path] = frozenset()  # those that could matter to some algorithm or task
    exempt: frozenset[Path] = frozenset()  # the suspects that .gitattributes exempts


def find_changed_files(commit: str, root: Path, ours: Sequence[Path]) -> ChangedFiles:
    """`ours` are the files and folders that `regress` itself uses, which never count."""
    folders = [folder.resolve() for folder in ours if not root.is_relative_to(folder.resolve())]
    names = [
        name
        for name in git.changed_files(commit, root)
        if not any((root / name).is_relative_to(folder) for folder in folders)
        and not is_installed(Path(name))
        and not _has_same_syntax(name, commit, root)
    ]
    suspects = [name for name in names if _could_matter(name, root)]
    exempt = git.files_with_attribute_unset(ATTRIBUTE, suspects, root)

    def paths(group: Iterable[str]) -> frozenset[Path]:
        return frozenset(root / name for name in group)

    return ChangedFiles(root, paths(names), paths(suspects), paths(exempt))


def with_uncovered_files(
    judgement: SuiteJudgement, changed: ChangedFiles, used: set[Path]
) -> SuiteJudgement:
    uncovered = changed.suspects - changed.exempt - used
    names = sorted(str(path.relative_to(changed.root)) for path in uncovered)
    return replace(judgement, uncovered_files=names)


def _could_matter(name: str, root: Path) -> bool:
    if (root / HARNESS).is_dir():
        # What was deleted from the harness is no longer imported, and its importers have changed.
        is_gone = Path(name).is_relative_to(HARNESS) and not (root / name).exists()
        is_ours = name.startswith((f"{HARNESS}/", "benchmarks/", "pyproject.toml"))
        if is_gone or (is_ours and not _matches(name, _TRAINING_FILES)):
            return False
    *folders, file = Path(name).parts
    return not _matches(file, _IDLE_FILES) and not any(_matches(f, _IDLE_FOLDERS) for f in folders)


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns)


def _has_same_syntax(name: str, commit: str, root: Path) -> bool:
    if not name.endswith(".py") or not (root / name).is_file():
        return False
    before, now = git.text_at(commit, name, root), (root / name).read_text(errors="replace")
    if before is None:
        return False
    return code_digest(Source(name, before), {}) == code_digest(Source(name, now), {})
