"""Gives a claim its verdict, after checking that the runs are complete and are what it asks for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from policybench.analysis.results import STEP, name_seeds
from policybench.analysis.task_facts import TaskFacts, distinct_definitions
from policybench.experiments import sources
from policybench.experiments.changes import InputCheck, changed_experiment
from policybench.experiments.loading import config_values, load_algorithm, make_config
from policybench.experiments.task_checks import check_task
from policybench.reproduction.claims import Claim
from policybench.reproduction.verdicts import ClaimVerdict, ScoreComparison, compare_scores
from policybench.storage.records import Provenance, RunRecord, Status
from policybench.storage.run_results import RunResult


@dataclass(frozen=True)
class ClaimJudgement:
    claim: Claim
    # A claim that is "not run" has no runs, scores or comparison here.
    runs: Sequence[RunResult] = ()
    scores: Sequence[float] = ()  # one for each run
    comparison: ScoreComparison | None = None
    reason: str = ""  # why the claim is "not run" although it has stored runs
    failed: bool = False  # whether the training of one of its runs failed
    stale: bool = False  # whether the code, data or libraries have changed since the runs were made

    @property
    def records(self) -> list[Provenance]:
        return [run.provenance for run in self.runs if run.provenance]

    @property
    def verdict(self) -> ClaimVerdict:
        return self.comparison.verdict if self.comparison else ClaimVerdict.NOT_RUN


def judge(claim: Claim, stored: Sequence[RunResult]) -> ClaimJudgement:
    """Judge a claim on its own runs among `stored`, which may also hold those of other claims."""
    entry = claim.entry
    # A claim's runs are labelled with its id.
    runs = [run for run in stored if run.algorithm == claim.id and run.seed < entry.seeds]
    runs.sort(key=lambda run: run.seed)
    if not runs:
        return ClaimJudgement(claim)

    code = sources.algorithm_sources(claim.algorithm)
    config = config_values(make_config(load_algorithm(code), claim.settings, claim.id))
    if mismatches := sorted({name for run in runs for name in _mismatches(run, claim, config)}):
        reason = f"the stored runs differ from the claim in {', '.join(mismatches)}"
        return ClaimJudgement(claim, reason=reason)
    if len({run.experiment for run in runs}) > 1:
        return ClaimJudgement(claim, reason="the stored runs are of different experiments")

    complete_seeds = {run.seed for run in runs if run.status == Status.COMPLETE}
    if len(complete_seeds) < entry.seeds or len(runs) > entry.seeds:
        reasons = [f"{len(complete_seeds)} of {entry.seeds} seeds are complete"]
        reasons += [
            f"seed {run.seed}: {run.status_text}" for run in runs if run.status != Status.COMPLETE
        ]
        failed = any(run.status == Status.FAILED for run in runs)
        return ClaimJudgement(claim, reason="; ".join(reasons), failed=failed)

    scores = [_score(run, claim) for run in runs]
    if lacking := [run.seed for run, score in zip(runs, scores, strict=True) if math.isnan(score)]:
        return ClaimJudgement(claim, reason=f"{claim.column} is unknown in {name_seeds(lacking)}")
    provenance = runs[0].provenance  # all the runs are of one experiment, so any of them will do
    assert provenance is not None
    task_code = check_task(entry.task, claim.definition).code
    changes = changed_experiment(provenance, claim.algorithm, task_code, {})
    check = InputCheck()
    for run in runs:
        if isinstance(run.provenance, RunRecord):  # saved tables do not list a run's inputs
            changes += check.changes(run.provenance.inputs, run.provenance.folders)
    stale = bool(changes)
    return ClaimJudgement(claim, runs, scores, compare_scores(scores, entry.published), stale=stale)


def _score(run: RunResult, claim: Claim) -> float:
    """It is NaN if a value that it needs is unknown."""
    values = run.values_of(claim.column)[run.curve[:, STEP] > 0]
    if claim.entry.metric == "training":
        return float(values[-1])  # each point of a training curve is already a mean of episodes
    evaluations = claim.entry.last or 1
    return float(values[-evaluations:].mean())


def _mismatches(run: RunResult, claim: Claim, config: dict[str, Any]) -> list[str]:
    """The names of everything in which a run is not what the claim asks for.

    `config` holds the value of every option of the algorithm, as the claim would train it today.
    """
    entry, record = claim.entry, run.provenance
    if record is None:
        return ["their origin, which is not recorded"]
    wanted = {"task": entry.task, "steps": entry.steps} | claim.evaluation_settings
    names = [name for name, value in wanted.items() if getattr(record, name) != value]
    if Path(record.algorithm).name != Path(claim.algorithm).name:
        names.append("algorithm")
    both = [TaskFacts.of(record), TaskFacts(claim.definition)]
    if record.task == entry.task and len(distinct_definitions(entry.task, both)) > 1:
        names.append("environment")
    averaging = claim.metric_description if entry.metric == "training" else None
    if run.status == Status.COMPLETE and record.context.metric != averaging:
        names.append("metric")
    # An option that was added to the algorithm after the run counts only if the claim sets it.
    options = {*record.config, *claim.settings}
    return names + [name for name in options if record.config.get(name) != config.get(name)]
