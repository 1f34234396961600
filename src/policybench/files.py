"""File handling that every part shares: atomic writes, safe names, TOML, and hiding paths."""

import hashlib
import os
import re
import tomllib
import uuid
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
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:12]}.draft")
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


def relative_if_inside(name: str) -> str:
    """The path of a file inside the working directory as a relative one. Other names are unchanged.

    Commands are recorded in this form because it is not cut, and so still leads to the file.
    """
    path, here = Path(name), Path.cwd()
    # Without a suffix, the result could be taken for a built-in name such as `quick`.
    if path.suffix and path.is_relative_to(here) and here != Path(here.anchor):
        return str(path.relative_to(here))
    return name


def without_paths(value: Any, parts_kept: int = 1) -> Any:
    """A copy in which every absolute path is cut to its last part, or to its last few parts.

    The value is a name, an argument of a command, or a list or dictionary of such values. If one
    starts with a path, alone or after `key=`, the path is known to run to its end. It is then cut
    correctly whatever characters its folders have, which is not certain in running text.
    """
    if isinstance(value, dict):
        return {key: without_paths(item, parts_kept) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [without_paths(item, parts_kept) for item in value]
    if not isinstance(value, str):
        return value
    match = _WHOLE_PATH.fullmatch(value)
    if match and text_without_paths(match["path"]) == match["path"]:  # no second path follows
        return (match["key"] or "") + "/".join(_parts_of(match["path"])[-parts_kept:])
    return text_without_paths(value, parts_kept)


def text_without_paths(text: str, parts_kept: int = 1) -> str:
    """Running text in which every absolute path is cut to its last part, or its last few parts."""

    def kept_folders(match: re.Match[str]) -> str:
        folders = _parts_of(match["folders"] or "")
        dropped = max(0, len(folders) - (parts_kept - 1))
        return "".join(f"{folder}/" for folder in folders[dropped:])

    for pattern in _FOLDERS_IN_TEXT:
        text = pattern.sub(kept_folders, text)
    return text


def _parts_of(path: str) -> list[str]:
    return re.findall(r"[^/\\]+", path)


def _folders_in_text(root: str, separator: str) -> re.Pattern[str]:
    """A pattern that finds a path in running text, and matches all of it but its last part.

    A folder's name may hold spaces. So the words after a space are taken as part of the path if
    they lead on to another separator, unless something shows that the path has ended.
    """
    opener = r"""[\s"'`‘“=(\[{<>@|,;:]"""  # what may stand just before a path
    character = rf'(?:(?!{separator})[^\s"|<>])'
    word_and_space = rf"""
        (?!{character}*\.[A-Za-z]\w*[ ])   # a path ends with a file's suffix,
        {character}+(?<![.,;:'])[ ]        # or with a punctuation mark,
        (?!{character}*=|[~.]+/)           # or before a key=value or a ~/ or ../
    """
    word_and_separator = rf"{character}+(?<!{opener}){separator}"  # /a/b,/c/d is two paths
    return re.compile(
        rf"""
        (?:^|(?<={opener})) {root}
        (?:
            (?!{character}*,)   # the cells "a /b" and "c/d" of a CSV file do not make a path
            (?P<folders> {word_and_separator} (?: (?:{word_and_space})* {word_and_separator} )* )
            (?=\.?\w)
          # A slash before a single word is a path only in /file.suffix, key=/word and "/word".
          | (?=[\w-]+\.[A-Za-z])
          | (?<=[="']/) (?=[A-Za-z_])
        )
        """,
        re.VERBOSE,
    )


_WINDOWS_ROOT = r"[A-Za-z]:[\\/]+"
_POSIX_ROOT = r"""(?:
    ~?/(?!/)
  | (?<!:)//+                     # but not the // of a web address
  | file:/+
  | (?:\.\./){2,}+(?=[^/\s]+/)    # ../../home/me/x spells out an absolute path; ../../x does not
)"""
_FOLDERS_IN_TEXT = [_folders_in_text(_WINDOWS_ROOT, r"[\\/]+"), _folders_in_text(_POSIX_ROOT, "/+")]
_WHOLE_PATH = re.compile(
    rf"(?P<key>[\w-]+=)? (?:{_POSIX_ROOT}|{_WINDOWS_ROOT}) (?P<path>.*\w.*)", re.VERBOSE
)
