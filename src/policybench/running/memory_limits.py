"""Finds out how much memory new processes can have here."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

OWN_GROUPS = Path("/proc/self/cgroup")
GROUP_ROOT = Path("/sys/fs/cgroup")
# For each version of Linux's control groups, by its controller: the folder, the file of the limit,
# and the entry of memory.stat that counts what is in use and cannot be given back.
_VERSIONS = {
    "": ("", "memory.max", "anon"),
    "memory": ("memory", "memory.limit_in_bytes", "total_rss"),
}


def available_memory() -> int:
    """In bytes."""
    return min([psutil.virtual_memory().available, *_room_in_control_groups()])


def _room_in_control_groups() -> Iterator[int]:
    """Docker and Slurm set their limits here, where psutil does not look."""
    for line in OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else ():
        _, controller, name = line.split(":", 2)
        if controller not in _VERSIONS:
            continue
        root, limit_file, entry = _VERSIONS[controller]
        own = Path(name.lstrip("/"))
        for folder in (GROUP_ROOT / root / group for group in (own, *own.parents)):
            with suppress(OSError, ValueError, KeyError):  # a group without a limit has "max"
                rows = (folder / "memory.stat").read_text().splitlines()
                in_use = dict(row.split() for row in rows)[entry]
                yield int((folder / limit_file).read_text()) - int(in_use)
