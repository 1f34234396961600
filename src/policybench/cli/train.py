"""The arguments of `policybench train`."""

import argparse
from pathlib import Path

from policybench.cli.arguments import (
    add_execution_options,
    add_settings_option,
    count,
    execution_from,
    index,
)


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("algorithm", help="a built-in name, or the path of a file")
    add("--task", required=True, metavar="ID", help="a Gymnasium id; module:Name-v0 works too")
    add("--seed", type=index, default=0, metavar="N", help="default: 0")
    add("--steps", type=count, default=100_000, metavar="N", help="default: 1e5")
    add("--out", type=Path, metavar="DIR", help="default: a folder in results/runs/train")
    add("--preset", metavar="NAME", help="a built-in preset, or a TOML file")
    add_settings_option(parser)
    add("--eval-every", type=count, metavar="N", help="default: a twentieth of the steps")
    add("--eval-episodes", type=count, default=10, metavar="N", help="default: 10")
    add("--eval-actions", choices=("deterministic", "sampled"), default="deterministic")
    add_execution_options(parser)


def run(args: argparse.Namespace) -> int:
    from policybench.experiments.jobs import Context
    from policybench.experiments.planning import plan
    from policybench.experiments.presets import preset_settings
    from policybench.running.foreground import train_in_foreground

    from_preset = preset_settings(args.preset, args.algorithm, args.task) if args.preset else {}
    [job] = plan(
        args.algorithm,
        args.task,
        [args.seed],
        args.steps,
        settings=from_preset | dict(args.set),
        eval_every=args.eval_every,
        eval_episodes=args.eval_episodes,
        eval_actions=args.eval_actions,
        compiled=args.compile,
        device=args.device,
        context=Context(command=args.command),
    )
    return train_in_foreground(job, args.out, execution_from(args))
