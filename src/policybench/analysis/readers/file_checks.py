"""Checks that the readers of outside files have in common."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from policybench.errors import UsageError

MAX_BYTES = 50_000_000


def refuse_oversize(path: Path) -> None:
    if path.stat().st_size > MAX_BYTES:
        raise UsageError("larger than the limit of 50 MB; keep fewer evaluations, or split it")


@contextmanager
def parsing(path: Path, kind: str) -> Iterator[None]:
    """Surrounds the code that parses a file, so that any fault in the file is reported by name.

    `kind` says what the file should be, such as "a monitor file".
    """
    try:
        refuse_oversize(path)
        yield
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    except (ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile):
        raise UsageError(f"{path} is damaged, or is not {kind}; move it away") from None
