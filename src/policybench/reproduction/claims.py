"""A claim: a published score, and the experiment that should give it again."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from policybench.errors import UsageError, unknown
from policybench.experiments.presets import load_preset, settings_for
from policybench.experiments.sources import resolve_algorithm
from policybench.experiments.suites import Count
from policybench.files import read_toml
from policybench.paths import BENCHMARKS
from policybench.validation import Table, validate

EVALUATIONS = 10
Seeds = Annotated[int, Field(ge=2, le=1000)]  # one seed has no spread to test with
Checksum = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


class Published(Table):
    task: str
    mean: float
    spread: Annotated[float, Field(ge=0)]  # the standard deviation across seeds
    seeds: Seeds


class Entry(Table):
    source: str
    citation: str
    algorithm: str
    preset: str | None = None
    settings: dict[str, Any] = Field(default_factory=dict)
    task: str
    steps: Count
    seeds: Seeds = 5
    metric: Literal["evaluation", "training"]
    last: Count | None = None  # evaluations, or training episodes, that the score averages
    last_steps: Count | None = None  # or else: the training episodes that end in so many steps
    eval_every: Count | None = None
    eval_episodes: Count = 10
    eval_actions: Literal["deterministic", "sampled"] = "deterministic"
    published: Published
    curves: str | None = None
    series: str | None = None
    differences: tuple[str, ...] = ()
    findings: tuple[str, ...] = ()
    hours_per_million: Annotated[float, Field(gt=0)] | None = None
    standard: bool = True

    @model_validator(mode="after")
    def _metric_is_defined(self) -> Self:
        if self.metric == "training":
            if bool(self.last) == bool(self.last_steps):
                raise ValueError("a training metric needs either last (episodes) or last_steps")
        elif self.last_steps:
            raise ValueError("last_steps is for a training metric; use last and eval_every")
        elif self.last and self.last > 1:
            if not self.eval_every:
                raise ValueError("a mean of several evaluations needs the source's eval_every")
            if self.last > math.ceil(self.steps / self.eval_every):
                raise ValueError(f"the run has fewer than last = {self.last} evaluations")
        return self


class ClaimsFile(Table):
    shared: dict[str, Any] = Field(default_factory=dict)
    claims: Annotated[dict[str, dict[str, Any]], Field(min_length=1)]
    # By "owner/repository/commit/folder", then by the path in that folder.
    checksums: dict[str, dict[str, Checksum]] = Field(default_factory=dict)


@dataclass(frozen=True)
class Claim:
    id: str
    entry: Entry
    algorithm: str  # a built-in name, or the absolute path of a file
    settings: dict[str, Any]
    pinned_curves: dict[str, str]  # the checksum of each upstream file
    own_curves: Path | None

    @property
    def protocol(self) -> dict[str, Any]:
        """How its runs are evaluated, under the names that a run records."""
        entry = self.entry
        every = math.ceil(entry.steps / EVALUATIONS) if entry.metric == "evaluation" else None
        return {
            "eval_every": min(entry.eval_every or every or entry.steps, entry.steps),
            "eval_episodes": entry.eval_episodes,
            "eval_actions": entry.eval_actions,
        }

    @property
    def metric(self) -> str:
        entry = self.entry
        if entry.last_steps:
            return f"mean of the training episodes of the last {entry.last_steps:,} steps"
        if entry.metric == "training":
            return f"mean of the last {entry.last} training episodes"
        episodes = f"{entry.eval_episodes} episodes, {entry.eval_actions} actions"
        if (entry.last or 1) == 1:
            return f"last evaluation ({episodes})"
        return f"mean of the last {entry.last} evaluations, {entry.eval_every:,} apart ({episodes})"

    @property
    def hours_per_run(self) -> float | None:
        rate = self.entry.hours_per_million
        return rate and rate * self.entry.steps / 1e6


def describe(claim: Claim) -> str:
    entry, hours = claim.entry, claim.hours_per_run
    cost = f"roughly {rough(hours * entry.seeds)} core-hours" if hours else "cost unknown"
    runs = f"{entry.seeds} seeds of {entry.steps:,} steps"
    return f"{claim.id:<32}  {runs}, {cost}{'' if entry.standard else '; runs only when named'}"


def rough(hours: float) -> str:
    """To two significant digits, without an exponent."""
    return f"{float(f'{hours:.2g}'):f}".rstrip("0").rstrip(".")


def load_claims(file: Path | None = None) -> list[Claim]:
    """The claims in a user's file, or else the built-in ones."""
    paths = [file] if file else sorted((BENCHMARKS / "claims").glob("*.toml"))
    claims = [claim for path in paths for claim in _read(path)]
    if len({claim.id.lower() for claim in claims}) < len(claims):
        raise UsageError("two claims have the same id; give each one of its own")
    return claims


def select(claims: Sequence[Claim], ids: Sequence[str]) -> list[Claim]:
    """Those named, or else the standard ones."""
    by_id = {claim.id: claim for claim in claims}
    for name in ids:
        if name not in by_id:
            raise unknown("claim", name, by_id)
    chosen = [by_id[name] for name in dict.fromkeys(ids)] or [c for c in claims if c.entry.standard]
    if not chosen:
        raise UsageError("no claim is standard; name those to run")
    return chosen


def _read(path: Path) -> list[Claim]:
    file = validate(ClaimsFile, read_toml(path), str(path))
    claims = []
    for name, table in file.claims.items():
        entry = validate(Entry, file.shared | table, f"{path}: claim {name!r}")
        try:
            claims.append(_resolve(name, entry, file, path.parent))
        except UsageError as error:
            raise UsageError(f"{path}: claim {name!r}: {error}") from None
    return claims


def _resolve(name: str, entry: Entry, file: ClaimsFile, folder: Path) -> Claim:
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise UsageError("an id holds only letters, digits, '_', '.' and '-'")
    algorithm = resolve_algorithm(entry.algorithm, folder)
    settings = {}
    if entry.preset:
        preset, stem = load_preset(entry.preset, folder).settings, Path(algorithm).stem
        if stem not in preset:
            raise UsageError(f"the preset {entry.preset} has no settings for {stem}")
        settings = settings_for([preset], [stem], entry.task)
    pinned = {
        f"{root}/{path}": checksum
        for root, checksums in file.checksums.items()
        for path, checksum in checksums.items()
        if entry.curves and fnmatchcase(path, entry.curves)
    }
    own = folder / entry.curves if entry.curves and not pinned else None
    if own and not own.is_file():
        raise UsageError(f"curves names no file under [checksums], and {own} does not exist")
    return Claim(name, entry, algorithm, settings | entry.settings, pinned, own)
