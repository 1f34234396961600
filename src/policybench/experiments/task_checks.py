"""Refuses a task that cannot be trained on, before any training, and finds its code."""

import functools
import logging
import sys
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from policybench.errors import TrainingError, UsageError
from policybench.experiments.jobs import TaskCode, TaskModule
from policybench.training.simulators.examination import ENDLESS_TIME_LIMIT
from policybench.training.spaces import Choices
from policybench.training.streams import stream
from policybench.training.tasks import Task

TRIAL_STEPS = 20
# A task that is merely unpredictable could look disturbed once, but hardly this often in a row.
CONFIRMATIONS = 5
# A copy counts as blocked by another if it needs this much longer than ten whole trials alone.
BLOCKED_SECONDS = 20.0


# The simulators behind those of Gymnasium's tasks that run in the run's own process.
_SIMULATORS = {"gymnasium.envs.mujoco": "mujoco", "gymnasium.envs.box2d": "Box2D"}


class CheckedTask(NamedTuple):
    code: TaskCode
    libraries: set[str]  # the installed packages that it imported


def allow_local_tasks(task_id: str) -> None:
    """Let `module:Name-v0` name a module in the working directory."""
    if ":" in task_id and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


def open_task(task_id: str) -> Task:
    """The task that a user named. If it cannot be made, the error says why in one line."""
    allow_local_tasks(task_id)
    try:
        return Task(task_id)
    except UsageError:
        raise
    except TrainingError as error:
        raise UsageError(f"cannot make and reset {task_id}: {error}") from error
    except Exception as error:
        cause = f"{type(error).__name__}: {' '.join(str(error).split())}"
        raise UsageError(f"cannot make and reset {task_id}: {cause}") from error


@functools.cache
def check_task(task_id: str) -> CheckedTask:
    task = open_task(task_id)
    if not task.in_process:
        _check_copies(task)
    for note in _notes(task):
        logging.warning("%s %s", task_id, note)
    simulators = {name for module, name in _SIMULATORS.items() if task.module.startswith(module)}
    return CheckedTask(_code(task), {*task.journal.libraries, *simulators})


def _notes(task: Task) -> Iterator[str]:
    """What we decided about the task, and its author may not expect."""
    # A task that was seen to end an episode gets a far higher limit, and hears if it is reached.
    if task.limit_is_imposed and task.time_limit == ENDLESS_TIME_LIMIT:
        yield (
            "has no max_episode_steps, so an episode that it does not end itself "
            f"is cut at {task.time_limit:,} steps"
        )
    if task.scored_beneath:
        yield f"is scored in the reward beneath its {task.scored_beneath} wrapper"
    if names := ", ".join(sorted(task.wrapper_roles.normalize_observations)):
        yield f"is evaluated with the statistics that {names} gathered in training"


def _check_copies(task: Task) -> None:
    """Refuse a task whose copies, even in separate processes, exclude or disturb each other."""
    try:
        started = time.monotonic()
        alone = _play_alone(task, 0)
        patience = BLOCKED_SECONDS + 10 * (time.monotonic() - started)
        for _ in range(CONFIRMATIONS):
            if _play_in_company(task, patience) == alone:
                return
            if _play_alone(task, 0) != alone:
                logging.warning(
                    "%s does not repeat from a seed, so neither will its runs, and an "
                    "interrupted run will start again",
                    task.id,
                )
                return
    except TrainingError:
        return  # it fails even alone; so will the run, with a traceback in its log
    raise _refusal(task, "what one copy returns changes when another is stepped")


def _refusal(task: Task, cause: str) -> UsageError:
    return UsageError(
        f"{task.id} cannot have a second copy, even in a separate process: {cause}. Training "
        "and evaluation need a copy each, so give every copy its own port, files or server"
    )


def _play_alone(task: Task, index: int) -> list[Any]:
    with closing(_play(task, index)) as moves:
        return list(moves)


def _play_in_company(task: Task, patience: float) -> list[Any]:
    """What the first copy returns if a second one starts half way, and then they take turns."""
    try:
        with (
            closing(_play(task, 0, patience)) as first,
            closing(_play(task, 1, patience)) as second,
        ):
            seen = []
            for number, move in enumerate(first):
                seen.append(move)
                if number >= TRIAL_STEPS // 2:
                    next(second)
            return seen
    except (TrainingError, TimeoutError) as error:
        _play_alone(task, 1)  # raises if the second copy is simply faulty
        raise _refusal(task, str(error)) from error


def _play(task: Task, index: int, patience: float | None = None) -> Generator[Any, None, None]:
    """Yields what a new copy returns for a few random actions, in a form that can be compared."""
    source = stream(0, "trial: actions", index)
    scores = source.uniform(-1, 1, (TRIAL_STEPS, task.actions.size)).astype(np.float32)
    chosen = task.actions.best(scores) if isinstance(task.actions, Choices) else scores
    try:
        copy = task.new_copy(0, "trial", index, patience=patience)
    except TrainingError as error:  # an earlier copy was made without trouble, to examine it
        raise _refusal(task, str(error)) from error
    with closing(copy):
        yield copy.reset().tobytes()
        for action in task.actions.to_task(chosen):
            observation, reward, _, terminated, truncated = copy.step(action)
            following = copy.reset() if terminated or truncated else observation
            yield observation.tobytes(), reward, terminated, truncated, following.tobytes()


def _code(task: Task) -> TaskCode:
    modules: dict[str, TaskModule] = {}
    for path, module in task.journal.modules.items():
        # A module that was loaded from a path may have been given any name, or a taken one.
        name = module.name if module.name.endswith(_module_name(path)) else _module_name(path)
        while name in modules:
            name += "'"
        if module.of_task and not task.journal.wrote(path):
            modules[name] = TaskModule(name, path)
    return TaskCode(task.id, tuple(modules[name] for name in sorted(modules)))


def _module_name(path: str) -> str:
    return Path(path.removesuffix("/__init__.py")).stem
