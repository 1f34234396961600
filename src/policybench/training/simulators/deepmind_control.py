"""The DeepMind Control Suite (Tassa et al., 2018) as Gymnasium tasks, under short names."""

import inspect
import os
import warnings
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from policybench.errors import UsageError, unknown
from policybench.training.spaces import Array

EPISODE_STEPS = 1000
# Left out are the lqr domain, in which each copy draws a model of its own, and quadruped-escape,
# which needs OpenGL to reset.
_TASKS_BY_DOMAIN = {
    "acrobot": "swingup swingup_sparse",
    "ball_in_cup": "catch",
    "cartpole": "balance balance_sparse swingup swingup_sparse two_poles three_poles",
    "cheetah": "run",
    "dog": "stand walk trot run fetch",
    "finger": "spin turn_easy turn_hard",
    "fish": "upright swim",
    "hopper": "stand hop",
    "humanoid": "stand walk run run_pure_state",
    "humanoid_CMU": "stand walk run",
    "manipulator": "bring_ball bring_peg insert_ball insert_peg",
    "pendulum": "swingup",
    "point_mass": "easy hard",
    "quadruped": "walk run fetch",
    "reacher": "easy hard",
    "stacker": "stack_2 stack_4",
    "swimmer": "swimmer6 swimmer15",
    "walker": "stand walk run",
}


def _spec(domain: str, task: str) -> EnvSpec:
    return EnvSpec(
        f"{domain}-{task}".replace("_", "-").lower(),
        entry_point=f"{__name__}:DeepMindControl",
        max_episode_steps=EPISODE_STEPS,
        kwargs={"domain": domain, "task": task},
    )


# These stay out of Gymnasium's registry, where they would clash with a user's `cheetah-run-v0`.
SPECS = {
    spec.id: spec
    for domain, tasks in _TASKS_BY_DOMAIN.items()
    for spec in (_spec(domain, task) for task in tasks.split())
}


class DeepMindControl(gymnasium.Env[Array, Array]):
    """The observation is the task's parts joined in their own order, as in the papers' code.

    Each episode is drawn from `np_random` alone, so a checkpoint need only replay the current one.
    """

    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["rgb_array"]}  # type: ignore[misc]

    def __init__(
        self,
        domain: str,
        task: str,
        task_kwargs: dict[str, Any] | None = None,
        environment_kwargs: dict[str, Any] | None = None,
        render_mode: str | None = None,
    ) -> None:
        suite = _import_suite()
        if "time_limit" in (task_kwargs or {}):
            raise UsageError("give the time limit in steps, as kwargs = { max_episode_steps = N }")
        for kind, given, taker in (
            ("task_kwargs", task_kwargs, vars(suite)[domain].SUITE[task]),
            ("environment_kwargs", environment_kwargs, suite.control.Environment),
        ):
            valid = inspect.signature(taker).parameters
            for name in (given or {}).keys() - valid.keys():
                raise unknown(f"key of {kind}", name, valid)
        # Gymnasium's time limit ends the episodes, so that `max_episode_steps` can change it.
        task_kwargs = {"time_limit": float("inf"), **(task_kwargs or {})}
        environment_kwargs = {**(environment_kwargs or {}), "flat_observation": True}
        self._env = suite.load(domain, task, task_kwargs, environment_kwargs)
        self.render_mode = render_mode
        self._camera = 2 if domain == "quadruped" else 0  # the others there do not follow the body
        vars(self)["metadata"] = self.metadata | {"render_fps": 1 / self._env.control_timestep()}
        actions, observations = self._env.action_spec(), self._env.observation_spec()
        low, high = (np.broadcast_to(x, actions.shape) for x in (actions.minimum, actions.maximum))
        self.action_space = spaces.Box(low, high, dtype=np.float64)
        shape = observations["observations"].shape
        self.observation_space = spaces.Box(-np.inf, np.inf, shape, np.float64)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._env.task.random.seed(self.np_random.integers(2**32))
        return self._env.reset().observation["observations"], {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        result = self._env.step(action)
        terminated = result.last() and result.discount == 0
        truncated = result.last() and not terminated
        return result.observation["observations"], float(result.reward), terminated, truncated, {}

    def render(self) -> Any:
        return self._env.physics.render(480, 640, self._camera)

    def close(self) -> None:
        self._env.close()


def _import_suite() -> Any:
    import mujoco

    warning_handler, variables = mujoco.get_mju_user_warning(), dict(os.environ)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="glfw")  # it looks for a display on import
        from dm_control import suite
    # The import replaces MuJoCo's handler of warnings, and sets variables that would reach the
    # tasks of other runs.
    mujoco.set_mju_user_warning(warning_handler)
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    return suite
