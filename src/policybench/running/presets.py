"""Presets: settings for algorithms, in general and on single tasks."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import PositiveInt

from policybench.errors import UsageError, unknown
from policybench.files import read_toml
from policybench.paths import BENCHMARKS
from policybench.validation import Table, validate

# Each algorithm's table holds its options, and a table of further options for any task.
Settings = dict[str, dict[str, Any]]


class Tuning(Table):
    """What `policybench tune` spent on finding an algorithm's settings for a task."""

    trials: PositiveInt
    seeds: PositiveInt
    steps: PositiveInt


class Preset(Table):
    settings: Settings
    tuning: dict[str, dict[str, Tuning]]  # by algorithm and task


def find_toml(kind: str, name: str, relative_to: Path = Path()) -> Path:
    """A built-in suite or preset by its name, or a file by its path."""
    built_in = {path.stem: path for path in sorted((BENCHMARKS / f"{kind}s").glob("*.toml"))}
    path = built_in.get(name) or relative_to / Path(name).expanduser()
    if path.is_file():
        return path
    if name.endswith(".toml") or "/" in name:
        raise UsageError(f"the {kind} file {path} does not exist")
    raise unknown(kind, name, built_in)


def load_preset(name: str, relative_to: Path = Path()) -> Preset:
    path = find_toml("preset", name, relative_to)
    tables = read_toml(path)
    tuning = tables.pop("tuning", {})
    settings = validate(Settings, tables, str(path))
    return validate(Preset, {"settings": settings, "tuning": tuning}, str(path))


def settings_for(layers: Iterable[Settings], names: Iterable[str], task: str) -> dict[str, Any]:
    """A later layer wins over an earlier one, a later name likewise, and a task's own table."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for name in names:
            table = layer.get(name, {})
            merged |= {key: value for key, value in table.items() if not isinstance(value, dict)}
            merged |= table.get(task, {})
    return merged
