"""Digests of files, folders and environment variables as they are now. None means absent."""

import functools
import glob
import hashlib
import json
import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from os import stat as file_status  # the real one, which watching.py replaces in `os`
from pathlib import Path
from typing import NamedTuple

from policybench.files import write_text
from policybench.paths import cache_folder

LARGE_FILE_BYTES = 20_000_000  # the digest of a larger file is kept in the cache folder
NOT_A_FILE = "not a file"
ALL_VARIABLES = "*"  # stands for the names of all variables, for code that loops over them
# Holds the earlier digests of the variables that a user's code has set, for child processes too.
REPLACED_VARIABLES = "POLICYBENCH_REPLACED_VARIABLES"

# These describe the terminal, the login or policybench itself, and differ between equal runs.
_SESSION_VARIABLES = {
    *("_", "COLORTERM", "COLUMNS", "DISPLAY", "HOME", "HOSTNAME", "LANG", "LINES", "LOGNAME"),
    *("MAKEFLAGS", "MAKELEVEL", "MFLAGS", "OLDPWD", "PATH", "PWD", "PYTHONDONTWRITEBYTECODE"),
    *("PYTHONHASHSEED", "PYTHONPATH", "SHELL", "SHLVL", "TEMP", "TERM", "TMP", "TMPDIR", "USER"),
    *("MKL_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"),
    *("KMP_DUPLICATE_LIB_OK", "KMP_INIT_AT_FORK", "PYGAME_HIDE_SUPPORT_PROMPT", "WINDOWID"),
}
_SESSION_PREFIXES = ("DBUS_", "LC_", "POLICYBENCH_", "SSH_", "TERM_", "TMUX", "WANDB_", "XDG_")
_GENERATED_FOLDERS = {"__pycache__", "reports", "results"}


class Stamp(NamedTuple):
    """Changes whenever a file does, and is much quicker to get than a digest."""

    inode: int
    size: int
    modified: int
    changed: int
    is_regular: bool


def stamp_of(path: str) -> Stamp | None:
    try:
        status = file_status(path)  # noqa: PTH116
    except (OSError, ValueError):
        return None
    times = (status.st_mtime_ns, status.st_ctime_ns)
    return Stamp(status.st_ino, status.st_size, *times, stat.S_ISREG(status.st_mode))


def digest_of(content: object) -> str:
    return hashlib.sha256(repr(content).encode()).hexdigest()[:16]


def file_digest(path: str) -> str | None:
    stamp = stamp_of(path)
    if stamp is None:
        return None
    try:
        return _file_digest(path, stamp) if stamp.is_regular else NOT_A_FILE
    except OSError:
        return None


@functools.cache
def _file_digest(path: str, stamp: Stamp) -> str:
    if stamp.size < LARGE_FILE_BYTES:
        return _hash_file(path)
    kept = cache_folder() / "digests" / digest_of((path, stamp))
    with suppress(OSError):
        return kept.read_text()
    digest = _hash_file(path)
    with suppress(OSError):
        kept.parent.mkdir(parents=True, exist_ok=True)
        write_text(kept, digest)
    return digest


def _hash_file(path: str) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def listing(folder: str, pattern: str) -> list[str]:
    """The entries that match a glob pattern, apart from hidden ones and those that tools make."""
    found = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207
    generated = _GENERATED_FOLDERS.difference(Path(pattern).parts)
    return sorted(name for name in found if generated.isdisjoint(Path(name).parts))


def listing_digest(names: Iterable[str], ignored_suffixes: Iterable[str]) -> str:
    ignored = set(ignored_suffixes)
    return digest_of([name for name in names if Path(name).suffix not in ignored])


def is_session_variable(name: str) -> bool:
    return name in _SESSION_VARIABLES or name.startswith(_SESSION_PREFIXES)


def variable_digest(name: str) -> str | None:
    """The digest of the value that the command started with. The value may be a secret."""
    replaced = _replaced_variables()
    if name == ALL_VARIABLES:
        names = [each for each in {*os.environ, *replaced} if not is_session_variable(each)]
        return digest_of(sorted(each for each in names if variable_digest(each)))
    if name in replaced:
        return replaced[name]
    return digest_of((name, os.environ[name])) if name in os.environ else None


def keep_variable_digest(name: str) -> None:
    """Call this before a variable is set, so that `variable_digest` does not follow the change."""
    os.environ[REPLACED_VARIABLES] = json.dumps(
        _replaced_variables() | {name: variable_digest(name)}
    )


def _replaced_variables() -> dict[str, str | None]:
    replaced: dict[str, str | None] = json.loads(os.environ.get(REPLACED_VARIABLES, "{}"))
    return replaced
