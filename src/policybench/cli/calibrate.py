"""The arguments of `policybench calibrate`."""

import argparse
from pathlib import Path

from policybench.cli.arguments import count


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        nargs="*",
        type=Path,
        metavar="SOURCE",
        help="real runs to resample: a results folder, a score table, or a .txt file with one "
        "final score a line",
    )
    parser.add_argument(
        "--task",
        default="HalfCheetah-v5",
        help="the task whose random score applies to .txt files (default: %(default)s)",
    )
    parser.add_argument(
        "--anchors", type=Path, metavar="FILE", help="random scores for tasks of your own"
    )
    parser.add_argument(
        "--trials", type=count, default=2000, help="for each rate (default: %(default)s)"
    )


def run(args: argparse.Namespace) -> int:
    from policybench.regression.calibration_table import print_rates, real_populations
    from policybench.regression.statistics.calibration import SYNTHETIC

    populations = real_populations(args.sources, args.task, args.anchors) | SYNTHETIC
    return 0 if print_rates(populations, args.trials) else 1
