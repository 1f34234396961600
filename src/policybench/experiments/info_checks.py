"""Refuses a key of `info` that a task never reports, before any training."""

import difflib
from contextlib import closing

from policybench.errors import TrainingError, UsageError, unknown
from policybench.training.simulators.definitions import InfoValue
from policybench.training.streams import stream
from policybench.training.tasks import Task

EPISODES = 5
ENOUGH_STEPS = 5000  # no further episode is begun after this many
# A key that may be rare still counts as misspelt if it is at least this like a reported one.
LIKENESS = 0.85


def check_info(task: Task) -> None:
    values = task.definition.info
    try:
        seen = _keys_seen(task, {value.key for value in values}) if values else {}
    except TrainingError:
        return  # the run will fail in the same way, with a traceback in its log
    except UsageError as error:
        raise UsageError(f"{task.id}: {error}") from error
    numeric = [key for key, is_number in seen.items() if is_number]
    for value in values:
        if seen.get(value.key) is False:
            raise UsageError(f"{task.id}: info[{value.key!r}] is not a single number")
        if value.key not in seen and _is_misspelt(value, numeric):
            mistake = unknown("key of info", value.key, numeric)
            raise UsageError(
                f"{task.id}: {mistake}. If a random policy never sees it, say what an episode "
                f'without it counts as: {{ key = "{value.key}", missing = 0 }}'
            )


def _is_misspelt(value: InfoValue, seen: list[str]) -> bool:
    return not value.is_rare or bool(difflib.get_close_matches(value.key, seen, cutoff=LIKENESS))


def _keys_seen(task: Task, wanted: set[str]) -> dict[str, bool]:
    """The keys that random actions bring about, and for each whether it holds a number."""
    source, steps = stream(0, "info trial: actions"), 0
    with closing(task.new_copy(0, "info trial", 0, measure_info=True)) as copy:
        for _ in range(EPISODES):
            copy.reset()
            for _ in range(task.time_limit):
                *_, terminated, truncated = copy.step(task.random_actions(source, 1)[0])
                steps += 1
                if terminated or truncated:
                    break
            if steps >= ENOUGH_STEPS or wanted <= copy.info_keys().keys():
                break
        return copy.info_keys()
