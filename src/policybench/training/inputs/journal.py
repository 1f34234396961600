"""What a user's code read and wrote, as plain data that can pass between processes."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

# Stands for the digest or the text of something that was read twice, and differed.
INCONSISTENT = "'it changed while it was in use'"


@dataclass(frozen=True)
class ModuleText:
    name: str
    text: str
    of_task: bool  # whether a task's process imported it, and not the algorithm


@dataclass
class Journal:
    """Every path in it is absolute. The digests are those of contents.py."""

    started: int = field(default_factory=time.time_ns)
    modules: dict[str, ModuleText] = field(default_factory=dict)  # by path
    libraries: dict[str, str] = field(default_factory=dict)  # each installed package's file
    files: dict[str, str | None] = field(default_factory=dict)  # the digest when it was read
    # Files that were looked up or handed to another program, and so may have been read unseen.
    mentioned: set[str] = field(default_factory=set)
    listings: dict[str, dict[str, list[str]]] = field(default_factory=dict)  # by folder, pattern
    variables: dict[str, str | None] = field(default_factory=dict)
    written: set[str] = field(default_factory=set)  # files, and folders that were created
    ran_native_code: bool = False  # another program, or a library that was loaded by hand

    def wrote(self, path: str) -> bool:
        return not self.written.isdisjoint((path, *map(str, Path(path).parents)))

    def add(self, later: "Journal") -> None:
        """Take in what happened later. To read what was written earlier is no input."""
        for path, module in later.modules.items():
            if not self.wrote(path):
                first = self.modules.get(path, module)
                text = module.text if module.text == first.text else INCONSISTENT
                self.modules[path] = ModuleText(first.name, text, first.of_task and module.of_task)
        for path, digest in later.files.items():
            if not self.wrote(path) and self.files.setdefault(path, digest) != digest:
                self.files[path] = INCONSISTENT
        for folder, by_pattern in later.listings.items():
            self.listings[folder] = by_pattern | self.listings.get(folder, {})
        self.libraries |= later.libraries
        self.variables = later.variables | self.variables
        self.mentioned |= later.mentioned
        self.written |= later.written
        self.ran_native_code |= later.ran_native_code


_open_journals: list[Journal] = []


@contextmanager
def collecting(journal: Journal | None = None) -> Iterator[Journal]:
    """A journal of all that is reported meanwhile, unless an inner `collecting` takes it."""
    _open_journals.append(journal or Journal())
    try:
        yield _open_journals[-1]
    finally:
        _open_journals.pop()


def report(*news: Journal) -> None:
    for each in news if _open_journals else ():
        _open_journals[-1].add(each)
