"""policybench tune"""

import argparse
import importlib.util
import sys
from pathlib import Path

from policybench.cli.arguments import add_execution_options, add_suite_options, count
from policybench.errors import TrainingError, UsageError
from policybench.files import read_toml, safe_name, write_text


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("suite", help="a built-in name or a TOML file")
    add("--out", type=Path, required=True, metavar="FILE", help="the preset to write")
    add(
        "--trials", type=count, default=20, metavar="N", help="per algorithm and task (default: 20)"
    )
    add("--seeds", type=count, default=3, metavar="COUNT", help="per trial (default: 3)")
    add("--results", type=Path, metavar="DIR", help="default: results/runs/SUITE-tuning")
    add_suite_options(parser)
    add_execution_options(parser)


def run(args: argparse.Namespace) -> int:
    if not all(map(importlib.util.find_spec, ("optuna", "tomli_w"))):
        raise UsageError("tune needs Optuna: install policybench with its tune extra")
    if args.out.exists() and "tuning" not in read_toml(args.out):
        raise UsageError(f"{args.out} exists and was not written by tune; choose another file")

    import tomli_w

    from policybench.cli.tables import print_table
    from policybench.running import tuning
    from policybench.running.jobs import Execution
    from policybench.running.runner import run_jobs
    from policybench.running.suites import load_suite, plan_suite, select_entries

    suite = tuning.for_tuning(load_suite(args.suite))
    narrowed = (args.algorithms, args.tasks, args.seeds, args.steps)
    jobs = plan_suite(suite, *narrowed, args.compile, args.device)
    results = args.results or Path("results/runs", safe_name(f"{suite.name}-tuning"))
    execution = Execution(args.checkpoint_every, args.wandb)
    args.out.parent.mkdir(parents=True, exist_ok=True)
    print(f"{args.trials} trials of {len(jobs)} runs each", file=sys.stderr)
    searches = tuning.search(
        suite,
        select_entries(suite, args.algorithms),
        jobs,
        args.trials,
        results,
        lambda trial: run_jobs(trial, results, args.jobs, execution),
    )
    try:
        write_text(args.out, tomli_w.dumps(tuning.preset_tables(searches, jobs, args.trials)))
    except TrainingError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    rows = [[c.label, c.task, len(c.finished), f"{c.best[0]:.1f}"] for c in searches]
    print_table(["algorithm", "task", "trials finished", "best score"], rows)
    print("The best of many trials flatters itself. For scores to report, run fresh seeds:")
    print(f"policybench bench {args.suite} --preset {args.out}")
    return 0
