"""The arguments of `policybench report`."""

import argparse
from pathlib import Path

from policybench.cli.arguments import add_sources_argument


def configure(parser: argparse.ArgumentParser) -> None:
    add_sources_argument(parser)
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="where to write")
    parser.add_argument("--title", default="Benchmark report", help="the heading of the page")
    parser.add_argument(
        "--anchors", type=Path, metavar="FILE", help="random and reference scores of more tasks"
    )


def run(args: argparse.Namespace) -> int:
    from policybench.analysis.anchors import load_anchors
    from policybench.analysis.reading import read_results

    anchors, results = load_anchors(args.anchors), read_results(args.sources)

    # Only now, so that bad input is refused without waiting for the plotting libraries.
    from policybench.reporting.benchmark.report import print_summary, write_report

    print_summary(write_report(results, args.out, args.title, anchors))
    return 0
