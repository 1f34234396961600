"""The arguments of `policybench regress`."""

import argparse
import signal
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from policybench.cli.arguments import add_verdict_options, count
from policybench.errors import UsageError

CACHE = Path("results/runs/.regress")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--base", default="HEAD", help="a git ref, or a folder of results (default: HEAD)")
    add("--suite", help="a name or a TOML file (default: regress, or that of the base's results)")
    add("--algorithms", nargs="+", metavar="A", help="only these")
    add("--tasks", nargs="+", metavar="ID", help="only these")
    add("--max-seeds", type=count, default=20, metavar="N", help="the cap (default: %(default)s)")
    add("--jobs", type=count, metavar="N", help="runs at a time (default: the number of cores)")
    add_verdict_options(parser, out=Path("reports/local/regress"))


def run(args: argparse.Namespace) -> int:
    from policybench.analysis.anchors import load_anchors
    from policybench.analysis.reading import read_results
    from policybench.regression.cells import random_scores
    from policybench.regression.checkouts import trees
    from policybench.regression.checkouts.bases import Stored, Trained, suite_of
    from policybench.regression.checkouts.sequential import regress, speeds
    from policybench.regression.statistics.rule import MIN_RUNS
    from policybench.regression.summary import present
    from policybench.regression.verdicts import Verdict

    if args.max_seeds < MIN_RUNS:
        raise UsageError(f"--max-seeds must be at least {MIN_RUNS}")
    if args.out.is_file():
        raise UsageError(f"{args.out} is a file, not a folder; choose another --out")
    load_anchors(args.anchors)
    root, commit = trees.repository_root() or Path.cwd(), trees.find_commit(args.base)
    if not commit and not Path(args.base).exists():
        raise UsageError(f"--base {args.base} is neither a git commit here nor a folder of results")
    stored = None if commit else read_results([Path(args.base)])
    selection = trees.Selection(args.suite or suite_of(stored), args.algorithms, args.tasks)

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that both sides are stopped
    with ExitStack() as stack:

        def trained(name: str, folder: Path) -> Trained:
            tree = stack.enter_context(trees.open_tree(name, folder, root, selection))
            return Trained(tree, root / CACHE, args.jobs)

        candidate = trained("working tree", root)
        base: Trained | Stored
        if stored:
            base = Stored(stored, selection)
        else:
            folder = Path(stack.enter_context(TemporaryDirectory())).resolve() / "base"
            trees.export(str(commit), root, folder, selection.suite)
            base = trained("base", folder)
        if not {*base.keys} & {*candidate.keys}:
            raise UsageError(
                f"{args.base} has no algorithm and task of {selection.suite}; see --suite"
            )
        random = random_scores({task for _, task in base.keys}, args.anchors)
        comparison = regress(base, candidate, random, args.margin, args.max_seeds)
        timed = []
        if isinstance(base, Trained) and comparison.verdict != Verdict.REGRESSED:
            timed = speeds(comparison, base.tree, candidate.tree)
    present(comparison, args.out, args.json, timed)
    return comparison.verdict.exit_code
