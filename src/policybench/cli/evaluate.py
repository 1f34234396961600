"""policybench evaluate"""

import argparse
from pathlib import Path
from statistics import fmean

from policybench.cli.arguments import count, index
from policybench.errors import TrainingError, UsageError


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="RUN", help="the folder of a complete run")
    add("--episodes", type=count, metavar="N", help="default: as in the run")
    add("--seed", type=index, metavar="N", help="default: the run's, which repeats its last score")
    add("--actions", choices=("deterministic", "sampled"), help="default: as in the run")
    add("--task", metavar="ID", help="default: the run's")
    add("--video", type=Path, metavar="FILE", help="record the first episode, as .mp4 or .gif")


def run(args: argparse.Namespace) -> int:
    from policybench.running import store, video

    record = store.read_record(args.folder)
    if not store.is_complete(args.folder):
        raise UsageError(
            f"{args.folder} is not the folder of a complete run (one with a policy.pt)"
        )
    if args.task is None and ":" in record["task"]:
        raise UsageError(
            f"the run's task imports a module; if you trust it, pass --task {record['task']}"
        )
    if args.video:
        video.prepare(args.video)

    from policybench.running.policy_files import load_policy
    from policybench.running.task_checks import check_task
    from policybench.training.evaluation import evaluate
    from policybench.training.tasks import Task

    policy = load_policy(args.folder)
    check_task(args.task or record["task"])
    task = Task(args.task or record["task"])
    spaces = (policy.actor.policy.normalizer.mean.size, policy.action_space)
    if (task.observation_size, task.actions.space) != spaces:
        raise UsageError(f"the spaces of {task.id} are not those that the policy was trained on")
    sampled = (args.actions or record["eval_actions"]) == "sampled"
    seed = record["seed"] if args.seed is None else args.seed
    episode = (policy.actor.task_action, task, seed, record["steps"])
    try:
        returns = evaluate(*episode, args.episodes or record["eval_episodes"], sampled)
    except TrainingError as error:
        raise UsageError(f"{task.id}: {error}") from None
    print(f"return {fmean(returns)!r}")
    print(f"the mean of {len(returns)} episodes, from {min(returns):.1f} to {max(returns):.1f}")
    if args.video:
        print(f"{video.record(*episode, sampled, args.video)} frames in {args.video}")
    return 0
