"""Computes the atlas's cited points from the authors' curve files, and from our committed runs.

    python -m policybench.benchmarks.atlas_points [--curves PLACE | --download]

A series keeps the points that it has for a task whose files are not at hand, or that has none.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from policybench.analysis.atlas.catalogue import POINTS, MeanScores, Series, all_series
from policybench.analysis.atlas.layouts import of_runs
from policybench.analysis.atlas.matching import curves_of
from policybench.analysis.reading import read_results
from policybench.cli.arguments import add_curves_options

CITED_STEPS = np.array([25, 50, 100, 250, 300, 500, 1000, 3000]) * 1000
NEAR = 0.1  # a source's step stands for one of those if it lies within this share of it
COLUMNS = ["series", "task", "seeds", "step", "mean", "spread"]


def cited_rows(series: Series, task: str, scores: MeanScores) -> list[list[object]]:
    """Those nearest the cited steps, and the last. Of our own runs, all but that at step 0."""
    nearest = np.abs(scores.steps - CITED_STEPS[:, None]).argmin(axis=1)
    is_near = np.abs(scores.steps[nearest] / CITED_STEPS - 1) <= NEAR
    kept = {*nearest[is_near], len(scores.steps) - 1}
    return [
        [series.id, task, scores.seeds, int(step), round(mean, 1), round(spread, 1)]
        for index, (step, mean, spread) in enumerate(zip(*scores[:3], strict=True))
        if (step > 0 if series.is_ours else index in kept)
    ]


def rows_of(series: Series, origin: str | None) -> Iterator[list[object]]:
    if series.facts.results:
        for (_, task), runs in read_results([Path(series.facts.results)]).by_cell.items():
            record = runs[0].provenance
            is_variant = record and record.context.variant_of
            is_meant = record and record.label.startswith(series.facts.agent or "")
            if record and is_meant and record.algorithm == series.method and not is_variant:
                yield from cited_rows(series, task, of_runs(runs).summary)
        return
    for task, cited in series.points.items():
        curves = curves_of(series, task, origin)
        yield from cited_rows(series, task, curves.summary if curves else cited)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_curves_options(parser)
    origin = parser.parse_args().curves
    rows = [row for series in all_series() for row in rows_of(series, origin)]
    pd.DataFrame(rows, columns=COLUMNS).to_csv(POINTS, index=False, lineterminator="\n")


if __name__ == "__main__":
    main()
