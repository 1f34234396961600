"""The arguments of `policybench status`."""

import argparse
from pathlib import Path


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=Path, help="default: results/runs")
    parser.add_argument("--results", type=Path, metavar="DIR", help="the same, as in bench")


def run(args: argparse.Namespace) -> int:
    from policybench.running.status import print_status

    print_status(args.folder or args.results or Path("results/runs"))
    return 0
