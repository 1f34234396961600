"""Fixed per-task scores that put every task on one scale: 0 is random, 1 is the reference."""

from pathlib import Path
from typing import Literal, Self

from pydantic import model_validator

from policybench.files import read_toml
from policybench.paths import BENCHMARKS
from policybench.validation import Table, validate


class Anchor(Table):
    random: float
    reference: float
    source: str = ""  # where the reference comes from

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.reference <= self.random:
            raise ValueError("reference must be greater than random")
        return self


class AnchorFile(Table):
    format: Literal[1] = 1
    tasks: dict[str, Anchor]


def load_anchors(extra: Path | None = None) -> dict[str, Anchor]:
    """The built-in anchors by task, with those of the file `extra` laid over them."""
    anchors: dict[str, Anchor] = {}
    for path in filter(None, (BENCHMARKS / "anchors.toml", extra)):
        anchors |= validate(AnchorFile, read_toml(path), str(path)).tasks
    return anchors
