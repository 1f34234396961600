"""Measures numbers from a task's `info`, such as success or cost, episode by episode."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from policybench.training.simulators.definitions import InfoValue, Reduction

# Under this key of its `info`, a repeated action lists the `info` of all its steps but the last.
EARLIER_REPEATS = "earlier_repeats"
_REDUCTIONS: dict[Reduction, Callable[[list[float]], float]] = {
    "last": lambda values: values[-1],
    "sum": math.fsum,
    "mean": fmean,
    "max": max,
    "min": min,
}
Info = Mapping[Any, Any]


class InfoMeter:
    def __init__(self, values: Sequence[InfoValue]) -> None:
        self._this_episode: dict[InfoValue, list[float]] = {value: [] for value in values}
        self._episodes: dict[InfoValue, list[float | None]] = {value: [] for value in values}

    def add_step(self, info: Info) -> None:
        for own in _of_each_repeat(info):
            for value, seen in self._this_episode.items():
                if (number := _number(_look_up(own, value.key))) is not None:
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


def keys_of(info: Info) -> dict[str, bool]:
    """Every key of a step's `info`, nested ones included, and whether it holds a single number."""
    return {
        key: _number(value) is not None
        for own in _of_each_repeat(info)
        for key, value in _flattened(own)
        if key != EARLIER_REPEATS and value is not None
    }


def _of_each_repeat(info: Info) -> list[Info]:
    return [*info.get(EARLIER_REPEATS, ()), info]


def _flattened(info: Info, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in info.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _look_up(info: Info, key: str) -> Any:
    return dict(_flattened(info)).get(key) if "." in key else info.get(key)


def _number(value: Any) -> float | None:
    if value is None or isinstance(value, str | bytes):
        return None
    try:
        return float(np.asarray(value).item())
    except (TypeError, ValueError):
        return None
