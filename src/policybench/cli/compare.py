import argparse
from pathlib import Path


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("baseline", type=Path, help="a results folder or a score table")
    parser.add_argument("candidate", type=Path, help="the same, after the change")
    add_verdict_options(parser, out=Path("reports/local/compare"))


def add_verdict_options(parser: argparse.ArgumentParser, out: Path) -> None:
    parser.add_argument(
        "--margin",
        type=_share,
        default=0.2,
        help="the drop to rule out, as a share of the baseline's gain over a random policy "
        "(default: %(default)s)",
    )
    parser.add_argument(
        "--anchors", type=Path, metavar="FILE", help="random scores for tasks of your own"
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")
    parser.add_argument(
        "--out",
        type=Path,
        default=out,
        metavar="DIR",
        help="for the curves, summary.md and verdict.json (default: %(default)s)",
    )


def run(args: argparse.Namespace) -> int:
    from policybench.analysis.sources import read_results
    from policybench.regression.cells import random_scores
    from policybench.regression.summary import present
    from policybench.regression.verdicts import compare

    baseline, candidate = read_results([args.baseline]), read_results([args.candidate])
    random = random_scores(set(baseline.runs["task"]), args.anchors)
    comparison = compare(baseline, candidate, random, args.margin)
    present(comparison, args.out, args.json)
    return comparison.verdict.exit_code


def _share(text: str) -> float:
    try:
        if 0 < float(text) < 1:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"needs a share between 0 and 1, such as 0.2, not {text!r}")
