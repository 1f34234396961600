"""The arguments of `policybench theory`."""

import argparse
from pathlib import Path

from policybench.cli.arguments import count, index

COMMITTED_STUDY = Path("results/overestimation")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--mdp",
        default="gridworld",
        help="bandit, chain, gridworld, fork, random, or a TOML file (default: %(default)s)",
    )
    parser.add_argument(
        "--episodes",
        type=count,
        default=20_000,
        help="episodes to sample for each estimate (default: %(default)s)",
    )
    parser.add_argument(
        "--seed",
        type=index,
        default=0,
        help="the seed of the policy, the inexact critic and the episodes (default: %(default)s)",
    )
    parser.add_argument(
        "--study",
        type=Path,
        metavar="DIR",
        help="runs of the overestimation suite, or a stored study "
        f"(default: {COMMITTED_STUDY}, if it exists)",
    )
    parser.add_argument(
        "--store-study", type=Path, metavar="DIR", help="also store the study as compact tables"
    )
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("reports/local/theory"),
        metavar="DIR",
        help="where the report goes (default: %(default)s)",
    )


def run(args: argparse.Namespace) -> int:
    from policybench.theory.command import TheoryRequest, check_theory

    request = TheoryRequest(
        mdp=args.mdp,
        episodes=args.episodes,
        seed=args.seed,
        study=args.study,
        default_study=COMMITTED_STUDY,
        store_study=args.store_study,
        out=args.out,
    )
    return check_theory(request)
