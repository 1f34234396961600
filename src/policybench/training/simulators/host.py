"""The entry point of a task's process, which holds one copy of the task and answers the run.

Every line of a user's task runs beneath `main`. The run's own process never imports the task.
"""

import logging
import os
import pickle
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from gymnasium.envs.registration import EnvSpec

from policybench.errors import TrainingError, UsageError
from policybench.training.inputs.watching import watching
from policybench.training.simulators import recipes, seeding
from policybench.training.simulators.building import build_task
from policybench.training.simulators.recipes import Recipe
from policybench.training.simulators.simulator import CopySettings, Simulator
from policybench.training.simulators.wrappers import Env


def main(run: Connection) -> None:
    """Answer the run's requests, each of which names a method of `Host`, until it hangs up."""
    sys.argv = ["task"]  # a task that parses the command line finds no arguments
    host = Host()
    with suppress(EOFError, ConnectionError), watching(host.read_source) as watch:
        while True:
            method, arguments = pickle.loads(run.recv_bytes())
            result, failure = None, None
            try:
                result = getattr(host, method)(*arguments)
            except BaseException as error:  # a task may also call `sys.exit`
                failure = _failure_from(error)
            run.send_bytes(pickle.dumps((result, failure, time.process_time(), watch.take_news())))
    host.close()


class Host:
    recipe: Recipe
    spec: EnvSpec
    env: Env | None = None
    simulator: Simulator
    variables_at_start: dict[str, str]

    def start(self, recipe: Recipe, settings: CopySettings) -> None:
        """Import the task and make the copy."""
        self.recipe, self.variables_at_start = recipe, dict(os.environ)
        recipes.pin_sources(recipe.pinned)
        recipes.after_import({"torch": seeding.seed_torch, "mujoco": quieten_mujoco})
        seeding.seed_unseeded_generators()

        # What a module draws on import, such as a map, defines the task. All copies must agree.
        seeding.seed_process(0, "import")
        self.spec = recipes.import_task(recipe)
        module_generators = seeding.live_generators()

        seeding.seed_process(settings.global_seed, "construction")
        self.env = build_task(self.spec, recipe.definition, **settings.make_with)
        # Once more, or a constructor that sets a fixed seed would make all copies play alike.
        seeding.seed_process(settings.global_seed, "episodes")
        seeding.set_apart(module_generators, settings.global_seed)
        self.simulator = Simulator(self.env, settings)

    def read_source(self, path: Path) -> bytes:
        """The text that importing this file runs."""
        pinned = self.recipe.pinned.get(str(path))
        return pinned.text if pinned else path.read_bytes()

    def step(self, action: bytes) -> tuple[Any, ...]:
        """`Simulator.step` with the arrays as bytes, which pickle several times as fast."""
        space = self.simulator.action_space
        array = np.frombuffer(action, space.dtype).reshape(space.shape or ()).copy()
        observation, *rest = self.simulator.step(array)
        return observation.tobytes(), *rest

    def on_simulator(self, method: Callable[[Simulator], Any]) -> Any:
        return method(self.simulator)

    def apply(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(self, *arguments)

    def close(self) -> None:
        env, self.env = self.env, None
        if env is not None:
            env.close()


class Failure(NamedTuple):
    """An exception as text. The exception itself could not be loaded without the task's code."""

    is_usage_error: bool
    message: str
    traceback: str


def _failure_from(error: BaseException) -> Failure:
    message = " ".join(str(error).split())
    if isinstance(error, SystemExit):
        message = f"the task called sys.exit({error.code!r})"
    elif not isinstance(error, UsageError | TrainingError):
        place = traceback.extract_tb(error.__traceback__)[-1]
        message = message or f"at line {place.lineno} of {Path(place.filename).name}"
        message = f"{type(error).__name__}: {message}"
    text = "".join(traceback.format_exception(error))
    return Failure(isinstance(error, UsageError), message, text)


def quieten_mujoco(mujoco: ModuleType) -> None:
    """MuJoCo's own handler of warnings writes a log file into the working directory."""
    mujoco.set_mju_user_warning(logging.getLogger("mujoco").info)
