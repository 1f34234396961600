"""The last part of a report: a methods paragraph, and the commands that make the runs again.

Both are written from the records of the runs.
"""

import shlex
from collections.abc import Iterable, Iterator, Mapping

from policybench.analysis.bootstrap import RESAMPLES
from policybench.analysis.caveats import by_value
from policybench.analysis.failures import FAILURE_RULE
from policybench.analysis.processors import processors_of
from policybench.analysis.results import provenances
from policybench.analysis.study import Study
from policybench.analysis.task_facts import distinct_definitions, facts_by_task
from policybench.experiments.jobs import TuningBudget
from policybench.files import without_paths
from policybench.reporting.benchmark import tables
from policybench.reporting.escaping import for_latex
from policybench.reporting.formats import listed
from policybench.reporting.page import Page
from policybench.storage.records import Provenance

MAX_COMMANDS_SHOWN = 20
SCRIPT_START = """\
#!/bin/sh
# Run this in the folder where the runs were started. A file that was given by its absolute path
# appears here by its name alone, so copy it into that folder or complete the path.
set -e
"""

NamedRecords = list[tuple[str, Provenance]]  # each with its algorithm's name in the report


def add_methods(page: Page, study: Study, renamed: Mapping[str, str]) -> None:
    """`renamed` has the name in this report of each algorithm that has another in the results."""
    page.heading("Methods")
    paragraph = methods_paragraph(study)
    page.text(paragraph)
    if renamed:
        page.bullets(f"{new} is {name} in the results." for name, new in renamed.items())
    page.attach("methods.tex", for_latex(paragraph) + "\n")
    if study.groups:
        page.table(tables.anchor_table(study), "The anchors of the normalised scores.")
    if commands := rerun_commands(study):
        page.text("To make the runs again (rerun.sh has the full list):")
        page.code("\n".join(commands[:MAX_COMMANDS_SHOWN]))
        page.attach("rerun.sh", SCRIPT_START + "\n".join(commands) + "\n")


def methods_paragraph(study: Study) -> str:
    if not study.cells:
        return " ".join(["No run has a final score.", *_environments(study)])
    records = provenances(study.results.complete_runs())
    sentences = [
        *_design(study),
        *_environments(study),
        *_saved_policies(records),
        *_provenance(study, records),
        *_tuning(study, records),
        *_statistics(study),
    ]
    return " ".join(sentences)


def rerun_commands(study: Study) -> list[str]:
    commands = (record.context.command for _, record in provenances(study.results.runs))
    return sorted({shlex.join(without_paths(command)) for command in commands if command})


def _design(study: Study) -> Iterator[str]:
    seeds = _range_of(len(cell.seeds) for cell in study.cells.values())
    budgets = [
        f"{task} ({_range_of(cell.budget for cell in cells.values())} steps)"
        for task in study.tasks
        if (cells := study.cells_on(task))
    ]
    yield (
        f"We report {listed(study.algorithms)} on {listed(budgets)}, with {seeds} "
        f"{'seed' if seeds == '1' else 'seeds'} for each algorithm and task."
    )
    runs = len(study.results.runs)
    failed = sum(run.has_failed for run in study.runs)
    if failed:
        yield f"Of {runs} runs, {failed} failed. {FAILURE_RULE}"
    if unfinished := runs - len(study.results.complete_runs()) - failed:
        yield f"Of {runs} runs, {unfinished} did not finish and are left out of all scores."
    if study.unscored:
        yield f"Of {runs} runs, {len(study.unscored)} lack their task's metric and are left out."


def _environments(study: Study) -> Iterator[str]:
    for task, facts in sorted(facts_by_task(study.results).items()):
        if any(each.environment for each in facts):
            definitions = distinct_definitions(task, facts)
            yield f"The task {task} is {', or in other runs '.join(definitions)}."
    if not study.has_only_returns:
        metrics = {task: str(metric) for task, metric in study.metrics.items()}
        yield f"The score is {by_value(metrics)}."


