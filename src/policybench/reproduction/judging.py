"""Gives a claim its verdict, if the runs at hand are all of it and nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from policybench.experiments import sources
from policybench.experiments.identity import is_stale
from policybench.experiments.loading import config_values, load_algorithm, make_config
from policybench.experiments.task_checks import check_task
from policybench.reproduction.claims import Claim
from policybench.reproduction.verdicts import NOT_RUN, Comparison, compare
from policybench.storage.records import Provenance, Status
from policybench.storage.run_results import RunResult


@dataclass(frozen=True)
class Judgement:
    claim: Claim
    runs: Sequence[RunResult] = ()  # those that the verdict rests on
    scores: Sequence[float] = ()
    comparison: Comparison | None = None
    reason: str = ""  # why there is no verdict, where there are runs
    failed: bool = False
    stale: bool = False

    @property
    def records(self) -> list[Provenance]:
        return [run.provenance for run in self.runs if run.provenance]

    @property
    def verdict(self) -> str:
        return self.comparison.verdict if self.comparison else NOT_RUN


def judge(claim: Claim, runs: Sequence[RunResult]) -> Judgement:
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
    if len({run.experiment for run in runs}) > 1:
        return Judgement(claim, reason="the stored runs are of different experiments")
    complete = {run.seed for run in runs if run.status == Status.COMPLETE}
    if len(complete) < entry.seeds or len(runs) > entry.seeds:
        reasons = [f"{len(complete)} of {entry.seeds} seeds are complete"]
        reasons += [
            f"seed {run.seed}: {run.status_text}" for run in runs if run.status != Status.COMPLETE
        ]
        failed = any(run.status == Status.FAILED for run in runs)
        return Judgement(claim, reason="; ".join(reasons), failed=failed)
    # A point of a training curve is already a mean over episodes.
    points = (entry.last or 1) if entry.metric == "evaluation" else 1
    scores = [float(run.curve[-points:, 1].mean()) for run in runs]
    provenance = runs[0].provenance
    assert provenance is not None
    stale = is_stale(provenance, claim.algorithm, check_task(entry.task).source)
    return Judgement(claim, runs, scores, compare(scores, entry.published), stale=stale)


def _differences(claim: Claim, config: dict[str, Any], run: RunResult) -> list[str]:
    entry, record = claim.entry, run.provenance
    if record is None:
        return ["their origin, which is not recorded"]
    wanted = {"task": entry.task, "steps": entry.steps} | claim.protocol
    names = [name for name, value in wanted.items() if getattr(record, name) != value]
    if Path(record.algorithm).name != Path(claim.algorithm).name:
        names.append("algorithm")
    averaged = claim.metric if entry.metric == "training" else None
    if run.status == Status.COMPLETE and record.context.metric != averaged:
        names.append("metric")
    # An option that the algorithm has gained since counts only if the claim sets it.
    was = record.config
    return names + [name for name in {*was, *claim.settings} if was.get(name) != config.get(name)]
