"""Plans the runs of claims, and says what they will cost."""

from collections.abc import Sequence
from pathlib import Path

from policybench.reproduction.claims import Claim, rough
from policybench.running.jobs import Job
from policybench.running.planning import plan
from policybench.running.store import is_complete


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
        context={"command": command},
        **claim.protocol,
    )


def cost_statement(claims: Sequence[Claim], jobs: Sequence[Job], results: Path) -> str:
    hours = {claim.id: claim.hours_per_run for claim in claims}
    left = [hours[job.label] for job in jobs if not is_complete(job.folder(results))]
    statement = f"{len(left)} of {len(jobs)} runs to train"
    if known := [run for run in left if run]:
        statement += f": roughly {rough(sum(known))} core-hours"
    if without := len(left) - len(known):
        statement += f"; no cost is known for {without} of them (set hours_per_million)"
    return statement
