"""The arguments of `policybench clean`."""

import argparse
from pathlib import Path


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", nargs="?", type=Path, default=Path("results/runs"), help="default: %(default)s")
    add("--delete", action="store_true", help="remove the runs that are listed")
    add("--replaced", action="store_true", help="only runs whose place a later experiment took")


def run(args: argparse.Namespace) -> int:
    from policybench.running.cleaning import clean

    clean(args.folder, args.delete, args.replaced)
    return 0
