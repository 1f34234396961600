"""Refuses a task that cannot be trained on, before any training, and finds its code."""

import functools
import logging
import sys
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from policybench.errors import TrainingError, UsageError
from policybench.experiments.info_checks import check_info
from policybench.experiments.jobs import TaskCode, TaskModule
from policybench.training.inputs.journal import Journal
from policybench.training.simulators import deepmind_control
from policybench.training.simulators.definitions import TaskDefinition
from policybench.training.simulators.examination import ENDLESS_TIME_LIMIT
from policybench.training.streams import stream
from policybench.training.tasks import Task

TRIAL_STEPS = 20
# A task that is merely unpredictable could look disturbed once, but hardly this often in a row.
CONFIRMATIONS = 5
# A copy counts as blocked by another if it needs this much longer than ten whole trials alone.
BLOCKED_SECONDS = 20.0
REPEATING_WRAPPERS = {"AtariPreprocessing", "MaxAndSkipObservation", "RepeatAction"}


# The simulators behind the tasks that run in the run's own process.
_SIMULATORS = {
    "gymnasium.envs.mujoco": ["mujoco"],
    "gymnasium.envs.box2d": ["Box2D"],
    deepmind_control.__name__: ["dm_control", "mujoco"],
}


class CheckedTask(NamedTuple):
    code: TaskCode
    libraries: set[str]  # the installed packages that it imported


def allow_local_tasks(name: str, definition: TaskDefinition | None = None) -> None:
    """Let `module:Name` name a module in the working directory."""
    if (definition or TaskDefinition(name)).modules and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


def open_task(name: str, definition: TaskDefinition | None = None) -> Task:
    """The task that a user named. If it cannot be made, the error says why in one line."""
    allow_local_tasks(name, definition)
    try:
        return Task(name, definition)
    except UsageError:
        raise
    except TrainingError as error:
        raise UsageError(f"cannot make and reset {name}: {error}") from error
    except Exception as error:
        cause = f"{type(error).__name__}: {' '.join(str(error).split())}"
        raise UsageError(f"cannot make and reset {name}: {cause}") from error


@functools.cache
def check_task(name: str, definition: TaskDefinition | None = None) -> CheckedTask:
    task = scored = open_task(name, definition)
    if (variant := task.definition.for_evaluation()) != task.definition:
        try:
            scored = open_task(name, variant)
        except UsageError as error:
            raise UsageError(f"with eval_kwargs and eval_wrappers, {error}") from error
        _check_variant(task, scored)
    variants = list(dict.fromkeys([task, scored]))
    for each in variants:
        if not each.in_process:
            _check_copies(each)
    check_info(scored)
    for note in dict.fromkeys(note for each in variants for note in _notes(each)):
        logging.warning("%s %s", name, note)
    libraries = {library for each in variants for library in each.journal.libraries}
    for module, simulators in _SIMULATORS.items():
        libraries.update(simulators if task.module.startswith(module) else ())
    return CheckedTask(_code(task.definition, [each.journal for each in variants]), libraries)


def _check_variant(task: Task, scored: Task) -> None:
    """Refuse a variant for evaluation in which the trained policy could not act."""
    for part, trained, evaluated in (
        ("the size of its observations", task.observation_size, scored.observation_size),
        ("its actions", task.actions.space, scored.actions.space),
        (
            "the wrappers that normalise its observations",
            sorted(task.wrapper_roles.normalize_observations),
            sorted(scored.wrapper_roles.normalize_observations),
        ),
    ):
        if trained != evaluated:
            raise UsageError(
                f"{task.id} differs between training and evaluation in {part}: "
                f"{trained} against {evaluated}"
            )


def _notes(task: Task) -> Iterator[str]:
    """What we decided about the task, and its author may not expect."""
    # A task that was seen to end an episode gets a far higher limit, and hears if it is reached.
    if task.limit_is_imposed and task.time_limit == ENDLESS_TIME_LIMIT:
        yield (
            "has no max_episode_steps, so an episode that it does not end itself "
            f"is cut at {task.time_limit:,} steps"
        )
    for name in REPEATING_WRAPPERS.intersection(each.name for each in task.definition.wrappers):
        yield f"repeats actions in {name}, which budgets do not count; they count action_repeat"
    for argument in task.unread_arguments:
        yield f"accepts the argument {argument}, but its classes never mention it"
    for value in task.definition.info:
        if value.over == "last" and value.missing is None:
            yield f"records {value.name} at the end of each episode; `over` can sum it instead"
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
    actions = task.random_actions(stream(0, "trial: actions", index), TRIAL_STEPS)
    try:
        copy = task.new_copy(0, "trial", index, patience=patience)
    except TrainingError as error:  # an earlier copy was made without trouble, to examine it
        raise _refusal(task, str(error)) from error
    with closing(copy):
        yield copy.reset().tobytes()
        for action in actions:
            observation, reward, _, terminated, truncated = copy.step(action)
            following = copy.reset() if terminated or truncated else observation
            yield observation.tobytes(), reward, terminated, truncated, following.tobytes()


def _code(definition: TaskDefinition, journals: list[Journal]) -> TaskCode:
    modules: dict[str, TaskModule] = {}
    journal = Journal()
    for each in journals:
        journal.add(each)
    for path, module in journal.modules.items():
        # A module that was loaded from a path may have been given any name, or a taken one.
        name = module.name if module.name.endswith(_module_name(path)) else _module_name(path)
        while name in modules:
            name += "'"
        if module.of_task and not journal.wrote(path):
            modules[name] = TaskModule(name, path)
    return TaskCode(definition.entry_names, tuple(modules[name] for name in sorted(modules)))


def _module_name(path: str) -> str:
    return Path(path.removesuffix("/__init__.py")).stem
