"""Applies the rule to real results: a verdict for each cell, and one for all."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum

import numpy as np

from policybench.analysis.results import Results
from policybench.regression.cells import MEASURES, Cell, Key, keys, pair
from policybench.regression.effects import Effect, effects
from policybench.regression.statistics.bounds import Scores
from policybench.regression.statistics.calibration import resampled
from policybench.regression.statistics.rule import MIN_RUNS, Rule

SEED_STEPS = (5, 7, 10, 15, 20, 30, 40, 60, 80, 120, 160, 240, 320, 500)


class Verdict(StrEnum):
    """From best to worst."""

    IDENTICAL = "identical"
    PASS = "pass"
    INCONCLUSIVE = "inconclusive"
    REGRESSED = "regressed"

    @property
    def exit_code(self) -> int:
        return {"regressed": 1, "inconclusive": 3}.get(self, 0)


@dataclass(frozen=True)
class Judgement:
    key: Key
    verdict: Verdict
    reason: str = ""
    cell: Cell | None = None  # None where nothing had to be trained
    effects: list[Effect] = field(default_factory=list)
    seeds_needed: int | None = None


@dataclass(frozen=True)
class Comparison:
    margin: float
    judgements: list[Judgement]
    notes: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> Verdict:
        return max((each.verdict for each in self.judgements), key=list(Verdict).index)


def compare(
    baseline: Results, candidate: Results, random: Mapping[str, float], margin: float
) -> Comparison:
    cells = [pair(baseline, candidate, key, random) for key in keys(baseline)]
    identical = {cell.key for cell in cells if is_identical(cell)}
    judgements = [
        Judgement(cell.key, Verdict.IDENTICAL, "equal seed for seed", cell)
        if cell.key in identical
        else judge(cell, Rule(margin), len(cells) - len(identical))
        for cell in cells
    ]
    new = [key for key in keys(candidate) if key not in keys(baseline)]
    notes = [f"{algorithm} on {task} has no baseline and is not judged." for algorithm, task in new]
    notes += [f"Baseline: {note}" for note in baseline.notes]
    notes += [f"Candidate: {note}" for note in candidate.notes]
    return Comparison(margin, judgements, notes)


def is_identical(cell: Cell) -> bool:
    """Equal seed for seed, and not by chance, as when every run scores the task's maximum."""
    before, after = cell.baseline.curves, cell.candidate.curves
    if cell.gaps or not before.index.isin(after.index).all():
        return False
    experiments = cell.baseline.experiments
    if experiments and experiments == cell.candidate.experiments:
        after = after.loc[before.index]  # further seeds of the same experiment are no change
    elif len(before.drop_duplicates()) < MIN_RUNS or len(after) > len(before):
        return False
    return np.array_equal(before, after)


def judge(cell: Cell, rule: Rule, cells: int) -> Judgement:
    """The verdict on one of `cells` that share the rule's alarm level."""
    unsettled = Judgement(cell.key, Verdict.INCONCLUSIVE, "; ".join(cell.gaps), cell)
    if not cell.comparable or not len(cell.candidate.curves) + cell.candidate.failed:
        return unsettled
    unsettled = replace(unsettled, effects=effects(cell, rule.margin))
    baseline, candidate = cell.gains(cell.baseline), cell.gains(cell.candidate)
    if min(baseline.shape[1], candidate.shape[1]) >= MIN_RUNS:
        if cell.random is None:
            rule = replace(rule, margin=0, pass_level=0)
        passed, regressed = rule.decide(baseline[None], candidate[None], cells)
        if passed[0] and not cell.gaps:
            return replace(unsettled, verdict=Verdict.PASS)
        if regressed[0]:
            worse = rule.worse(baseline[None], candidate[None], cells)[0]
            names = " and ".join(name for name, flag in zip(MEASURES, worse, strict=False) if flag)
            reason = "; ".join([f"lower {names}", *cell.gaps])
            return replace(unsettled, verdict=Verdict.REGRESSED, reason=reason)
    if cell.gaps:
        return unsettled
    if cell.random is None:
        reason = "a pass needs the task's random score; give it in a file with --anchors"
        return replace(unsettled, reason=reason)
    needed = _seeds_needed(baseline, candidate, rule.margin, cells)
    return replace(unsettled, reason=_advice(unsettled.effects, needed), seeds_needed=needed)


def _advice(found: list[Effect], needed: int | None) -> str:
    if any(effect.share is None for effect in found):
        return "the baseline is not clearly better than a random policy; train it for longer"
    if needed:
        return f"about {needed} seeds a side would probably settle it"
    return f"even {SEED_STEPS[-1]} seeds a side would probably not settle it; try a wider --margin"


def _seeds_needed(baseline: Scores, candidate: Scores, margin: float, cells: int) -> int | None:
    """The fewest seeds at which four in five resamplings of these runs get a verdict."""
    generator = np.random.default_rng(0)
    rule = Rule(margin, draws=1000)
    for seeds in SEED_STEPS:
        if seeds > min(baseline.shape[1], candidate.shape[1]):
            trials = [resampled(side)(generator, (100, seeds)) for side in (baseline, candidate)]
            if np.logical_or(*rule.decide(trials[0], trials[1], cells)).mean() >= 0.8:
                return seeds
    return None
