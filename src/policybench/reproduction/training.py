"""Trains the runs of claims, after saying what they will cost."""

from collections.abc import Sequence
from pathlib import Path

from policybench.experiments.jobs import Context, Job
from policybench.experiments.planning import plan_among_others
from policybench.files import relative_if_inside
from policybench.reproduction.claims import Claim, rough
from policybench.running.runner import run_jobs
from policybench.storage.run_folders import folder_of, is_complete, prepare_experiments


def train_claims(
    claims: Sequence[Claim], claims_file: Path | None, results: Path, workers: int | None
) -> list[Job]:
    """Train the runs that are not complete yet. Returns the jobs that failed."""
    jobs = [job for claim in claims for job in _plan_claim(claim, claims_file)]
    prepare_experiments(jobs, results)
    print(_cost_statement(claims, jobs, results), flush=True)
    return run_jobs(jobs, results, workers)


def _plan_claim(claim: Claim, claims_file: Path | None) -> list[Job]:
    command = ["policybench", "reproduce", claim.id]
    if claims_file:
        command += ["--claims", relative_if_inside(str(claims_file))]
    entry = claim.entry
    return plan_among_others(
        claim.algorithm,
        entry.task,
        range(entry.seeds),
        entry.steps,
        settings=claim.settings,
        label=claim.id,
        suite="reproduce",
        context=Context(command=command),
        environment=claim.environment,
        **claim.evaluation_settings,
    )


def _cost_statement(claims: Sequence[Claim], jobs: Sequence[Job], results: Path) -> str:
    hours_per_run = {claim.id: claim.hours_per_run for claim in claims}
    to_train = [job for job in jobs if not is_complete(folder_of(job, results))]
    known_hours = [hours for job in to_train if (hours := hours_per_run[job.label])]
    statement = f"{len(to_train)} of {len(jobs)} runs to train"
    if known_hours:
        statement += f": roughly {rough(sum(known_hours))} core-hours"
    if without_cost := len(to_train) - len(known_hours):
        statement += f"; no cost is known for {without_cost} of them (set hours_per_million)"
    return statement
