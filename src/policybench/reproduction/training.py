"""Plans the runs of claims, and says what they will cost."""

from collections.abc import Sequence
from pathlib import Path

from policybench.experiments.jobs import Context, Job
from policybench.experiments.planning import plan
from policybench.reproduction.claims import Claim, rough
from policybench.storage.run_folders import folder_of, is_complete


def plan_claim(claim: Claim, claims_file: Path | None) -> list[Job]:
    command = ["policybench", "reproduce", claim.id]
    command += ["--claims", str(claims_file)] if claims_file else []
    entry = claim.entry
    return plan(
        claim.algorithm,
        entry.task,
        range(entry.seeds),
        entry.steps,
        settings=claim.settings,
        label=claim.id,
        suite="reproduce",
        context=Context(command=command),
        **claim.protocol,
    )


def cost_statement(claims: Sequence[Claim], jobs: Sequence[Job], results: Path) -> str:
    hours = {claim.id: claim.hours_per_run for claim in claims}
    left = [hours[job.label] for job in jobs if not is_complete(folder_of(job, results))]
    statement = f"{len(left)} of {len(jobs)} runs to train"
    if known := [run for run in left if run]:
        statement += f": roughly {rough(sum(known))} core-hours"
    if without := len(left) - len(known):
        statement += f"; no cost is known for {without} of them (set hours_per_million)"
    return statement
