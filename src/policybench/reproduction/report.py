"""The page of verdicts, with the overlay and each claim's provenance."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pandas as pd

from policybench.reporting.page import Page
from policybench.reproduction.claims import rough
from policybench.reproduction.curves import Curve
from policybench.reproduction.judging import Judgement
from policybench.reproduction.overlay import overlay
from policybench.reproduction.summary import (
    count_verdicts,
    of_interest,
    remarks,
    score,
    verdict_table,
)
from policybench.reproduction.verdicts import LEVEL

METHOD = (
    f"The verdict is that of Welch's t-test, two-sided at {LEVEL:.0%}, on our seeds' scores and "
    "the published mean, standard deviation and seed count. The ratio is our mean over theirs, "
    f"with Fieller's {1 - LEVEL:.0%} interval. Consistent means that the test finds no difference, "
    "not that there is none: the interval shows how large one could be. Each claim is tested "
    f"alone, so one in {2 / LEVEL:.0f} exact reproductions comes out below by chance."
)
CAPTION = (
    "Mean and standard deviation across seeds. The two points to the right of each curve are the "
    "scores that the verdict compares, both at the curve's last step."
)


def write_report(
    judgements: Sequence[Judgement], curves: Mapping[str, Curve | None], out: Path
) -> Path:
    page = Page("Published results, reproduced")
    judged = [judgement for judgement in judgements if judgement.comparison]
    shown = of_interest(judgements) or judgements
    page.text(f"Verdicts: {count_verdicts(shown)}.")
    if judged:
        page.figure(overlay(judged, curves), "overlay", _caption(judged, curves))
    caption = "Mean ± standard deviation across seeds (number of seeds)."
    page.table(verdict_table(shown), caption, "verdicts")
    page.text(METHOD)
    page.heading("The claims")
    for judgement in shown:
        page.heading(f"{judgement.claim.id}: {judgement.verdict}", 3)
        page.bullets(_details(judgement))
        if judgement.records and (command := judgement.records[0].context.command):
            page.code(shlex.join(command))
    listed = {judgement.claim.id for judgement in shown}
    if further := [j for j in judgements if j.claim.id not in listed]:
        page.heading("Further claims, not run")
        page.table(_further_table(further), "These run only when named. The costs are rough.")
    page.heading("Sources")
    entries = [judgement.claim.entry for judgement in judgements]
    page.bullets(dict.fromkeys(f"{entry.source}: {entry.citation}" for entry in entries))
    return page.write(out)


def _caption(judged: Sequence[Judgement], curves: Mapping[str, Curve | None]) -> str:
    drawn = {j.claim.entry.source for j in judged if curves[j.claim.id] is not None}
    credit = f" The published curves are those of {', '.join(sorted(drawn))}: see Sources."
    unfetched = any(j.claim.pinned_curves and curves[j.claim.id] is None for j in judged)
    hint = " Some published curves have not been fetched; --download or --curves adds them."
    return CAPTION + (credit if drawn else "") + (hint if unfetched else "")


def _details(judgement: Judgement) -> Iterator[str]:
    claim, entry = judgement.claim, judgement.claim.entry
    preset = f" with the {entry.preset} preset" if entry.preset else ""
    yield (
        f"{Path(claim.algorithm).stem}{preset} on {entry.task} for {entry.steps:,} steps, against "
        f"{entry.source} on {entry.published.task}. Score: {claim.metric}."
    )
    if judgement.runs:
        scores = ", ".join(score(value, entry.published.mean) for value in judgement.scores)
        yield f"Seeds 0 to {entry.seeds - 1}: {scores}."
        record = judgement.records[0]
        libraries = ", ".join(f"{name} {version}" for name, version in record.versions.items())
        processors = ", ".join(sorted({r.hardware.cpu for r in judgement.records if r.hardware}))
        hours = sum(r.timing.cpu_seconds for r in judgement.records if r.timing) / 3600
        yield f"Code {record.code} with {libraries}; {hours:.2f} core-hours on {processors}."
    else:
        yield f"Rough cost in core-hours: {_cost(judgement)}."
    yield from remarks(judgement)
    yield from (f"Differs from the source: {line}" for line in entry.differences)
    yield from (f"Finding: {line}" for line in entry.findings)


def _further_table(judgements: Sequence[Judgement]) -> pd.DataFrame:
    table = verdict_table(judgements)[["Claim", "Task version", "Published"]]
    table.insert(1, "Steps", [f"{judgement.claim.entry.steps:,}" for judgement in judgements])
    return table.assign(**{"Core-hours": [_cost(judgement) for judgement in judgements]})


def _cost(judgement: Judgement) -> str:
    hours = judgement.claim.hours_per_run
    return rough(hours * judgement.claim.entry.seeds) if hours else "unknown"
