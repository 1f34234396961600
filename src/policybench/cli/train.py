"""policybench train"""

import argparse
from pathlib import Path

from policybench.cli.arguments import add_execution_options, add_settings_option, count, index
from policybench.errors import UsageError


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
    from policybench.running import store
    from policybench.running.execution import execute
    from policybench.running.jobs import Execution
    from policybench.running.planning import plan
    from policybench.running.presets import load_preset, settings_for
    from policybench.running.progress import Display, say_failed, say_stopped
    from policybench.running.signals import stop_requests

    layers = [load_preset(args.preset).settings] if args.preset else []
    name = Path(args.algorithm).stem
    if layers and name not in layers[0]:
        raise UsageError(f"the preset {args.preset} has no settings for {name}")
    [job] = plan(
        args.algorithm,
        args.task,
        [args.seed],
        args.steps,
        settings=settings_for(layers, [name], args.task) | dict(args.set),
        eval_every=args.eval_every,
        eval_episodes=args.eval_episodes,
        eval_actions=args.eval_actions,
        compiled=args.compile,
        device=args.device,
        context={"command": args.command},
    )
    folder = args.out or job.folder(Path("results/runs/train"))
    if args.out is None:
        store.mark_current(folder.parent)
    elif folder.is_file():
        raise UsageError(f"{folder} is a file; --out names a folder")
    elif not store.read_record(folder):
        for name in (store.RECORD, store.CHECKPOINT, *store.OUTPUTS):
            if (folder / name).exists():
                raise UsageError(f"{folder} already holds a {name}; choose another folder")

    # In this process, so that a debugger can stop in the algorithm.
    display = Display([job], workers=1)
    with stop_requests() as stop, display.bar:
        execution = Execution(args.checkpoint_every, args.wandb)
        outcome = execute(job, folder, execution, stop, lambda step: display.show(job, step))
        display.show(job, outcome)
    if outcome.status == "busy":
        raise UsageError(f"another process is training in {folder}")
    if outcome.status == "interrupted":
        say_stopped()
        return 130
    if outcome.status == "failed":
        say_failed(job, outcome, folder)
        return 1
    step, score = (folder / "evaluations.csv").read_text().splitlines()[-1].split(",")[:2]
    print(f"return {float(score):.1f} at step {step}; the run is in {folder}")
    return 0
