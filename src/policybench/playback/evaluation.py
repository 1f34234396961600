"""`policybench evaluate`: scores the policy of a complete run again."""

from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from policybench.errors import TrainingError, UsageError
from policybench.playback import video
from policybench.storage.records import RunRecord, read_record
from policybench.storage.run_folders import is_complete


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
    from policybench.experiments.task_checks import check_task
    from policybench.storage.policy_files import load_policy
    from policybench.training.evaluation import evaluate
    from policybench.training.tasks import Task

    policy = load_policy(folder)
    task_id = options.task or record.task
    check_task(task_id)
    task = Task(task_id)
    observation_size = policy.actor.policy.normalizer.mean.size
    if task.observation_size != observation_size or task.actions.space != policy.action_space:
        raise UsageError(f"the spaces of {task.id} are not those that the policy was trained on")
    act = policy.actor.task_action
    seed = record.seed if options.seed is None else options.seed
    episodes = options.episodes or record.eval_episodes
    sampled = (options.actions or record.eval_actions) == "sampled"
    try:
        returns = evaluate(act, task, seed, record.steps, episodes, sampled)
    except TrainingError as error:
        raise UsageError(f"{task.id}: {error}") from None
    print(f"return {fmean(returns)!r}")
    print(f"the mean of {len(returns)} episodes, from {min(returns):.1f} to {max(returns):.1f}")
    if options.video:
        frames = video.record(act, task, seed, record.steps, sampled, options.video)
        print(f"{frames} frames in {options.video}")
