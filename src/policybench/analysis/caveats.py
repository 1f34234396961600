"""The notes at the top of a report, which say what was left out and what is not comparable."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from policybench.analysis.bootstrap import has_interval
from policybench.analysis.failures import FAILURE_RULE
from policybench.analysis.intervals import MIN_RUNS, MIN_SEEDS
from policybench.analysis.metrics import default_metrics
from policybench.analysis.processors import processors_of
from policybench.analysis.results import name_seeds, provenances
from policybench.analysis.study import Study
from policybench.analysis.task_facts import distinct_definitions, facts_by_task


def caveats(study: Study) -> list[str]:
    return [
        *study.results.notes,
        *([FAILURE_RULE] if any(cell.failed for cell in study.cells.values()) else []),
        *_unscored_runs(study),
        *_differing_definitions(study),
        *_left_out_of_aggregates(study),
        *_unequal_runs(study),
        *_few_seeds(study),
        *_unequal_measures(study),
    ]


def by_value(values: Mapping[str, str]) -> str:
    """A phrase that lists each value with the names that have it: '5 for ppo, sac; 3 for td3'."""
    names = defaultdict(list)
    for name, value in values.items():
        names[value].append(name)
    return "; ".join(f"{value} for {', '.join(group)}" for value, group in names.items())


def on_shortfalls(study: Study, algorithms: Iterable[str], tasks: Sequence[str]) -> str:
    """The sentences that a caption needs if some of the runs behind it are not complete."""
    shortfalls = {name: study.shortfall(name, tasks) for name in algorithms}
    sentences = ""
    for field, text in (
        ("failed", "Failed runs, which count as no better than random"),
        ("unfinished", "Unfinished runs, which are left out"),
    ):
        if counts := {n: str(c) for n, each in shortfalls.items() if (c := getattr(each, field))}:
            sentences += f" {text}: {by_value(counts)}."
    return sentences


def against_random(study: Study) -> Iterator[str]:
    """A sentence on the runs that end no better than a random policy, if any task has anchors."""
    cells = {
        (algorithm, task): study.cells[algorithm, task]
        for algorithm in study.algorithms
        for task in study.anchored_tasks(algorithm)
    }
    no_better = [
        f"{algorithm} on {task} ({count} of {len(cell.finals)})"
        for (algorithm, task), cell in cells.items()
        if (count := (study.normalise(cell.finals, task) <= 0).sum())
    ]
    where = "" if len(cells) == len(study.cells) else " on the tasks with anchors"
    if no_better:
        yield f"Runs that end no better than a random policy{where}: {', '.join(no_better)}."
    elif cells:
        yield f"Every scored run{where} ends above a random policy."


def _unscored_runs(study: Study) -> Iterator[str]:
    seeds_of = defaultdict(list)
    for run in study.unscored:
        seeds_of[run.algorithm, run.task].append(run.seed)
    for (algorithm, task), seeds in seeds_of.items():
        yield (
            f"{algorithm} on {task}, {name_seeds(seeds)}, is in no score: its last evaluation "
            f"has no value of {study.metrics[task].name}."
        )


def _differing_definitions(study: Study) -> Iterator[str]:
    for task, facts in facts_by_task(study.results).items():
        if len(definitions := distinct_definitions(task, facts)) > 1:
            yield (
                f"The runs define {task} in different ways, so their scores may not be "
                f"comparable: as {', and as '.join(definitions)}."
            )
        if len(defaults := default_metrics(facts)) > 1:
            yield (
                f"The runs on {task} ask for different metrics: {', '.join(defaults)}. It is "
                f"scored by {study.metrics[task]}, and --metric chooses another."
            )


def _left_out_of_aggregates(study: Study) -> Iterator[str]:
    if unanchored := [task for task in study.tasks if task not in study.anchors]:
        yield (
            "These tasks have no anchors, so they are left out of the aggregates and shown in raw "
            f"{'return' if study.has_only_returns else 'scores'} only: "
            f"{', '.join(map(study.label, unanchored))}. "
            "`policybench report --anchors FILE` adds anchors."
        )
    if not study.groups:
        return
    main = study.groups[0]
    for task in study.tasks:
        if task in study.anchors and task not in main.tasks:
            lacking = [name for name in main.algorithms if (name, task) not in study.cells]
            yield (
                f"{task} is left out of the main aggregates: "
                f"there is no complete run on it of {', '.join(lacking)}."
            )
    if others := [name for name in study.algorithms if name not in main.algorithms]:
        yield (
            f"The main aggregates need complete runs on {', '.join(main.tasks)}, "
            f"so they leave out {', '.join(others)}."
        )


def unequal_budgets(study: Study) -> Iterator[str]:
    for task in study.tasks:
        budgets = {name: f"{cell.budget:,} steps" for name, cell in study.cells_on(task).items()}
        if len(set(budgets.values())) > 1:
            yield f"Final scores on {task} are at different budgets: {by_value(budgets)}."


def _unequal_runs(study: Study) -> Iterator[str]:
    yield from unequal_budgets(study)
    for task in study.tasks:
        cells = study.cells_on(task)
        seeds = {name: str(len(cell.seeds)) for name, cell in cells.items()}
        if len(set(seeds.values())) > 1:
            yield f"Seed counts differ on {task}: {by_value(seeds)}."
    if uneven := [pair for pair, cell in study.cells.items() if not cell.has_one_grid]:
        yield (
            f"Seeds were scored at different steps for {_name_pairs(uneven)}. Curves are "
            "interpolated within the steps that all seeds cover. Each seed's final score is its "
            "own last one."
        )


def _few_seeds(study: Study) -> Iterator[str]:
    if few := [pair for pair, cell in study.cells.items() if not has_interval([cell.finals])]:
        where = "" if len(few) == len(study.cells) else f" for {_name_pairs(few)}"
        yield (
            f"Too few seeds for an interval{where}, so the runs themselves are shown. An interval "
            f"needs {MIN_RUNS} runs, and for an aggregate it also needs {MIN_SEEDS} on each task."
        )


def _unequal_measures(study: Study) -> Iterator[str]:
    runs = study.results.complete_runs()
    if training := sorted(set(runs.loc[runs["returns"] == "training", "algorithm"])):
        yield (
            f"The scores of {', '.join(training)} are returns of training episodes, with their "
            "exploration noise, not of separate evaluations."
        )
    records = provenances(runs)
    if len({record.eval_actions for _, record in records if not record.program}) > 1:
        sampled = sorted({name for name, record in records if record.eval_actions == "sampled"})
        yield (
            f"Runs of {', '.join(sampled)} were evaluated with sampled actions, and the other "
            "runs with deterministic ones."
        )
    if len(processors_of(record for _, record in records)) > 1:
        yield "The runs were made on different processors. Compare CPU times only within a figure."


def _name_pairs(pairs: Iterable[tuple[str, str]]) -> str:
    return ", ".join(f"{algorithm} on {task}" for algorithm, task in pairs)
