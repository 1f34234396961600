"""The versions of Python and of the libraries behind a run."""

import functools
import platform
from collections.abc import Iterable
from importlib import metadata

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
    """The versions of Python, the numerical libraries, and the packages behind these imports."""
    names = {"python", *NUMERICAL}
    for module in set(imports) - names:
        names.update([module] if installed(module) else _providers().get(module, ()))
    return {name: installed(name) for name in sorted(names)}


@functools.cache
def _providers() -> dict[str, list[str]]:
    return dict(metadata.packages_distributions())
