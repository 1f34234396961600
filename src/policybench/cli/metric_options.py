"""The options that choose what runs are scored by."""

import argparse
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from policybench.analysis.metrics import MetricChoice


def add_metric_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--metric",
        metavar="NAME",
        help="score by the return, a value from info such as success, or a column of a score "
        "table (default: each task's own metric)",
    )
    parser.add_argument(
        "--better",
        choices=("higher", "lower"),
        help="which values of the metric are better (default: as the task says)",
    )


def metric_choice_from(args: argparse.Namespace) -> "MetricChoice":
    from policybench.analysis.metrics import MetricChoice

    return MetricChoice(args.metric, args.better)
