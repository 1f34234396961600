"""The arguments of `policybench compare`."""

import argparse
from pathlib import Path

from policybench.cli.arguments import add_verdict_options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("baseline", type=Path, help="a results folder or a score table")
    parser.add_argument("candidate", type=Path, help="the same, after the change")
    add_verdict_options(parser, out=Path("reports/local/compare"))


def run(args: argparse.Namespace) -> int:
    from policybench.analysis.reading import read_results
    from policybench.regression.cells import random_scores
    from policybench.regression.summary import present
    from policybench.regression.verdicts import compare

    baseline, candidate = read_results([args.baseline]), read_results([args.candidate])
    random = random_scores(set(baseline.runs["task"]), args.anchors)
    comparison = compare(baseline, candidate, random, args.margin)
    present(comparison, args.out, args.json)
    return comparison.verdict.exit_code
