"""The report: the verdicts, our curves over the published ones, and how each claim was run."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pandas as pd

from policybench.analysis.atlas.catalogue import MeanScores
from policybench.analysis.processors import processors_of
from policybench.analysis.task_facts import describe_definition
from policybench.reporting.formats import listed
from policybench.reporting.page import Page
from policybench.reproduction.claims import Claim, rough
from policybench.reproduction.judging import ClaimJudgement
from policybench.reproduction.measures import final_score
from policybench.reproduction.overlay import overlay
from policybench.reproduction.summary import (
    POOLED_CAPTION,
    TABLE_CAPTION,
    count_verdicts,
    format_score,
    pooled_table,
    remarks,
    shown_in_full,
    staleness_note,
    verdict_table,
)
from policybench.reproduction.verdicts import FLOOR
from policybench.storage.records import Provenance

METHOD = (
    "A claim is judged on the final score and, where the source has a curve, on the mean over that "
    f"curve. Consistent means that both are shown to reach {FLOOR:.0%} of the published gain. "
    f"Below means that one is under {FLOOR:.0%} and is shown to differ from the source's, and "
    f"above the same for over {1 / FLOOR:.0%}. Each claim is tested alone, at 5%."
)
OVERLAY_CAPTION = (
    "Each curve is a mean across seeds, with a band of one standard deviation. The two points to "
    "the right of the curves are the final scores. Both belong to the last step."
)


def write_report(
    judgements: Sequence[ClaimJudgement], curves: Mapping[str, MeanScores | None], out: Path
) -> Path:
    """Write the report into the folder `out`, and return the path of its index.html.

    `curves` holds each claim's published curve, by the claim's id.
    """
    page = Page("Published results, reproduced")
    shown = shown_in_full(judgements)
    page.text(f"Verdicts: {count_verdicts(shown)}.")
    if len(pooled := pooled_table(shown)):
        page.table(pooled, POOLED_CAPTION, "pooled")
    if note := staleness_note(shown):
        page.text(note)
    if judged := [each for each in judgements if each.measures]:
        caption = _overlay_caption([each.claim for each in judged], curves)
        page.figure(overlay(judged, curves), "overlay", caption)
    page.table(verdict_table(shown), TABLE_CAPTION, "verdicts")
    page.text(METHOD)

    page.heading("The claims")
    for judgement in shown:
        page.heading(f"{judgement.claim.id}: {judgement.verdict}", level=3)
        page.bullets(_details(judgement))
        if judgement.records and (command := judgement.records[0].context.command):
            page.code(shlex.join(command))

    shown_ids = {each.claim.id for each in shown}
    if further := [each for each in judgements if each.claim.id not in shown_ids]:
        page.heading("Further claims, not run")
        page.table(_further_table(further), "These run only when named. The costs are rough.")

    page.heading("Sources")
    entries = [judgement.claim.entry for judgement in judgements]
    page.bullets(dict.fromkeys(f"{entry.source}: {entry.citation}" for entry in entries))
    return page.write(out)


def _overlay_caption(claims: Sequence[Claim], curves: Mapping[str, MeanScores | None]) -> str:
    sentences = [OVERLAY_CAPTION]
    if sources := sorted({claim.entry.source for claim in claims if curves[claim.id] is not None}):
        sentences.append(f"The published curves are those of {', '.join(sources)}: see Sources.")
    if any(claim.pinned_curves and curves[claim.id] is None for claim in claims):
        sentences.append(
            "Some published curves have not been fetched; --download or --curves adds them."
        )
    return " ".join(sentences)


def _details(judgement: ClaimJudgement) -> Iterator[str]:
    """The bullet points of a claim's section."""
    claim, entry = judgement.claim, judgement.claim.entry
    preset = f" with the {entry.preset} preset" if entry.preset else ""
    yield (
        f"{Path(claim.algorithm).stem}{preset} on {entry.task} for {entry.steps:,} steps, against "
        f"{entry.source} on {entry.published.task}. Score: {claim.metric_description}."
    )
    if claim.definition:
        yield f"The task {entry.task} is {describe_definition(claim.definition)}."
    if judgement.runs:
        scores = (
            "failed"
            if run.has_failed
            else format_score(final_score(run, claim), entry.published.mean)
            for run in judgement.runs
        )
        yield f"Seeds 0 to {entry.seeds - 1}: {', '.join(scores)}."
        if judgement.measures:
            yield f"Gains are measured from {judgement.random_score:.5g}."
        yield _how_made(judgement.records)
    else:
        yield f"Rough cost in core-hours: {_cost(claim)}."
    yield from remarks(judgement)
    yield from (f"Differs from the source: {line}" for line in claim.differences)
    yield from (f"Finding: {line}" for line in entry.findings)


def _how_made(records: Sequence[Provenance]) -> str:
    """The code, libraries, time and processors behind the runs of one experiment."""
    first = records[0]
    libraries = ", ".join(f"{name} {version}" for name, version in first.versions.items())
    processors = listed(processors_of(records))
    hours = sum(record.timing.cpu_seconds for record in records if record.timing) / 3600
    return f"Code {first.code} with {libraries}; {hours:.2f} core-hours on {processors}."


def _further_table(judgements: Sequence[ClaimJudgement]) -> pd.DataFrame:
    table = verdict_table(judgements)
    table["Steps"] = [f"{judgement.claim.entry.steps:,}" for judgement in judgements]
    table["Core-hours"] = [_cost(judgement.claim) for judgement in judgements]
    return table[["Claim", "Steps", "Task version", "Published", "Core-hours"]]


def _cost(claim: Claim) -> str:
    hours = claim.hours_per_run
    return rough(hours * claim.entry.seeds) if hours else "unknown"
