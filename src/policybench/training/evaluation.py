"""The one way in which every policy is scored."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

import gymnasium
import numpy as np

from policybench.training.environments import Environment, Environments
from policybench.training.spaces import Array
from policybench.training.streams import isolated_globals, stream
from policybench.training.tasks import Task

Act = Callable[[Array, np.random.Generator | None], Array]


@contextmanager
def separate_environment(
    task: Task, seed: int, purpose: str, **make_with: Any
) -> Iterator[Environment]:
    """A fresh environment that shares nothing with training, not even the global streams."""
    with (
        isolated_globals(stream(seed, f"{purpose}: globals")),
        closing(Environments(task, seed, purpose)) as group,
    ):
        yield group.add(**make_with)


def evaluate(
    act: Act,
    task: Task,
    seed: int,
    step: int,
    episodes: int,
    sampled: bool,
    on_frame: Callable[[gymnasium.Env[Any, Any]], None] | None = None,
) -> list[float]:
    """The returns of whole episodes. They depend on the seed and step, not on other evaluations."""
    purpose = f"evaluation at {step}"
    source = stream(seed, f"{purpose}: actions") if sampled else None
    returns = []
    rendering = {"render_mode": "rgb_array"} if on_frame else {}
    with separate_environment(task, seed, purpose, **rendering) as env:
        for _ in range(episodes):
            total, ended = 0.0, False
            while not ended:
                if on_frame:
                    on_frame(env.env)
                _, reward, terminated, truncated = env.step(act(env.observation, source))
                total, ended = total + reward, terminated or truncated
            returns.append(total)
    return returns
