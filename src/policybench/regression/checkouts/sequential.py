"""Trains what a change can affect, and adds seeds in rounds until there is a verdict."""

import sys
from collections.abc import Iterator, Mapping
from functools import partial
from statistics import median

from policybench.regression.cells import Cell, Key, Side, pair
from policybench.regression.checkouts.bases import Stored, Trained
from policybench.regression.checkouts.speed import Speed, compare_speed
from policybench.regression.checkouts.trees import Tree
from policybench.regression.statistics.rule import MIN_RUNS, rounds
from policybench.regression.verdicts import Comparison, Judgement, Verdict, judge


def regress(
    base: Trained | Stored,
    candidate: Trained,
    random: Mapping[str, float],
    margin: float,
    max_seeds: int,
) -> Comparison:
    def cells(keys: list[Key], seeds: int) -> list[Cell]:
        if not keys:
            return []
        print(f"-- {seeds} seeds a side; cells: {len(keys)}", file=sys.stderr)
        before, after = base.results(keys, seeds), candidate.results(keys, seeds)
        return [pair(before, after, key, random) for key in keys]

    found = {each.key: each for each in _without_training(base, candidate)}
    notes = [f"{a} on {t} has no base and is not judged." for a, t in _new(base, candidate)]
    if unaffected := sum(each.verdict == Verdict.IDENTICAL for each in found.values()):
        notes.append(
            f"Cells that the change cannot affect, and that were not trained: {unaffected}."
        )
    # No test is made on these first seeds, so they use up none of the error rate.
    for cell in cells([key for key in base.keys if key not in found], MIN_RUNS):
        if base.same_runs(cell, candidate):
            found[cell.key] = Judgement(cell.key, Verdict.IDENTICAL, "equal bit for bit", cell)
    changed = undecided = [key for key in base.keys if key not in found]
    for seeds, rule in rounds(margin, max_seeds).items():
        judged = [judge(cell, rule, len(changed)) for cell in cells(undecided, seeds)]
        found |= {each.key: each for each in judged}
        # Without effects there is nothing to compare, and more seeds would not help.
        undecided = [e.key for e in judged if e.verdict == Verdict.INCONCLUSIVE and e.effects]
        if any(each.verdict == Verdict.REGRESSED for each in judged):
            break
    else:
        if undecided:
            notes.append(f"Stopped at {max_seeds} seeds; --max-seeds goes on from the cached runs.")
    if isinstance(base, Stored):
        notes.append("Stored results cannot be timed on this machine, so speed is not judged.")
    return Comparison(margin, [found[key] for key in base.keys], notes)


def _without_training(base: Trained | Stored, candidate: Trained) -> Iterator[Judgement]:
    for key in base.keys:
        if key not in candidate.keys:
            yield Judgement(key, Verdict.INCONCLUSIVE, "the working tree's suite lacks it")
        elif base.same_experiment(key, candidate):
            yield Judgement(key, Verdict.IDENTICAL, "the change cannot affect it")


def _new(base: Trained | Stored, candidate: Trained) -> list[Key]:
    return [key for key in candidate.keys if key not in base.keys]


def speeds(comparison: Comparison, base: Tree, candidate: Tree) -> list[Speed]:
    """Times each trained algorithm afresh, on the task where its runs so far look worst."""
    cells = [each.cell for each in comparison.judgements if each.cell and not each.cell.gaps]
    cells.sort(key=lambda cell: _typical_seconds(cell.candidate) / _typical_seconds(cell.baseline))
    found = []
    for key in {cell.key[0]: cell.key for cell in cells}.values():
        print(f"-- timing {key[0]} on {key[1]}", file=sys.stderr)
        found.append(compare_speed(*key, partial(base.time, key), partial(candidate.time, key)))
    return found


def _typical_seconds(side: Side) -> float:
    return median(record.timing.wall_seconds for record in side.records if record.timing)
