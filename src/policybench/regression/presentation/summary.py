"""The headline, table and remarks that the terminal, summary.md and the page all show."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from policybench.experiments.changes import in_brief
from policybench.regression.checkouts.coverage import ATTRIBUTE
from policybench.regression.checkouts.speed import SpeedComparison
from policybench.regression.judging.effects import Effect
from policybench.regression.judging.verdicts import CellJudgement, RegressionVerdict, SuiteJudgement

CELL_COLUMNS = ["algorithm", "task", "verdict", "seeds"]
EFFECT_COLUMNS = ["measure", "baseline", "candidate", "change"]


@dataclass(frozen=True)
class VerdictSummary:
    headline: str
    table: pd.DataFrame  # empty if the change could not affect any cell
    caption: str
    remarks: list[str]


def summarize(suite: SuiteJudgement, speeds: Sequence[SpeedComparison]) -> VerdictSummary:
    caption = (
        "The change in the mean return is given with a 90% interval. It is a percentage of the "
        "baseline's gain over a random policy, or in units of return where that gain is unknown or "
        f"not clearly positive. The margin is {suite.margin * 100:g}%."
    )
    reasons = [
        f"{each.key}: {each.reason}."
        for each in suite.judgements
        if each.verdict in (RegressionVerdict.INCONCLUSIVE, RegressionVerdict.REGRESSED)
    ]
    remarks = [*reasons, *map(_describe_speed, speeds), *suite.notes]
    if suite.uncovered_files:
        remarks.append(
            f"No cell of the suite uses these changed files: {in_brief(suite.uncovered_files)}. "
            "Choose a suite that uses them with --suite. If a file cannot affect training, add "
            f"the line `FILE -{ATTRIBUTE}` to .gitattributes."
        )
    return VerdictSummary(_headline(suite, speeds), _table(suite), caption, remarks)


def seed_counts(judgement: CellJudgement) -> dict[str, int]:
    """The number of runs that each side was judged on."""
    cell = judgement.cell
    return {
        "baseline": cell.baseline.judged_runs if cell else 0,
        "candidate": cell.candidate.judged_runs if cell else 0,
    }


def _headline(suite: SuiteJudgement, speeds: Sequence[SpeedComparison]) -> str:
    counts = Counter(each.verdict for each in suite.judgements)
    worst_first = [verdict for verdict in reversed(RegressionVerdict) if counts[verdict]]
    tally = ", ".join(f"{counts[verdict]} {verdict}" for verdict in worst_first)
    headline = f"Verdict: {suite.verdict} (cells: {tally})"
    if suite.uncovered_files:
        headline += f"; the suite does not cover {in_brief(suite.uncovered_files)}"
    if suite.seeds_needed:
        headline += f"; about {suite.seeds_needed} seeds on each side would probably settle it"
    if slower := [speed.algorithm for speed in speeds if speed.slowdown]:
        headline += f"; slowdown in {', '.join(slower)}"
    return headline


def _table(suite: SuiteJudgement) -> pd.DataFrame:
    """A row for each measure of each cell. Only a cell's first row names the cell."""
    rows = []
    for judgement in suite.judgements:
        if judgement.verdict == RegressionVerdict.IDENTICAL and judgement.cell is None:
            continue  # a note counts the cells that did not need training
        about_cell = {
            "algorithm": judgement.key.algorithm,
            "task": judgement.key.task,
            "verdict": judgement.verdict.value,
            "seeds": "{baseline} v {candidate}".format(**seed_counts(judgement)),
        }
        no_effects = [dict.fromkeys(EFFECT_COLUMNS, "-")]
        first, *others = [_describe_effect(effect) for effect in judgement.effects] or no_effects
        rows.append(about_cell | first)
        rows += [dict.fromkeys(CELL_COLUMNS, "") | other for other in others]
    return pd.DataFrame(rows, columns=[*CELL_COLUMNS, *EFFECT_COLUMNS])


def _describe_effect(effect: Effect) -> dict[str, str]:
    change = effect.share or effect.change
    form = "+.1%" if effect.share else "+.4g"
    interval = "" if change.low is None else f" [{change.low:{form}}, {change.high:{form}}]"
    return {
        "measure": effect.measure,
        "baseline": f"{effect.baseline:.5g}",
        "candidate": f"{effect.candidate:.5g}",
        "change": f"{change.estimate:{form}}{interval}",
    }


def _describe_speed(speed: SpeedComparison) -> str:
    flag = "SLOWDOWN" if speed.slowdown else "not flagged"
    return (
        f"{speed.algorithm} on {speed.task} took {speed.ratio:.2f} times as long as the base "
        f"(timed pairs: {speed.pairs}): {flag}."
    )
