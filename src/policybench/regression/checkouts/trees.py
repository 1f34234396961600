"""The two sides of `regress`: the working tree, and a commit exported outside it."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from policybench.errors import UsageError
from policybench.regression.cells import Key
from policybench.regression.checkouts.speed import Timing

FORMAT = 1  # of the trainer's messages
HARNESS = Path("src/policybench")
TRAINER = HARNESS / "regression/trainer.py"


@dataclass(frozen=True)
class Selection:
    suite: str
    algorithms: Sequence[str] | None
    tasks: Sequence[str] | None


def repository_root() -> Path | None:
    done = _git("rev-parse", "--show-toplevel")
    return None if done.returncode else Path(done.stdout.strip()).resolve()


def find_commit(ref: str) -> str | None:
    done = _git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
    return None if done.returncode else done.stdout.strip()


def export(commit: str, root: Path, folder: Path, suite: str) -> None:
    """Through an index of its own, so that nothing in the repository changes."""
    index = {"GIT_INDEX_FILE": f"{folder}.index"}
    for command in (["read-tree", commit], ["checkout-index", "--all", f"--prefix={folder}/"]):
        if (done := _git("-C", str(root), *command, **index)).returncode:
            raise UsageError(f"git cannot export {commit[:12]}: {' '.join(done.stderr.split())}")
    if (root / HARNESS).is_dir() and not (folder / TRAINER).is_file():
        raise UsageError(f"{commit[:12]} is older than `regress`; choose a later --base")
    # A suite that is new since the commit is run on both sides.
    if Path(suite).is_file() and not (copy := Path(_moved(suite, root, folder))).exists():
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(suite, copy)


def _git(*arguments: str, **environment: str) -> subprocess.CompletedProcess[str]:
    command = ["git", *arguments]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def _moved(name: str, root: Path, folder: Path) -> str:
    """A file of the repository, as it lies in `folder`. Any other name stays as it is."""
    path = Path(name).resolve()
    if not path.is_file():
        return name
    return str(folder / path.relative_to(root) if path.is_relative_to(root) else path)


class Tree:
    """Trains with the harness, algorithms, suites and presets of one tree."""

    def __init__(self, name: str, process: subprocess.Popen[str]) -> None:
        self.name, self._process = name, process
        self.runner = ""
        self.experiments: dict[Key, str] = {}
        self.paths: set[Path] = set()  # of the user's own algorithms and tasks

    def plan(self, suite: str, algorithms: Sequence[str], tasks: Sequence[str] | None) -> None:
        reply = self._ask(do="plan", suite=suite, algorithms=algorithms, tasks=tasks)
        self.runner = reply["runner"]
        for cell in reply["cells"]:
            self.experiments[tuple(cell["key"])] = cell["experiment"]
            self.paths.update(map(Path, cell["paths"]))

    def train(
        self, keys: Sequence[Key], offsets: range, cache: Path, workers: int | None
    ) -> dict[Key, list[Path]]:
        """Run folders for these offsets from the suite's first seed. Finished runs are reused."""
        print(f"{self.name}: ", end="", file=sys.stderr, flush=True)
        results = str(cache / self.runner)
        reply = self._ask(
            do="train", keys=keys, offsets=[*offsets], results=results, workers=workers
        )
        return {key: [*map(Path, cell)] for key, cell in zip(keys, reply["folders"], strict=True)}

    def time(self, key: Key) -> Timing:
        """Of one fresh run, which is not kept."""
        reply = self._ask(do="time", key=key)
        return Timing(reply["seconds"], reply["cpu_seconds"])

    def _ask(self, **request: Any) -> Any:
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):
            print(json.dumps(request), file=self._process.stdin, flush=True)
        if not (line := self._process.stdout.readline()):
            raise ChildProcessError(f"the {self.name}'s harness stopped; its output is above")
        reply = json.loads(line)
        if reply["format"] != FORMAT:
            raise UsageError(f"the {self.name}'s policybench is too far from this one to compare")
        if "error" in reply:
            raise UsageError(f"in the {self.name}: {reply['error']}")
        return reply


@contextmanager
def open_tree(name: str, folder: Path, root: Path, selection: Selection) -> Iterator[Tree]:
    """`folder` is `root` or an export of it. One without a harness uses the installed one."""
    cwd = folder / Path.cwd().relative_to(root)
    cwd.mkdir(parents=True, exist_ok=True)
    search = filter(None, [str(folder / "src"), os.environ.get("PYTHONPATH")])
    process = subprocess.Popen(
        [sys.executable, "-c", "from policybench.regression.trainer import serve; serve()"],
        cwd=cwd,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(search), "PYTHONDONTWRITEBYTECODE": "1"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    with suppress(BrokenPipeError), process:
        try:
            tree = Tree(name, process)
            algorithms = [_moved(each, root, folder) for each in selection.algorithms or ()]
            tree.plan(_moved(selection.suite, root, folder), algorithms, selection.tasks)
            if folder != root and (shared := [p for p in tree.paths if p.is_relative_to(root)]):
                raise UsageError(
                    f"the base would run the working tree's {shared[0]}; keep the suite in the "
                    "repository, and name files in it by relative paths"
                )
            yield tree
        finally:
            process.terminate()  # runs in progress save first
