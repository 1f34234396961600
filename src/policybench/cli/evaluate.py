"""The arguments of `policybench evaluate`."""

import argparse
from pathlib import Path

from policybench.cli.arguments import add_environments_option, count, index


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="RUN", help="the folder of a complete run")
    add("--episodes", type=count, metavar="N", help="default: as in the run")
    add("--seed", type=index, metavar="N", help="default: the run's, which repeats its last score")
    add("--actions", choices=("deterministic", "sampled"), help="default: as in the run")
    add("--task", metavar="ID", help="default: the run's")
    add_environments_option(parser)
    add("--trust", action="store_true", help="import the modules that the run's task names")
    add("--step", type=index, metavar="N", help="a step at which the run kept its policy")
    add("--video", type=Path, metavar="FILE", help="record the first episode, as .mp4 or .gif")


def run(args: argparse.Namespace) -> int:
    from policybench.playback.evaluation import PlaybackOptions, evaluate_run

    options = PlaybackOptions(
        task=args.task,
        environments=args.environments,
        trust=args.trust,
        step=args.step,
        episodes=args.episodes,
        seed=args.seed,
        actions=args.actions,
        video=args.video,
    )
    evaluate_run(args.folder, options)
    return 0
