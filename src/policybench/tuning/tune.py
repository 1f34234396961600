"""`policybench tune`: runs the search for a suite, and writes the best settings as a preset."""

import importlib.util
import sys
from dataclasses import dataclass
from pathlib import Path

from policybench.analysis.metrics import Metric, MetricChoice, choose_metric, refuse_unknown_metric
from policybench.analysis.task_facts import TaskFacts
from policybench.errors import TrainingError, UsageError
from policybench.experiments.jobs import RETURN, Job
from policybench.experiments.planning import SuiteOptions, plan_suite
from policybench.experiments.suites import load_suite, select_entries
from policybench.files import read_toml, safe_name, write_text
from policybench.running.messages import Execution
from policybench.running.runner import run_jobs
from policybench.text_tables import print_table


@dataclass(frozen=True)
class TuneRequest:
    suite: str  # a built-in name, or the path of a file
    options: SuiteOptions
    metric: MetricChoice
    trials: int
    results: Path | None
    out: Path  # the preset to write


def tune(request: TuneRequest, workers: int | None, execution: Execution) -> int:
    """Returns the exit code, which is 1 if every trial of some algorithm and task failed."""
    if not all(map(importlib.util.find_spec, ("optuna", "tomli_w"))):
        raise UsageError("tune needs Optuna: install policybench with its tune extra")
    if request.out.exists() and "tuning" not in read_toml(request.out):
        raise UsageError(f"{request.out} exists and was not written by tune; choose another file")

    import tomli_w

    from policybench.tuning import search

    suite = search.for_tuning(load_suite(request.suite))
    jobs = plan_suite(suite, request.options)
    metrics = _metrics_by_task(jobs, request.metric)
    results = request.results or Path("results/runs", safe_name(f"{suite.name}-tuning"))
    request.out.parent.mkdir(parents=True, exist_ok=True)
    print(f"{request.trials} trials of {len(jobs)} runs each", file=sys.stderr)
    searches = search.search(
        suite,
        select_entries(suite, request.options.algorithms),
        jobs,
        metrics,
        request.trials,
        results,
        lambda trial_jobs: run_jobs(trial_jobs, results, workers, execution),
    )
    try:
        write_text(request.out, tomli_w.dumps(search.preset_tables(searches, request.trials)))
    except TrainingError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    header = ["algorithm", "task", "trials finished", "best score"]
    rows = [
        [s.label, s.task, len(s.finished), _score_text(s.best.final_score, s.metric)]
        for s in searches
    ]
    print_table(header, rows)
    print("The best of many trials is partly luck. For scores to report, run fresh seeds:")
    print(f"policybench bench {request.suite} --preset {request.out}")
    return 0


def _metrics_by_task(jobs: list[Job], choice: MetricChoice) -> dict[str, Metric]:
    """Refuses a metric that some task does not record, since its trials could not be ranked."""
    facts = {job.task: TaskFacts.of(job) for job in jobs}
    refuse_unknown_metric(choice, [name for each in facts.values() for name in each.info_names])
    if choice.name not in (None, RETURN):
        lacking = [task for task, each in facts.items() if choice.name not in each.info_names]
        if lacking:
            raise UsageError(
                f"{choice.name} is not recorded on {', '.join(lacking)}; list it under `info` "
                "there, or choose other tasks with --tasks"
            )
    return {task: choose_metric([each], choice) for task, each in facts.items()}


def _score_text(score: float, metric: Metric) -> str:
    return f"{score:.1f}" if metric.is_usual else f"{score:.4g} {metric}"
