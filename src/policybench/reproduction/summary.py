"""The verdicts in words and numbers, as both the terminal and the report show them."""

from collections import Counter
from collections.abc import Sequence

import pandas as pd

from policybench.reproduction.judging import ClaimJudgement
from policybench.reproduction.verdicts import ClaimVerdict, ScoreComparison

# With few seeds, a large shortfall can still be "consistent". So a mean under this share of the
# published one is pointed out, whatever the verdict.
SHORTFALL = 0.8


def as_text(judgements: Sequence[ClaimJudgement]) -> str:
    shown = shown_in_full(judgements)
    lines = [verdict_table(shown).to_string(index=False)]
    lines += [f"{each.claim.id}: {remark}" for each in shown for remark in remarks(each)]
    if note := staleness_note(shown):
        lines.append(note)
    return "\n".join([*lines, count_verdicts(shown)])


def shown_in_full(judgements: Sequence[ClaimJudgement]) -> list[ClaimJudgement]:
    """The standard claims and any others that have runs. If there are none, all the claims."""
    chosen = [
        each for each in judgements if each.claim.entry.standard or each.comparison or each.reason
    ]
    return chosen or list(judgements)


def count_verdicts(judgements: Sequence[ClaimJudgement]) -> str:
    counts = Counter(judgement.verdict for judgement in judgements)
    return ", ".join(f"{counts[verdict]} {verdict}" for verdict in ClaimVerdict)


def staleness_note(judgements: Sequence[ClaimJudgement]) -> str | None:
    """One note that covers all the stale claims, or None if no claim is stale."""
    judged = [each.claim.id for each in judgements if each.comparison]
    stale = [each.claim.id for each in judgements if each.stale]
    if not stale:
        return None
    if stale == judged and len(judged) > 1:
        claims = f"all {len(judged)} judged claims"
    else:
        claims = ", ".join(stale)
    return (
        f"Stale: the code or libraries have changed since the runs of {claims} were made. "
        "Their verdicts hold for the code that made them; today's code may give other scores."
    )


def falls_short(judgement: ClaimJudgement) -> bool:
    ours, published = judgement.comparison, judgement.claim.entry.published
    return ours is not None and published.mean > 0 and ours.mean < SHORTFALL * published.mean


def remarks(judgement: ClaimJudgement) -> list[str]:
    """What a reader of the claim's row in the table must also know."""
    lines = []
    if judgement.reason:
        lines.append(f"Not run: {judgement.reason}.")
    if falls_short(judgement):
        lines.append(f"Our mean is under {SHORTFALL:.0%} of the published one.")
    if judgement.comparison and judgement.claim.entry.published.mean < 0:
        lines.append("The published mean is negative, so a ratio under 1 is a better score.")
    return lines


def format_score(value: float, scale: float) -> str:
    """The value with as many decimals as suit a score of the size of `scale`."""
    if abs(scale) >= 1000:
        return f"{value:.0f}"
    return f"{value:.1f}" if abs(scale) >= 10 else f"{value:.3f}"


def verdict_table(judgements: Sequence[ClaimJudgement]) -> pd.DataFrame:
    return pd.DataFrame([_row(judgement) for judgement in judgements])


def _row(judgement: ClaimJudgement) -> dict[str, str]:
    entry, ours = judgement.claim.entry, judgement.comparison
    published = entry.published

    def describe(mean: float, spread: float, seeds: int) -> str:
        scale = published.mean
        return f"{format_score(mean, scale)} ± {format_score(spread, scale)} ({seeds})"

    return {
        "Claim": judgement.claim.id,
        "Verdict": judgement.verdict.value,
        "Task version": _task_versions(entry.task, published.task),
        "Ours": describe(ours.mean, ours.spread, entry.seeds) if ours else "–",
        "Published": describe(published.mean, published.spread, published.seeds),
        "Ratio": _ratio(ours),
    }


def _task_versions(ours: str, theirs: str) -> str:
    """For example "v4, theirs v2". Tasks that differ in more than the version are named in full."""
    if ours == theirs:
        return "same"
    our_name, _, our_version = ours.rpartition("-")
    their_name, _, their_version = theirs.rpartition("-")
    if our_name and our_name == their_name:
        return f"{our_version}, theirs {their_version}"
    return f"{ours}, theirs {theirs}"


def _ratio(comparison: ScoreComparison | None) -> str:
    if comparison is None or comparison.ratio is None:
        return "–"
    interval = comparison.interval
    ends = f"{interval.low:.2f}, {interval.high:.2f}" if interval else "unbounded"
    return f"{comparison.ratio:.2f} [{ends}]"
