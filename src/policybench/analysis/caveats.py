"""What makes the runs of a study less than like for like, in sentences for the reader."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from policybench.analysis.bootstrap import MIN_RUNS, MIN_SEEDS, has_interval
from policybench.analysis.results import provenances
from policybench.analysis.study import Study
from policybench.storage.records import Status


def caveats(study: Study) -> list[str]:
    checks = _left_out, _unequal_runs, _few_seeds, _unequal_measures
    return [*study.results.notes, *(note for check in checks for note in check(study))]


def by_value(values: Mapping[str, str]) -> str:
    """Names gathered by their value: '5 for ppo, sac; 3 for td3'."""
    names = defaultdict(list)
    for name, value in values.items():
        names[value].append(name)
    return "; ".join(f"{value} for {', '.join(group)}" for value, group in names.items())


def _left_out(study: Study) -> Iterator[str]:
    if unanchored := [task for task in study.tasks if task not in study.anchors]:
        yield (
            f"Left out of the aggregates for want of anchors, and shown in raw return only: "
            f"{', '.join(unanchored)}. `policybench report --anchors FILE` adds anchors."
        )
    for main in study.groups[:1]:
        for task in study.tasks:
            if task in study.anchors and task not in main.tasks:
                lacking = [name for name in main.algorithms if (name, task) not in study.cells]
                yield (
                    f"{task} is left out of the main aggregates: "
                    f"there is no complete run on it of {', '.join(lacking)}."
                )
        if others := [name for name in study.algorithms if name not in main.algorithms]:
            yield (
                f"Not in the main aggregates, for want of complete runs on "
                f"{', '.join(main.tasks)}: {', '.join(others)}."
            )


def _unequal_runs(study: Study) -> Iterator[str]:
    for task in study.tasks:
        cells = study.on(task)
        budgets = {name: f"{cell.budget:,} steps" for name, cell in cells.items()}
        if len({*budgets.values()}) > 1:
            yield f"Final scores on {task} are at different budgets: {by_value(budgets)}."
        seeds = {name: str(len(cell.runs)) for name, cell in cells.items()}
        if len({*seeds.values()}) > 1:
            yield f"Seed counts differ on {task}: {by_value(seeds)}."
    if uneven := [key for key, cell in study.cells.items() if not cell.has_one_grid]:
        yield (
            f"Seeds were scored at different steps for {_cells(uneven)}. Curves are interpolated "
            "within the steps that all seeds cover; a final score is the seed's own last one."
        )


def _few_seeds(study: Study) -> Iterator[str]:
    if few := [key for key, cell in study.cells.items() if not has_interval([cell.finals])]:
        where = "" if len(few) == len(study.cells) else f" for {_cells(few)}"
        yield (
            f"Too few seeds for an interval{where}, so the runs themselves are shown. An interval "
            f"needs {MIN_RUNS} runs, and an aggregate also {MIN_SEEDS} on each task."
        )


def _unequal_measures(study: Study) -> Iterator[str]:
    runs = study.results.runs[study.results.runs["status"] == Status.COMPLETE]
    if training := sorted(set(runs.loc[runs["returns"] == "training", "algorithm"])):
        yield (
            f"The scores of {', '.join(training)} are returns of training episodes, with their "
            "exploration noise, not of separate evaluations."
        )
    records = provenances(runs)
    if len({record.eval_actions for _, record in records}) > 1:
        sampled = sorted({name for name, record in records if record.eval_actions == "sampled"})
        yield f"Evaluation sampled the actions in runs of {', '.join(sampled)} only."
    if len({record.hardware.cpu for _, record in records if record.hardware}) > 1:
        yield "The runs were made on different processors, so CPU times are not like for like."


def _cells(keys: Iterable[tuple[str, str]]) -> str:
    return ", ".join(f"{algorithm} on {task}" for algorithm, task in keys)
