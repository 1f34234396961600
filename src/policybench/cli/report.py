"""`policybench report SOURCE ... --out DIR`"""

import argparse
from pathlib import Path

SOURCE_HELP = "a result folder, baseline, score table, or Stable-Baselines3 or CleanRL logs"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sources", nargs="+", type=Path, metavar="SOURCE", help=SOURCE_HELP)
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="where to write")
    parser.add_argument("--title", default="Benchmark report", help="the heading of the page")
    parser.add_argument(
        "--anchors", type=Path, metavar="FILE", help="random and reference scores of more tasks"
    )


def run(args: argparse.Namespace) -> int:
    from policybench.analysis.anchors import load_anchors
    from policybench.analysis.sources import read_results

    anchors, results = load_anchors(args.anchors), read_results(args.sources)

    # Only now, so that bad input is refused without waiting for the plotting libraries.
    from policybench.reporting.report import print_summary, write_report

    print_summary(write_report(results, args.out, args.title, anchors))
    return 0
