"""Refuses a task that cannot be trained on, before any training, and finds its code."""

import functools
import logging
import sys
import sysconfig
from pathlib import Path
from typing import NamedTuple

import gymnasium
import numpy as np

from policybench.errors import UsageError, unknown
from policybench.training.environments import Environments
from policybench.training.streams import isolated_globals, stream
from policybench.training.tasks import DEFAULT_TIME_LIMIT, Task, make


class TaskCode(NamedTuple):
    source: list[str]  # see sources.task_sources
    imports: set[str]  # the installed packages that define it


def allow_local_tasks(task_id: str) -> None:
    """Let `module:Name-v0` name a module in the working directory."""
    if ":" in task_id and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


@functools.cache
def check_task(task_id: str) -> TaskCode:
    allow_local_tasks(task_id)
    try:
        task = Task(task_id)
        _check_interface(task_id)
    except UsageError as error:
        raise UsageError(f"{task_id}: {error}") from None
    except (gymnasium.error.UnregisteredEnv, gymnasium.error.DeprecatedEnv):
        raise unknown("task", task_id.rpartition(":")[2], gymnasium.registry) from None
    except Exception as error:
        cause = f"{type(error).__name__}: {' '.join(str(error).split())}"
        raise UsageError(f"cannot make and reset {task_id}: {cause}") from error
    if not task.forgets_on_reset and not _repeats(task):
        logging.warning("%s draws from an unseeded stream, so its runs will not repeat", task_id)
    return _code(task)


def _check_interface(task_id: str) -> None:
    with make(task_id) as env:
        if env.spec and env.spec.max_episode_steps is None:
            note = "%s has no max_episode_steps, so its episodes are cut at %d steps"
            logging.warning(note, task_id, DEFAULT_TIME_LIMIT)
        started = env.reset(seed=0)
        if not (isinstance(started, tuple) and len(started) == 2 and isinstance(started[1], dict)):
            raise UsageError("reset must return (observation, info)")
        try:
            stepped = env.unwrapped.step(env.action_space.sample())
        except Exception:
            return  # the run will fail in the same way, with a traceback in its log
        if len(stepped) != 5:
            raise UsageError("step must return (observation, reward, terminated, truncated, info)")


def _repeats(task: Task) -> bool:
    def first_observation() -> np.ndarray:
        group = Environments(task, 0, "probe")
        with isolated_globals(stream(0, "probe")):
            observation = group.add().observation
        group.close()
        return observation

    try:
        return np.array_equal(first_observation(), first_observation())
    except Exception:
        return True  # the run will fail in the same way, and name the cause


def _code(task: Task) -> TaskCode:
    if task.module.startswith("gymnasium.envs.mujoco"):
        code = TaskCode([], {"mujoco"})
    else:
        code = TaskCode([], set())
    for name in dict.fromkeys(filter(None, (task.id.rpartition(":")[0], task.module))):
        file = Path(getattr(sys.modules[name], "__file__", None) or sysconfig.get_path("purelib"))
        if {"site-packages", "dist-packages"}.intersection(file.parts):
            code.imports.add(name.partition(".")[0])
        else:
            root = str(file.parents[name.count(".") + (file.stem == "__init__")])
            if not code.source:
                code.source.append(root)
            if code.source[0] == root:
                code.source.append(name)
    return code
