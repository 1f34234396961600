"""The calls to git that `regress` makes. None of them changes the repository."""

import os
import subprocess
from pathlib import Path

from policybench.errors import UsageError


def repository_root() -> Path | None:
    """The top folder of the repository that holds the current folder, if there is one."""
    done = _git("rev-parse", "--show-toplevel")
    return Path(done.stdout.strip()).resolve() if done.returncode == 0 else None


def find_commit(ref: str) -> str | None:
    """The hash of the commit that `ref` names, if it names one."""
    done = _git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
    return done.stdout.strip() if done.returncode == 0 else None


def export(commit: str, root: Path, folder: Path) -> None:
    """Write the files of a commit of the repository at `root` into `folder`."""
    # A temporary index beside the folder leaves whatever the user has staged alone.
    index = f"{folder}.index"
    for command in (["read-tree", commit], ["checkout-index", "--all", f"--prefix={folder}/"]):
        done = _git("-C", str(root), *command, GIT_INDEX_FILE=index)
        if done.returncode != 0:
            message = " ".join(done.stderr.split())
            raise UsageError(f"git cannot export {commit[:12]}: {message}")


def _git(*arguments: str, **environment: str) -> subprocess.CompletedProcess[str]:
    command = ["git", *arguments]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
