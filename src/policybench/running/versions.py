"""The library versions and the hardware behind a run."""

import functools
import platform
import re
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

NUMERICAL = ("torch", "numpy", "scipy", "gymnasium")


@functools.cache
def installed(distribution: str) -> str | None:
    if distribution == "python":
        return ".".join(platform.python_version_tuple()[:2])
    try:
        return metadata.version(distribution)
    except (metadata.PackageNotFoundError, ValueError):
        return None


def versions_for(imports: Iterable[str]) -> dict[str, str | None]:
    """Of Python, the numerical libraries, and whatever provides these top-level imports."""
    names = {"python", *NUMERICAL}
    for module in set(imports) - names:
        names.update([module] if installed(module) else _providers().get(module, ()))
    return {name: installed(name) for name in sorted(names)}


@functools.cache
def _providers() -> dict[str, list[str]]:
    return dict(metadata.packages_distributions())


@functools.cache
def hardware() -> dict[str, str]:
    cpuinfo = Path("/proc/cpuinfo")
    named = cpuinfo.exists() and re.search(r"model name\s*: (.*)", cpuinfo.read_text())
    cpu = named[1] if named else platform.processor()
    return {"cpu": cpu, "system": f"{platform.system()} {platform.machine()}"}
