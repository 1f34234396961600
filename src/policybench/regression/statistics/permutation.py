"""How often would seed noise alone put the candidate this far below the baseline?"""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from policybench.regression.statistics.bounds import Scores

BLOCK = 2_000
MAX_EXACT = 20_000
# Random splits are drawn until this many are expected beyond the significance level.
TAIL_SPLITS = 50


def p_values(baseline: Scores, candidate: Scores, level: float) -> Scores:
    """One-sided p-values for rows of runs. Those above `level` may be given as 1."""
    return np.minimum(_permuted(baseline, candidate, level), _separated(baseline, candidate))


def _permuted(baseline: Scores, candidate: Scores, level: float) -> Scores:
    both = np.concatenate([np.sort(baseline), np.sort(candidate)], axis=-1)
    both -= both.min(axis=-1, keepdims=True)
    runs, chosen = both.shape[-1], candidate.shape[-1]
    observed = both[:, -chosen:].sum(axis=-1) + 1e-9 * both.max(axis=-1)  # rounding keeps ties
    if (splits := math.comb(runs, chosen)) <= MAX_EXACT:
        blocks, as_low = _all_splits(runs, chosen), np.zeros(len(both))
    else:
        count = math.ceil(TAIL_SPLITS / level / BLOCK)
        # The observed split counts as one more, which makes the sampled test exact too.
        blocks, as_low = _random_splits(runs, chosen, count), np.ones(len(both))
        splits = count * BLOCK + 1
    while (open_rows := as_low <= level * splits).any():
        if (block := next(blocks, None)) is None:
            break
        sums = both[open_rows] @ block.T
        as_low[open_rows] += np.count_nonzero(sums <= observed[open_rows, None], axis=-1)
    return np.where(open_rows, as_low / splits, 1.0)


def _separated(baseline: Scores, candidate: Scores) -> Scores:
    """A smaller p-value where a gap wider than both spreads together divides the two sides.

    Five runs a side have only 252 splits, too few to show even a collapse in a large suite. But
    one distribution gives two such clusters most often when it has just two peaks, and then the
    chance that each side keeps to its own is 1/1024. Further peaks add a few percent: hence 1.25.
    """
    high, low = baseline.shape[-1], candidate.shape[-1]
    chance = 1.25 * (high / (high + low)) ** high * (low / (high + low)) ** low
    gap = baseline.min(axis=-1) - candidate.max(axis=-1)
    return np.where(gap > np.ptp(baseline, axis=-1) + np.ptp(candidate, axis=-1), chance, 1.0)


def _all_splits(runs: int, chosen: int) -> Iterator[Scores]:
    members = np.array(list(itertools.combinations(range(runs), chosen)))
    splits = np.zeros((len(members), runs))
    np.put_along_axis(splits, members, 1, axis=1)
    yield from np.array_split(splits, math.ceil(len(splits) / BLOCK))


def _random_splits(runs: int, chosen: int, blocks: int) -> Iterator[Scores]:
    generator = np.random.default_rng(0)
    split = (np.arange(runs) < chosen).astype(float)
    for _ in range(blocks):
        yield generator.permuted(np.tile(split, (BLOCK, 1)), axis=1)
