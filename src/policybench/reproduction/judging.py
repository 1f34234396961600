"""Gives a claim its verdict, if the runs at hand are all of it and nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from policybench.analysis.results import COMPLETE, Run
from policybench.reproduction.claims import Claim
from policybench.reproduction.verdicts import NOT_RUN, Comparison, compare
from policybench.running import sources, versions
from policybench.running.loading import config_values, load_algorithm, make_config
from policybench.running.task_checks import check_task


@dataclass(frozen=True)
class Judgement:
    claim: Claim
    runs: Sequence[Run] = ()  # those that the verdict rests on
    scores: Sequence[float] = ()
    comparison: Comparison | None = None
    reason: str = ""  # why there is no verdict, where there are runs
    failed: bool = False
    stale: bool = False

    @property
    def verdict(self) -> str:
        return self.comparison.verdict if self.comparison else NOT_RUN


def judge(claim: Claim, runs: Sequence[Run]) -> Judgement:
    entry = claim.entry
    runs = [run for run in runs if run.algorithm == claim.id and run.seed < entry.seeds]
    runs = sorted(runs, key=lambda run: run.seed)
    if not runs:
        return Judgement(claim)
    code = sources.algorithm_sources(claim.algorithm)
    config = config_values(make_config(load_algorithm(code), claim.settings, claim.id))
    if differing := sorted({name for run in runs for name in _differences(claim, config, run)}):
        reason = f"the stored runs differ from the claim in {', '.join(differing)}"
        return Judgement(claim, reason=reason)
    if len({run.record.get("experiment") for run in runs}) > 1:
        return Judgement(claim, reason="the stored runs are of different experiments")
    complete = {run.seed for run in runs if run.status == COMPLETE}
    if len(complete) < entry.seeds or len(runs) > entry.seeds:
        reasons = [f"{len(complete)} of {entry.seeds} seeds are complete"]
        reasons += [f"seed {run.seed}: {run.status}" for run in runs if run.status != COMPLETE]
        failed = any(run.status.startswith("failed") for run in runs)
        return Judgement(claim, reason="; ".join(reasons), failed=failed)
    # A point of a training curve is already a mean over episodes.
    points = (entry.last or 1) if entry.metric == "evaluation" else 1
    scores = [float(run.curve[-points:, 1].mean()) for run in runs]
    record = runs[0].record
    stale = record["code"] != sources.code_of(code, check_task(entry.task).source) or any(
        versions.installed(name) != version for name, version in record["versions"].items()
    )
    return Judgement(claim, runs, scores, compare(scores, entry.published), stale=stale)


def _differences(claim: Claim, config: dict[str, Any], run: Run) -> list[str]:
    entry, record = claim.entry, run.record
    stored = record | {"algorithm": Path(record.get("algorithm", "")).name}
    wanted = {"algorithm": Path(claim.algorithm).name, "task": entry.task, "steps": entry.steps}
    names = [name for name, value in (wanted | claim.protocol).items() if stored.get(name) != value]
    averaged = claim.metric if entry.metric == "training" else None
    if run.status == COMPLETE and record.get("context", {}).get("metric") != averaged:
        names.append("metric")
    # An option that the algorithm has gained since counts only if the claim sets it.
    was = record.get("config", {})
    return names + [name for name in {*was, *claim.settings} if was.get(name) != config.get(name)]
