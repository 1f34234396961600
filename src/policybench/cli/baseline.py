"""`policybench baseline SOURCE ... --out DIR`"""

import argparse
from pathlib import Path

from policybench.cli.report import SOURCE_HELP


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sources", nargs="+", type=Path, metavar="SOURCE", help=SOURCE_HELP)
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="where to write")


def run(args: argparse.Namespace) -> int:
    from policybench.analysis.compact import write_compact
    from policybench.analysis.sources import read_results

    results = read_results(args.sources)
    write_compact(results, args.out)
    for note in results.notes:
        print(f"note: {note}")
    print(f"Stored {len(results.runs)} runs in {args.out}")
    return 0
