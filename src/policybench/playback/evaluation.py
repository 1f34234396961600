"""`policybench evaluate`: scores the policy of a complete run again."""

import functools
import logging
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

from policybench.errors import TrainingError, UsageError
from policybench.playback import video
from policybench.storage.records import RunRecord, read_record
from policybench.storage.run_folders import is_complete

if TYPE_CHECKING:
    from policybench.storage.policy_files import SavedPolicy
    from policybench.training.tasks import Task


@dataclass(frozen=True)
class PlaybackOptions:
    """Each option that is None takes the value that the run was evaluated with."""

    task: str | None = None
    episodes: int | None = None
    seed: int | None = None
    actions: str | None = None  # "deterministic" or "sampled"
    video: Path | None = None


def evaluate_run(folder: Path, options: PlaybackOptions) -> None:
    record = read_record(folder)
    if record is None or not is_complete(folder):
        raise UsageError(f"{folder} is not the folder of a complete run (one with a policy.pt)")
    if options.task is None and ":" in record.task:
        raise UsageError(
            f"the run's task imports a module; if you trust it, pass --task {record.task}"
        )
    if options.video:
        video.prepare(options.video)
    _play(folder, record, options)


def _play(folder: Path, record: RunRecord, options: PlaybackOptions) -> None:
    # These import MuJoCo, which must wait until `video.prepare` has chosen its renderer.
    from policybench.experiments.task_checks import open_task
    from policybench.storage.policy_files import load_policy
    from policybench.training.evaluation import play_episodes

    policy = load_policy(folder)
    task = open_task(options.task or record.task)
    _check_fit(policy, task)
    if task.id == record.task and task.limit_is_imposed and record.time_limit:
        task.time_limit = record.time_limit  # an earlier release may have chosen another
    play = functools.partial(
        play_episodes,
        policy.actor.task_action,
        task,
        seed=record.seed if options.seed is None else options.seed,
        step=record.steps,
        sampled=(options.actions or record.eval_actions) == "sampled",
        statistics=policy.wrapper_statistics,
    )
    try:
        returns, cut_episodes = play(episodes=options.episodes or record.eval_episodes)
    except TrainingError as error:
        for task_traceback in getattr(error, "__notes__", ()):  # this command keeps no log
            print(task_traceback, file=sys.stderr)
        raise UsageError(f"{task.id}: {error}") from None
    print(f"return {fmean(returns)!r}")
    print(f"the mean of {len(returns)} episodes, from {min(returns):.1f} to {max(returns):.1f}")
    if cut_episodes:
        print(
            f"{cut_episodes} of them were cut at {task.time_limit:,} steps, "
            "because the task has no max_episode_steps"
        )
    if options.video:
        frames = video.record(
            lambda on_frame: play(episodes=1, on_frame=on_frame), task.id, options.video
        )
        print(f"{frames} frames in {options.video}")


def _check_fit(policy: "SavedPolicy", task: "Task") -> None:
    """Refuse a task whose observations or actions are not those that the policy knows."""
    observation_size = policy.actor.policy.normalizer.mean.size
    if task.observation_size != observation_size or task.actions.space != policy.action_space:
        raise UsageError(f"the spaces of {task.id} are not those that the policy was trained on")
    normalizing = task.wrapper_roles.normalize_observations
    if missing := ", ".join(sorted(policy.wrapper_statistics.keys() - normalizing)):
        raise UsageError(f"the policy was trained behind {missing}, which {task.id} lacks")
    if fresh := ", ".join(sorted(normalizing - policy.wrapper_statistics.keys())):
        logging.warning("the policy holds no statistics for %s, which starts without any", fresh)
