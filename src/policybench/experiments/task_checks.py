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
from policybench.training.simulators.recipes import is_installed
from policybench.training.spaces import Choices
from policybench.training.streams import stream
from policybench.training.tasks import Task

TRIAL_STEPS = 20
# A task that is merely unpredictable could look disturbed once, but hardly this often in a row.
CONFIRMATIONS = 5
# A copy counts as blocked by another if it needs this much longer than ten whole trials alone.
BLOCKED_SECONDS = 20.0


class TaskCode(NamedTuple):
    source: list[str]  # see sources.task_sources
    imports: set[str]  # the installed packages that define it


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
def check_task(task_id: str) -> TaskCode:
    task = open_task(task_id)
    if not task.in_process:
        _check_copies(task)
    for note in _notes(task):
        logging.warning("%s %s", task_id, note)
    return _code(task)


def _notes(task: Task) -> Iterator[str]:
    """What we decided about the task, and its author may not expect."""
    if task.limit_is_imposed:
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
    code = TaskCode([], {"mujoco"} if task.module.startswith("gymnasium.envs.mujoco") else set())
    for name, path in task.module_files.items():
        if path is None or is_installed(Path(path)):
            code.imports.add(name.partition(".")[0])
            continue
        file = Path(path)
        depth = name.count(".") + 1 if file.stem == "__init__" else name.count(".")
        root = str(file.parents[depth])  # the folder from which the module was imported
        if not code.source:
            code.source.append(root)
        if code.source[0] == root:
            code.source.append(name)
    return code
