"""policybench bench"""

import argparse
from pathlib import Path

from policybench.cli.arguments import add_execution_options, add_suite_options, count
from policybench.errors import UsageError
from policybench.files import safe_name


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("suite", nargs="?", default="quick", help="a built-in name or a TOML file (default: quick)")
    add_suite_options(parser)
    add("--preset", nargs="+", default=[], metavar="NAME", help="more presets, such as tune writes")
    add("--seeds", type=count, metavar="COUNT", help="seeds for each algorithm and task")
    add("--results", type=Path, metavar="DIR", help="default: results/runs/SUITE")
    add("--out", type=Path, metavar="DIR", help="for the report (default: reports/local/SUITE)")
    add("--anchors", type=Path, metavar="FILE", help="random and reference scores of more tasks")
    add("--no-report", action="store_true", help="only train")
    add_execution_options(parser)
    add("--scheduler", metavar="ADDRESS", help="train on the Dask cluster at this address")
    add("--tls-ca-file", type=Path, metavar="FILE", help="the cluster's certificate authority")
    add("--tls-cert", type=Path, metavar="FILE", help="your certificate for the cluster")
    add("--tls-key", type=Path, metavar="FILE", help="its private key")


def run(args: argparse.Namespace) -> int:
    from policybench.analysis.anchors import load_anchors
    from policybench.running import cluster
    from policybench.running.jobs import Execution
    from policybench.running.processes import run_locally
    from policybench.running.runner import Backend, run_jobs
    from policybench.running.suites import load_suite, plan_suite

    suite, anchors = load_suite(args.suite, args.preset), load_anchors(args.anchors)
    results = args.results or Path("results/runs", safe_name(suite.name))
    out = args.out or Path("reports/local", safe_name(suite.name))
    for folder in (results, out):
        if folder.is_file():
            raise UsageError(f"{folder} is a file, where a folder is needed")
    backend: Backend = run_locally
    tls = (args.tls_ca_file, args.tls_cert, args.tls_key)
    if args.scheduler:
        backend = cluster.Cluster(args.scheduler, *tls)
    elif any(tls):
        raise UsageError("the --tls options need --scheduler")
    narrowed = (args.algorithms, args.tasks, args.seeds, args.steps)
    jobs = plan_suite(suite, *narrowed, args.compile, args.device, _rerun_command(args))
    execution = Execution(args.checkpoint_every, args.wandb)
    failed = run_jobs(jobs, results, args.jobs, execution, backend)

    if not args.no_report and len(failed) < len(jobs):
        from policybench.analysis.sources import read_results
        from policybench.reporting.report import print_summary, write_report

        # These runs and no others: the folder may also hold other seeds, tasks and older code.
        folders = [job.folder(results) for job in jobs]
        planned = read_results([folder for folder in folders if (folder / "run.json").exists()])
        print_summary(write_report(planned, out, f"The {suite.name} suite", anchors))
    return 1 if failed else 0


def _rerun_command(args: argparse.Namespace) -> list[str]:
    """With the options that decide the results, and none that belong to this machine."""
    command = ["policybench", "bench", args.suite]
    for name in ("algorithms", "tasks", "seeds", "steps", "preset"):
        if value := getattr(args, name):
            command += [f"--{name}", *map(str, value if isinstance(value, list) else [value])]
    command += ["--no-compile"] if args.compile is False else []
    return command + (["--device", args.device] if args.device != "cpu" else [])
