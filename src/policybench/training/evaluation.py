"""Scores a policy. Every algorithm, and `policybench evaluate`, goes through this module."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from policybench.training.environments import Environment, Environments
from policybench.training.simulators.wrappers import Statistics
from policybench.training.spaces import Array
from policybench.training.streams import isolated_globals, stream
from policybench.training.tasks import Task

Act = Callable[[Array, np.random.Generator | None], Array]
# The column of evaluations.csv that counts the episodes which our own time limit ended.
CUT_EPISODES = "cut_episodes"


class EvaluationResult(NamedTuple):
    returns: list[float]  # in the task's own reward, beneath any normalising wrapper
    cut_episodes: int

    def columns(self) -> dict[str, float]:
        """This evaluation's part of a row of evaluations.csv."""
        cuts = {CUT_EPISODES: self.cut_episodes} if self.cut_episodes else {}
        return {"return": fmean(self.returns), **cuts}


@contextmanager
def separate_environments(task: Task, seed: int, purpose: str) -> Iterator[Environments]:
    """A group that shares nothing with training. The global streams are put back afterwards."""
    with (
        isolated_globals(stream(seed, f"{purpose}: globals")),
        closing(Environments(task, seed, purpose)) as group,
    ):
        yield group


def play_episodes(
    act: Act,
    task: Task,
    seed: int,
    step: int,
    episodes: int,
    sampled: bool,
    statistics: Statistics | None,
    on_frame: Callable[[Environment], None] | None = None,
) -> EvaluationResult:
    """Play whole episodes on a new copy of the task, whose wrappers keep the given statistics.

    The episodes depend on the seed and the step, and not on any other evaluation.
    """
    purpose = f"evaluation at {step}"
    source = stream(seed, f"{purpose}: actions") if sampled else None
    rendering: dict[str, Any] = {"render_mode": "rgb_array"} if on_frame else {}
    with separate_environments(task, seed, purpose) as group:
        env = group.add(statistics, **rendering)
        for _ in range(episodes):
            terminated = truncated = False
            while not (terminated or truncated):
                if on_frame:
                    on_frame(env)
                _, _, terminated, truncated = env.step(act(env.observation, source))
    returns = [episode.episode_return for episode in group.finished_episodes()]
    return EvaluationResult(returns, group.cut_episodes)


def note_on_cuts(training: Environments, evaluations: list[dict[str, float]]) -> str | None:
    """What to tell the user if our own time limit ended any of a run's episodes."""
    in_evaluation = sum(row.get(CUT_EPISODES, 0) for row in evaluations)
    if not (training.cut_episodes or in_evaluation):
        return None
    return (
        f"{training.cut_episodes} training and {in_evaluation} evaluation episodes were cut at "
        f"{training.task.time_limit:,} steps; register the task with max_episode_steps to choose "
        "the limit yourself"
    )
