"""A methods paragraph, and the commands that rerun the results, from the runs' own records."""

import shlex
from collections.abc import Iterable, Iterator

from policybench.analysis.bootstrap import RESAMPLES
from policybench.analysis.caveats import by_value
from policybench.analysis.results import provenances
from policybench.analysis.study import Study
from policybench.experiments.jobs import TuningBudget
from policybench.storage.records import Provenance, Status

Records = list[tuple[str, Provenance]]  # each with the name that the report shows


def methods_paragraph(study: Study) -> str:
    runs = study.results.runs[study.results.runs["status"] == Status.COMPLETE]
    records = provenances(runs)
    sentences = [*_design(study), *_provenance(study, records), *_tuning(study, records)]
    return " ".join([*sentences, *_statistics(study)])


def rerun_commands(study: Study) -> list[str]:
    commands = (record.context.command for _, record in provenances(study.results.runs))
    return sorted({shlex.join(command) for command in commands if command})


def _design(study: Study) -> Iterator[str]:
    seeds = _span(len(cell.runs) for cell in study.cells.values())
    budgets = [
        f"{task} ({_span(cell.budget for cell in cells.values())} steps)"
        for task in study.tasks
        if (cells := study.on(task))
    ]
    yield (
        f"We report {_listed(study.algorithms)} on {_listed(budgets)}, with {seeds} "
        f"{'seed' if seeds == '1' else 'seeds'} for each algorithm and task."
    )
    if unfinished := int((study.results.runs["status"] != Status.COMPLETE).sum()):
        yield f"Of {len(study.results.runs)} runs, {unfinished} did not finish and are in no score."


def _provenance(study: Study, records: Records) -> Iterator[str]:
    if records:
        own = [record for _, record in records]
        yield (
            f"Policies were evaluated every {_span(r.eval_every for r in own)} steps on "
            f"{_span(r.eval_episodes for r in own)} separate episodes, with "
            f"{' or '.join(sorted({r.eval_actions for r in own}))} actions."
        )
        versions = sorted({f"{name} {v}" for r in own for name, v in r.versions.items()})
        processors = sorted({r.hardware.cpu for r in own if r.hardware})
        yield f"The runs used policybench with {_listed(versions)}, on {_listed(processors)}."
    recorded = {name for name, _ in records}
    if outside := [n for n in study.algorithms if n not in recorded and _has_scores(study, n)]:
        yield f"The scores of {_listed(outside)} come from tables or logs with no such record."


def _tuning(study: Study, records: Records) -> Iterator[str]:
    budgets = {
        name: _tuning_budget(tuning)
        for name, record in records
        if (tuning := record.context.tuning)
    }
    if budgets:
        yield f"The tuning budget was {by_value(budgets)}; the reported runs are fresh ones."
        if untuned := [name for name in study.algorithms if name not in budgets]:
            yield f"No tuning is recorded for {_listed(untuned)}."


def _tuning_budget(tuning: TuningBudget) -> str:
    return f"{tuning.trials} trials of {tuning.seeds} seeds and {tuning.steps:,} steps"


def _statistics(study: Study) -> Iterator[str]:
    yield "A run's final score is its last evaluation, not its best."
    if study.groups:
        yield (
            "For aggregates, scores are normalised by fixed anchors, 0 for a random policy and 1 "
            "for a reference score, and every task weighs the same."
        )
    yield (
        f"We give the interquartile mean (IQM), with 95% percentile intervals from {RESAMPLES:,} "
        "bootstrap resamples of the seeds within each task (Agarwal et al., 2021) where there are "
        "enough seeds; bands around curves are pointwise."
    )


def _has_scores(study: Study, algorithm: str) -> bool:
    return any((algorithm, task) in study.cells for task in study.tasks)


def _span(values: Iterable[int]) -> str:
    low, *rest = sorted(set(values))
    return f"{low:,} to {rest[-1]:,}" if rest else f"{low:,}"


def _listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1] if items else ""]))
