"""File handling that every part shares: atomic writes, safe names and TOML."""

import hashlib
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from policybench.errors import UsageError

MAX_TOML_BYTES = 1_000_000


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Open a draft that takes the place of `path` once it has been written in full.

    So a reader finds either the old content or the new, even after a crash.
    """
    draft = path.with_name(f".{path.name}.{os.getpid()}.draft")
    try:
        with draft.open("wb") as file:
            yield file
            _to_disk(file)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _to_disk(file: IO[bytes]) -> None:
    file.flush()
    os.fsync(file.fileno())


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def write_together(folder: Path, texts: Mapping[str, str]) -> None:
    """Write several files, but replace none until all are written, in case the disk fills up."""
    with ExitStack() as drafts:
        for name, text in texts.items():
            file = drafts.enter_context(replacing(folder / name))
            file.write(text.encode())
            _to_disk(file)


def safe_name(text: str) -> str:
    """A name for a file or folder, made from any text. Different texts give different names."""
    if re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,79}", text):
        return text
    readable = re.sub(r"[^A-Za-z0-9_]+", "-", text).strip("-")[:60]
    return f"{readable or 'x'}-{hashlib.sha256(text.encode()).hexdigest()[:8]}"


def read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_TOML_BYTES:
            raise UsageError(f"{path} is larger than the limit of 1 MB for a TOML file")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None
