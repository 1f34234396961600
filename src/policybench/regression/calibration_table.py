"""Reads real runs for calibration, and prints the measured rates."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple
from pathlib import Path

import numpy as np

from policybench.analysis.readers.score_tables import refuse_oversize
from policybench.analysis.reading import read_results
from policybench.analysis.results import Results, tabulate
from policybench.errors import UsageError
from policybench.regression.cells import keys, pair, random_scores
from policybench.regression.statistics.calibration import (
    DESIGNS,
    SUITE_CELLS,
    Population,
    calibrate,
    resampled,
)
from policybench.storage.run_results import RunResult, untimed_curve

MIN_POPULATION = 10
MAX_TRIALS = 20_000
LEGEND = f"""\
Percent of trials. These five are errors, and must stay within 5:
  alarm    no change gives "regressed"
  suite    the same, anywhere in a suite of {SUITE_CELLS} cells
  scaled   "pass" although every gain is 20% lower
  failing  "pass" although 20% of the runs fail
  paired   the same, while the other runs equal the baseline's
These two are power:
  pass     no change gives "pass"
  caught   gains 20% lower give "regressed"
"""
COLUMNS = ("alarm", "suite", "scaled", "failing", "paired", "pass", "caught")


def real_populations(
    sources: Sequence[Path], task: str, anchors: Path | None
) -> dict[str, Population]:
    populations = {}
    for source in sources:
        results = _final_scores(source, task) if source.suffix == ".txt" else read_results([source])
        random = random_scores(set(results.runs["task"]), anchors)
        for key in keys(results):
            cell = pair(results, results, key, random)
            name = f"{source}: {key[0]} on {key[1]}"
            if cell.random is None:
                raise UsageError(f"{name} has no random score; give it in a file with --anchors")
            if not cell.comparable or len(cell.baseline.curves) < MIN_POPULATION:
                raise UsageError(f"{name} needs {MIN_POPULATION} complete runs on one grid")
            gains = cell.gains(cell.baseline)
            if gains.mean(axis=1).min() <= 0:
                raise UsageError(f"{name} is no better than a random policy; leave it out")
            populations[f"{name}, {gains.shape[1]} runs"] = resampled(gains)
    return populations


def print_rates(populations: Mapping[str, Population], trials: int) -> bool:
    """Returns whether every error rate held."""
    if trials > MAX_TRIALS:
        raise UsageError(f"--trials is above the limit of {MAX_TRIALS:,}")
    print(LEGEND)
    exceeded = 0
    for name, population in populations.items():
        print(f"{name}\n{'':20}{''.join(f'{column:>9}' for column in COLUMNS)}")
        for label, design in DESIGNS.items():
            rates = calibrate(population, design, trials)
            numbers = "".join(f"{100 * rate:9.1f}" for rate in astuple(rates))
            too_high = not rates.within_bounds(trials)
            exceeded += too_high
            print(f"  {label:18}{numbers}{'  TOO HIGH' * too_high}", flush=True)
    print(f"\nRows with an error rate above 5% by three standard errors or more: {exceeded}")
    return not exceeded


def _final_scores(path: Path, task: str) -> Results:
    try:
        refuse_oversize(path)
        scores = np.array(path.read_text(encoding="utf-8-sig").split(), dtype=float)
    except (OSError, ValueError, UsageError) as error:
        raise UsageError(f"cannot read {path} as one score a line: {error}") from None
    if not len(scores) or not np.isfinite(scores).all():
        raise UsageError(f"{path} must hold one finite score a line")
    curves = (untimed_curve(np.ones(1), score) for score in scores[:, None])
    return tabulate(
        [RunResult("scores", task, seed, 1, curve) for seed, curve in enumerate(curves)]
    )
