"""The arguments of `policybench report`."""

import argparse
from pathlib import Path

from policybench.cli.arguments import add_sources_argument
from policybench.cli.metric_options import add_metric_options, metric_choice_from


def configure(parser: argparse.ArgumentParser) -> None:
    add_sources_argument(parser)
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="where to write")
    parser.add_argument("--title", default="Benchmark report", help="the heading of the page")
    parser.add_argument(
        "--anchors", type=Path, metavar="FILE", help="random and reference scores of more tasks"
    )
    add_metric_options(parser)


def run(args: argparse.Namespace) -> int:
    from policybench.reporting.benchmark.from_sources import report_on_sources

    report_on_sources(args.sources, args.out, args.title, args.anchors, metric_choice_from(args))
    return 0
