"""The arguments of `policybench bench`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from policybench.cli.arguments import (
    add_execution_options,
    add_keep_policies_option,
    add_suite_options,
    count,
    execution_from,
    index,
    suite_options_from,
)
from policybench.errors import UsageError

if TYPE_CHECKING:
    from policybench.running.runner import Backend


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("suite", nargs="?", default="quick", help="a built-in name or a TOML file (default: quick)")
    add_suite_options(parser)
    add("--preset", nargs="+", default=[], metavar="NAME", help="more presets, such as tune writes")
    add("--seeds", type=count, metavar="COUNT", help="seeds for each algorithm and task")
    add("--first-seed", type=index, metavar="SEED", help="they count up from this one")
    add("--results", type=Path, metavar="DIR", help="default: results/runs/SUITE")
    add("--out", type=Path, metavar="DIR", help="for the report (default: reports/local/SUITE)")
    add("--anchors", type=Path, metavar="FILE", help="random and reference scores of more tasks")
    add("--no-report", action="store_true", help="only train")
    add_keep_policies_option(parser)
    add_execution_options(parser)
    add("--scheduler", metavar="ADDRESS", help="train on the Dask cluster at this address")
    add("--tls-ca-file", type=Path, metavar="FILE", help="the cluster's certificate authority")
    add("--tls-cert", type=Path, metavar="FILE", help="your certificate for the cluster")
    add("--tls-key", type=Path, metavar="FILE", help="its private key")


def run(args: argparse.Namespace) -> int:
    from policybench.reporting.benchmark.bench import BenchRequest, bench

    request = BenchRequest(
        suite=args.suite,
        presets=args.preset,
        options=suite_options_from(args),
        results=args.results,
        out=args.out,
        anchors=args.anchors,
        report=not args.no_report,
    )
    execution = execution_from(args, on_cluster=bool(args.scheduler))
    return bench(request, args.jobs, execution, _backend_from(args))


def _backend_from(args: argparse.Namespace) -> "Backend":
    from policybench.running.cluster import Cluster
    from policybench.running.local import run_locally

    tls_files = (args.tls_ca_file, args.tls_cert, args.tls_key)
    if args.scheduler:
        return Cluster(args.scheduler, *tls_files)
    if any(tls_files):
        raise UsageError("the --tls options need --scheduler")
    return run_locally
