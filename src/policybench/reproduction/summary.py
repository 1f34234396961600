"""Verdicts in words and numbers, for the terminal and for the page."""

from collections import Counter
from collections.abc import Sequence

import pandas as pd

from policybench.reproduction.judging import Judgement
from policybench.reproduction.verdicts import VERDICTS

# With few seeds a large shortfall can pass the test, so one is named whatever the verdict.
SHORTFALL = 0.8


def as_text(judgements: Sequence[Judgement]) -> str:
    shown = of_interest(judgements) or judgements
    lines = [f"{j.claim.id}: {remark}" for j in shown for remark in remarks(j)]
    return "\n".join([verdict_table(shown).to_string(index=False), *lines, count_verdicts(shown)])


def of_interest(judgements: Sequence[Judgement]) -> list[Judgement]:
    """The standard claims, and any other that has runs."""
    return [j for j in judgements if j.claim.entry.standard or j.comparison or j.reason]


def count_verdicts(judgements: Sequence[Judgement]) -> str:
    counts = Counter(judgement.verdict for judgement in judgements)
    return ", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICTS)


def verdict_table(judgements: Sequence[Judgement]) -> pd.DataFrame:
    return pd.DataFrame([_row(judgement) for judgement in judgements])


def falls_short(judgement: Judgement) -> bool:
    found, published = judgement.comparison, judgement.claim.entry.published
    return found is not None and published.mean > 0 and found.mean < SHORTFALL * published.mean


def remarks(judgement: Judgement) -> list[str]:
    found, published = judgement.comparison, judgement.claim.entry.published
    lines = [f"Not run: {judgement.reason}."] if judgement.reason else []
    if falls_short(judgement):
        lines.append(f"Our mean is under {SHORTFALL:.0%} of the published one.")
    if found and published.mean < 0:
        lines.append("The published mean is negative, so a ratio under 1 is a better score.")
    if judgement.stale:
        lines.append("Stale: the code or libraries have changed since these runs were made.")
    return lines


def score(value: float, scale: float) -> str:
    return f"{value:.{0 if abs(scale) >= 1000 else 1 if abs(scale) >= 10 else 3}f}"


def _row(judgement: Judgement) -> dict[str, str]:
    entry, found = judgement.claim.entry, judgement.comparison
    published = entry.published

    def summary(mean: float, spread: float, seeds: int) -> str:
        return f"{score(mean, published.mean)} ± {score(spread, published.mean)} ({seeds})"

    ratio = "–"
    if found and found.ratio is not None:
        interval = "[{:.2f}, {:.2f}]".format(*found.interval) if found.interval else "[unbounded]"
        ratio = f"{found.ratio:.2f} {interval}"
    ours, theirs = entry.task, published.task
    if ours.rpartition("-")[0] == theirs.rpartition("-")[0] != "":
        ours, theirs = ours.rpartition("-")[2], theirs.rpartition("-")[2]
    return {
        "Claim": judgement.claim.id,
        "Verdict": judgement.verdict,
        "Task version": "same" if ours == theirs else f"{ours}, theirs {theirs}",
        "Ours": summary(found.mean, found.spread, entry.seeds) if found else "–",
        "Published": summary(published.mean, published.spread, published.seeds),
        "Ratio": ratio,
    }
