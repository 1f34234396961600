"""The arguments of `policybench report`."""

import argparse
from pathlib import Path

from policybench.cli.arguments import (
    add_curves_options,
    add_sources_argument,
    assignment,
    count,
    index,
)
from policybench.cli.metric_options import add_metric_options, metric_choice_from


def configure(parser: argparse.ArgumentParser) -> None:
    add_sources_argument(parser)
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="where to write")
    parser.add_argument("--title", default="Benchmark report", help="the heading of the page")
    parser.add_argument(
        "--anchors", type=Path, metavar="FILE", help="random and reference scores of more tasks"
    )
    add_metric_options(parser)
    add = parser.add_argument
    add(
        "--figure", type=Path, metavar="FILE", help="a TOML file with any of the next eight choices"
    )
    add("--algorithms", nargs="+", metavar="A", help="only these, in this order")
    add("--tasks", nargs="+", metavar="ID", help="only these, in this order")
    add(
        "--published", nargs="+", metavar="NAME", help="results to add; see `policybench published`"
    )
    add("--until", type=count, metavar="STEP", help="cut all runs here")
    add("--smoothing", type=index, metavar="STEPS", help="the window for the main figure's curves")
    add("--remarks", nargs="+", metavar="TEXT", help="your paragraphs on the final scores")
    add("--names", type=assignment, nargs="+", metavar="NAME=SHOWN", help="names to show")
    add("--colours", type=assignment, nargs="+", metavar="NAME=COLOUR", help="such as ppo=#0072b2")
    add_curves_options(parser)


def run(args: argparse.Namespace) -> int:
    from policybench.reporting.benchmark.choices import Choices, read_choices
    from policybench.reporting.benchmark.from_sources import ReportRequest, report_on_sources

    request = ReportRequest(
        sources=args.sources,
        columns=dict(args.columns),
        out=args.out,
        title=args.title,
        anchors=args.anchors,
        metric=metric_choice_from(args),
        choices=read_choices(
            args.figure, {key: getattr(args, key) for key in Choices.model_fields}
        ),
        curves_origin=args.curves,
    )
    report_on_sources(request)
    return 0
