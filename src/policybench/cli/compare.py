"""The arguments of `policybench compare`."""

import argparse
from pathlib import Path

from policybench.cli.arguments import add_verdict_options
from policybench.cli.metric_options import add_metric_options, metric_choice_from


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("baseline", type=Path, help="a results folder or a score table")
    parser.add_argument("candidate", type=Path, help="the results after the change")
    add_metric_options(parser)
    add_verdict_options(parser, out=Path("reports/local/compare"))


def run(args: argparse.Namespace) -> int:
    from policybench.regression.compare import CompareRequest, compare

    request = CompareRequest(
        baseline=args.baseline,
        candidate=args.candidate,
        metric=metric_choice_from(args),
        margin=args.margin,
        anchors=args.anchors,
        out=args.out,
        as_json=args.json,
    )
    return compare(request)
