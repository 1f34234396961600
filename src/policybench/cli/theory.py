"""The arguments of `policybench theory`."""

import argparse
import sys
from pathlib import Path

from policybench.cli.arguments import count, index
from policybench.errors import UsageError

COMMITTED_STUDY = Path("results/overestimation")
MIN_EPISODES, MAX_EPISODES = 1000, 100_000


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
        help="episodes behind each sampled value (default: %(default)s)",
    )
    parser.add_argument(
        "--seed", type=index, default=0, help="of the policy and the episodes (default: 0)"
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
    from policybench.theory.examples import load_mdp
    from policybench.theory.overestimation import read_study, store_study

    if not MIN_EPISODES <= args.episodes <= MAX_EPISODES:
        raise UsageError(f"--episodes needs a number from {MIN_EPISODES} to {MAX_EPISODES}")
    mdp = load_mdp(args.mdp)
    source = args.study or (COMMITTED_STUDY if COMMITTED_STUDY.is_dir() else None)
    study = read_study(source) if source else None
    if args.store_study:
        if not study:
            raise UsageError("--store-study needs the runs to store; name them with --study")
        store_study(study, args.store_study)

    from policybench.theory.estimation.setting import EstimationSetting
    from policybench.theory.report import write_theory_report  # after the checks: it loads torch

    setting = EstimationSetting(mdp, args.episodes, args.seed)
    outcome = write_theory_report(setting, study, args.out)
    print(f"Report: {outcome.index}")
    if outcome.failed:
        print("Failed against exact answers:", *outcome.failed, sep="\n  ", file=sys.stderr)
        return 1
    if outcome.missed or not setting.representative:
        print(
            "Inconclusive: the exact checks pass, but sampled values are far from the exact ones. "
            "A rare, large reward can cause that; try more --episodes.",
            *outcome.missed,
            sep="\n  ",
            file=sys.stderr,
        )
        return 3
    print("Every identity holds, and no estimator that should be unbiased shows a bias.")
    return 0
