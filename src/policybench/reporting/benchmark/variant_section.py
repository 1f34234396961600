"""The part of a report that shows what each variant changes."""

from collections.abc import Mapping

import pandas as pd

from policybench.analysis.bootstrap import Estimate, iqm_difference
from policybench.analysis.results import provenances
from policybench.analysis.study import Study
from policybench.reporting import figures
from policybench.reporting.benchmark import tables
from policybench.reporting.formats import as_csv
from policybench.reporting.page import Page
from policybench.reporting.style import Style

NORMALISED = "Normalised"


def add_variants(page: Page, study: Study, styles: Mapping[str, Style]) -> None:
    effects = {pair: found for pair in _pairs(study) if (found := _effects(study, *pair))}
    if not effects:
        return
    page.heading("Effect of each variant")
    caption = (
        "The variant's final IQM less that of its base, with a 95% interval: normalised over the "
        "anchored tasks that both ran, and in raw return on each task. The intervals are not "
        "adjusted for the number of comparisons."
    )
    overall = {pair: found[NORMALISED] for pair, found in effects.items() if NORMALISED in found}
    if overall:
        bases = sorted({base for _, base in overall})
        labels = {(x, y): x if len(bases) == 1 else f"{x} − {y}" for x, y in overall}
        figure = figures.intervals(
            {labels[pair]: [effect] for pair, effect in overall.items()},
            {labels[pair]: styles[pair[0]]["color"] for pair in overall},
            [f"Against {bases[0]}" if len(bases) == 1 else ""],
            "Change in normalised IQM",
            points={},
            mark=0,
        )
        page.figure(figure, "variants", "A bar that crosses 0 leaves the sign of the effect open.")
    decimals = {NORMALISED: 2} | {task: tables.decimals_for(study, task) for task in study.tasks}
    rows = [
        [
            *pair,
            *(
                tables.with_interval(found[on], decimals[on]) if on in found else "n/a"
                for on in decimals
            ),
        ]
        for pair, found in effects.items()
    ]
    page.table(pd.DataFrame(rows, columns=["Variant", "Base", *decimals]), caption, "variants")
    numbers = [[*pair, on, *effect] for pair in effects for on, effect in effects[pair].items()]
    columns = ["algorithm", "base", "task", *Estimate._fields]
    page.attach("variants.csv", as_csv(pd.DataFrame(numbers, columns=columns)))


def _pairs(study: Study) -> list[tuple[str, str]]:
    bases = {
        name: base
        for name, record in provenances(study.results.runs)
        if (base := record.context.variant_of) not in (None, name)
    }
    return [(name, bases[name]) for name in study.algorithms if name in bases]


def _effects(study: Study, variant: str, base: str) -> dict[str, Estimate]:
    effects = {}
    if tasks := study.anchored_tasks(variant, base):
        effects[NORMALISED] = iqm_difference(
            study.scores(variant, tasks), study.scores(base, tasks)
        )
    for task in study.tasks:
        cells = study.on(task)
        if variant in cells and base in cells:
            effects[task] = iqm_difference([cells[variant].finals], [cells[base].finals])
    return effects
