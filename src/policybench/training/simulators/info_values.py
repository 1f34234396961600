"""Measures numbers from a task's `info`, such as success or cost, episode by episode."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from policybench.errors import UsageError
from policybench.training.simulators.definitions import InfoValue, Reduction

_REDUCTIONS: dict[Reduction, Callable[[list[float]], float]] = {
    "last": lambda values: values[-1],
    "sum": math.fsum,
    "mean": fmean,
    "max": max,
    "min": min,
}
Info = Mapping[Any, Any]
# Each key of an `info`, nested ones as "a.b", with its number, or None if it holds something else.
InfoNumbers = dict[str, float | None]


class InfoMeter:
    def __init__(self, values: Sequence[InfoValue]) -> None:
        self._this_episode: dict[InfoValue, list[float]] = {value: [] for value in values}
        self._episodes: dict[InfoValue, list[float | None]] = {value: [] for value in values}

    def add_step(self, outermost: InfoNumbers, repeats: Sequence[InfoNumbers]) -> None:
        """`repeats` are the steps of a repeated action, as they were beneath all wrappers."""
        for value, seen in self._this_episode.items():
            number = outermost.get(value.key)
            beneath = [known for each in repeats if (known := each.get(value.key)) is not None]
            is_changed = repeats and repr(repeats[-1].get(value.key)) != repr(number)
            if beneath and not is_changed:
                seen += beneath
            elif beneath and value.over != "last":
                raise UsageError(
                    f"a wrapper changes info[{value.key!r}], but sees only the last repeat of each "
                    f"action, so the {value.over} would be wrong; let it write another key"
                )
            elif number is not None:
                seen.append(number)

    def end_episode(self) -> None:
        for value, seen in self._this_episode.items():
            if not all(map(math.isfinite, seen)):
                self._episodes[value].append(None)
            else:
                result = _REDUCTIONS[value.over](seen) if seen else value.missing
                self._episodes[value].append(result)
            seen.clear()

    def means(self) -> dict[str, float | None]:
        """Each value's mean over the episodes. It is None if an episode has no finite value.

        A mean of the other episodes alone would be biased, as a time to the goal is by failures.
        """
        means: dict[str, float | None] = {}
        for value, episodes in self._episodes.items():
            known = [each for each in episodes if each is not None]
            means[value.name] = fmean(known) if known and len(known) == len(episodes) else None
        return means


def numbers_in(info: Info) -> InfoNumbers:
    return {key: _number(value) for key, value in _flattened(info) if value is not None}


def _flattened(info: Info, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in info.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _number(value: Any) -> float | None:
    if isinstance(value, str | bytes):
        return None
    try:
        return float(np.asarray(value).item())
    except (TypeError, ValueError, RuntimeError):
        return None
