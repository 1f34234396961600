"""policybench status"""

import argparse
from collections import Counter, defaultdict
from pathlib import Path

from policybench.errors import UsageError

COLUMNS = ("done", "running", "interrupted", "failed", "stale")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=Path, help="default: results/runs")
    parser.add_argument("--results", type=Path, metavar="DIR", help="the same, as in bench")


def run(args: argparse.Namespace) -> int:
    from policybench.cli.tables import print_table
    from policybench.running.store import LOG, find_runs

    folder = args.folder or args.results or Path("results/runs")
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder; name a results folder, or run a suite first")
    cells: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    problems = []
    for stored in find_runs(folder):
        state = {"complete": "done", "damaged": "failed"}.get(stored.status, stored.status)
        if state != "running" and (stored.superseded or stored.stale):
            state = "stale"
        cell = tuple(stored.record.get(key, "?") for key in ("suite", "label", "task"))
        cells[cell][state] += 1
        if state == "failed":
            cause = stored.record.get("error") or "its files are damaged or missing"
            problems.append(f"FAILED {stored.folder / LOG}: {cause}")
    rows = [[*cell, *(counts[name] or "" for name in COLUMNS)] for cell, counts in cells.items()]
    print_table(["suite", "algorithm", "task", *COLUMNS], rows)
    total = sum(cells.values(), Counter())
    print(*problems, ", ".join(f"{total[name]} {name}" for name in COLUMNS), sep="\n")
    return 0