def _saved_policies(records: NamedRecords) -> Iterator[str]:
    starts = {(name, run.task, run.start_from) for name, run in records if run.start_from}
    for name, task, digest in sorted(starts):
        yield (
            f"All seeds of {name} on {task} start from one saved policy (digest {digest}), whose "
            "training is not counted in the budget."
        )


def _provenance(study: Study, records: NamedRecords) -> Iterator[str]:
    programs = {(name, r.program, _options(r)) for name, r in records if r.program}
    for name, command, options in sorted(programs):
        shown = shlex.join(without_paths(command))
        yield f"The scores of {name} are from the logs of `{shown}`{options}."
    if own := [record for _, record in records if not record.program]:
        yield (
            f"Policies were evaluated every {_range_of(r.eval_every for r in own)} steps on "
            f"{_range_of(r.eval_episodes for r in own)} separate episodes, with "
            f"{' or '.join(sorted({r.eval_actions for r in own}))} actions."
        )
        versions = sorted({f"{name} {v}" for r in own for name, v in r.versions.items()})
        yield f"The runs used policybench with {listed(versions)}, on {listed(processors_of(own))}."
    if rounded := sorted({n for n, r in records if r.precision != "float32" and not r.program}):
        yield f"Any large matrix products of {listed(rounded)} had their factors in bfloat16."
    if adopted := sorted({name for name, record in records if record.adoption}):
        is_whole = all(r.adoption.whole_runs_repeated for _, r in records if r.adoption)
        yield (
            f"Runs of {listed(adopted)} were trained by earlier code or libraries, and were kept "
            f"after `policybench verify` had repeated {'them' if is_whole else 'their start'}."
        )
    scored = {algorithm for algorithm, _task in study.cells}
    unrecorded = scored - {name for name, _ in provenances(study.results.runs)}
    if outside := [name for name in study.algorithms if name in unrecorded]:
        yield (
            f"The scores of {listed(outside)} come from tables or logs that do not record how "
            "they were made."
        )


def _options(record: Provenance) -> str:
    settings = [f"{key} = {value}" for key, value in record.config.items()]
    return f", with {listed(settings)}" if settings else ""


def _tuning(study: Study, records: NamedRecords) -> Iterator[str]:
    budgets = {
        name: _tuning_budget(tuning)
        for name, record in records
        if (tuning := record.context.tuning)
    }
    if budgets:
        yield f"The tuning budget was {by_value(budgets)}; the reported runs are fresh ones."
        if untuned := [name for name in study.algorithms if name not in budgets]:
            yield f"No tuning is recorded for {listed(untuned)}."


def _tuning_budget(tuning: TuningBudget) -> str:
    seeds = "1 seed" if tuning.seeds == 1 else f"{tuning.seeds} seeds"
    steps = f"{tuning.steps:,} steps"
    if tuning.tasks:
        steps = f"at most {steps} on each of {listed(tuning.tasks)}"
    trials = "1 trial" if tuning.trials == 1 else f"{tuning.trials} trials"
    return f"{trials} of {seeds} and {steps}"


def _statistics(study: Study) -> Iterator[str]:
    yield "A run's final score is its last evaluation, not its best."
    if study.groups:
        yield (
            "For aggregates, scores are normalised by fixed anchors, 0 for a random policy and 1 "
            "for a reference score, and every task weighs the same."
        )
    yield (
        f"We give the interquartile mean (IQM), with 95% intervals from {RESAMPLES:,} bootstrap "
        "resamples of the seeds within each task (Agarwal et al., 2021), widened for small samples "
        "(Hesterberg, 2015) and for failures that no run has shown; bands around curves are "
        "pointwise."
    )


def _range_of(values: Iterable[int]) -> str:
    """The lowest and highest value as '3 to 5', or as '5' if they are equal."""
    distinct = set(values)
    low, high = min(distinct), max(distinct)
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"
