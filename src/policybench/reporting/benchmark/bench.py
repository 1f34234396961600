"""`policybench bench`: trains a suite, and then reports on exactly those runs."""

from dataclasses import dataclass
from pathlib import Path

from policybench.analysis.anchors import load_own_anchors
from policybench.errors import UsageError
from policybench.experiments.planning import SuiteOptions, plan_suite
from policybench.experiments.suites import Suite, load_suite, select_entries
from policybench.files import relative_if_inside, safe_name
from policybench.reporting.benchmark.limits import refuse_too_large
from policybench.running.messages import Execution
from policybench.running.runner import Backend, run_jobs


@dataclass(frozen=True)
class BenchRequest:
    suite: str  # a built-in name, or the path of a file
    presets: list[str]
    options: SuiteOptions
    results: Path | None
    out: Path | None
    anchors: Path | None
    report: bool


def bench(
    request: BenchRequest, workers: int | None, execution: Execution, backend: Backend
) -> int:
    """Train the suite and report on it. Returns the exit code, which is 1 if any run failed."""
    suite, anchors = load_suite(request.suite, request.presets), load_own_anchors(request.anchors)
    results = request.results or Path("results/runs", safe_name(suite.name))
    out = request.out or Path("reports/local", safe_name(suite.name))
    for folder in (results, out):
        if folder.is_file():
            raise UsageError(f"{folder} is a file, where a folder is needed")
    if request.report:
        _refuse_suite_too_large(suite, request.options)
    jobs = plan_suite(suite, request.options, _rerun_command(request))
    failed = run_jobs(jobs, results, workers, execution, backend)

    if request.report and len(failed) < len(jobs):
        # Imported here so that training does not wait for the plotting libraries.
        from policybench.reporting.benchmark.planned_runs import read_planned_runs
        from policybench.reporting.benchmark.report import write_report
        from policybench.reporting.benchmark.summary import print_summary

        planned = read_planned_runs(jobs, results)
        print_summary(write_report(planned, out, f"The {suite.name} suite", anchors))
    return 1 if failed else 0


def _refuse_suite_too_large(suite: Suite, options: SuiteOptions) -> None:
    """Count from the suite alone, since planning loads every algorithm and makes every task."""
    refuse_too_large(
        algorithms=len(select_entries(suite, options.algorithms)),
        tasks=len(set(options.tasks or suite.file.tasks)),
        remedy="choose fewer with --algorithms or --tasks, or add --no-report to train anyway",
    )


def _rerun_command(request: BenchRequest) -> list[str]:
    """The command to record with the runs. It has only the options that decide their results."""
    options = request.options
    values_of = {
        "--algorithms": [relative_if_inside(name) for name in options.algorithms or ()],
        "--tasks": options.tasks,
        "--seeds": [str(options.seeds)] if options.seeds else None,
        "--first-seed": None if options.first_seed is None else [str(options.first_seed)],
        "--steps": [str(options.steps)] if options.steps else None,
        "--keep-policies": [str(step) for step in options.keep_policies or ()],
        "--precision": [options.precision] if options.precision else None,
        "--preset": [relative_if_inside(name) for name in request.presets],
    }
    command = ["policybench", "bench", relative_if_inside(request.suite)]
    for flag, values in values_of.items():
        if values:
            command += [flag, *values]
    if options.compiled is False:
        command.append("--no-compile")
    if options.device != "cpu":
        command += ["--device", options.device]
    return command
