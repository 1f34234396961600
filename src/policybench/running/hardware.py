"""Describes the machine that a run trains on."""

import functools
import platform
import re
from pathlib import Path

from policybench.storage.records import Hardware


@functools.cache
def this_machine() -> Hardware:
    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    cpu = named[1] if named else platform.processor()
    return Hardware(cpu, f"{platform.system()} {platform.machine()}")
