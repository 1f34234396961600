"""Anchors: two fixed returns for each task, which put the scores of all tasks on one scale."""

from pathlib import Path
from typing import Literal, Self

from pydantic import model_validator

from policybench.files import read_toml
from policybench.paths import BENCHMARKS
from policybench.validation import Table, validate


class Anchor(Table):
    """The returns that are normalised to 0 (a random policy's) and to 1 (a strong score)."""

    random: float
    reference: float
    source: str = ""  # where the reference comes from

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.reference <= self.random:
            raise ValueError("reference must be greater than random")
        return self


class AnchorFile(Table):
    format: Literal[1] = 1
    tasks: dict[str, Anchor]


def load_anchors(extra: Path | None = None) -> dict[str, Anchor]:
    """The built-in anchors by task. The file `extra` adds to them, or replaces some of them."""
    built_in = _read_anchors(BENCHMARKS / "anchors.toml")
    return built_in | _read_anchors(extra) if extra else built_in


def _read_anchors(path: Path) -> dict[str, Anchor]:
    return validate(AnchorFile, read_toml(path), str(path)).tasks
