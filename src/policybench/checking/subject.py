"""The algorithm under test, set up to learn a probe in a second or so."""

import dataclasses
import io
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import torch
from torch import nn

from policybench.checking import probes
from policybench.experiments.loading import make_config
from policybench.training.networks import Critic, QFunction
from policybench.training.run import Keeper, Run, Setup

# Applied where the algorithm has an option of that name.
PROBE_SETTINGS = {
    "gamma": probes.GAMMA,
    "hidden_sizes": [32],
    "learning_rate": 5e-3,
    "critic_learning_rate": 1e-2,
    "rollout_steps": 64,
    "envs": 2,
    "batch_size": 64,
    "warmup_steps": 100,
    "collect_steps": 4,
    "tau": 0.1,
    "exploration_noise": 0.5,
    # Known values are those of the plain return, in the reward's own units.
    "temperature": 1e-3,
    "learn_temperature": False,
    "normalize_rewards": False,
    "reward_scale": 1,
}


class Subject:
    def __init__(self, module: ModuleType, settings: Mapping[str, Any], compiled: bool) -> None:
        self.module, self.compiled, self._settings = module, compiled, settings
        self.options = {field.name for field in dataclasses.fields(module.Config)}

    def config(self, known_values: bool = True) -> Any:
        chosen = {name: value for name, value in PROBE_SETTINGS.items() if name in self.options}
        if not known_values:  # leave the algorithm all the state that it normally has
            for name in ("temperature", "learn_temperature", "normalize_rewards"):
                chosen.pop(name, None)
        return make_config(self.module, chosen | dict(self._settings), "the algorithm")

    def train(
        self,
        task: str,
        steps: int,
        keeper: Keeper | None = None,
        known_values: bool = True,
        **setup: Any,
    ) -> Run:
        usual: dict[str, Any] = {
            "seed": 0,
            "eval_every": steps,
            "eval_episodes": 1,
            "compiled": self.compiled,
        }
        run = Run(Setup(task, steps=steps, **usual | setup), keeper)
        run.execute(self.module.train, self.config(known_values))
        return run


def lean_in(run: Run, state: int) -> float:
    """Where the deterministic action lies, from 0 to 1."""
    assert run.actor is not None
    return probes.lean(run.actor.task_action(probes.observe(state), None))


def values_in(run: Run, state: int) -> list[float]:
    """What each of the algorithm's critics makes of a state, under its deterministic action."""
    assert run.actor is not None
    policy, raw = run.actor.policy, probes.observe(state)[None]
    observation = run.tensor(policy.normalizer.normalize(raw))
    action = run.tensor(run.actor(raw, 0 * policy.noise(run.acting, 1)))
    modules = [part for h in run.registered if isinstance(h, nn.Module) for part in h.modules()]
    return [
        float(critic.predict(observation, *([action] if isinstance(critic, QFunction) else [])))
        for critic in dict.fromkeys(modules)
        if isinstance(critic, Critic)
    ]


def outcome(run: Run) -> tuple[Any, ...]:
    """Equal for two runs only if they trained alike, bit for bit."""
    assert run.actor is not None
    weights = [weight.tolist() for weight in run.actor.policy.parameters()]
    return weights, run.environments.episodes, run.metrics.rows


class Snapshot(Keeper):
    """Saves a run half way, as a checkpoint would; given to another run, it resumes that."""

    def __init__(self) -> None:
        self._saved = b""

    def before_first_iteration(self, run: Run) -> None:
        if self._saved:
            run.load_state_dict(torch.load(io.BytesIO(self._saved), weights_only=True))

    def between_iterations(self, run: Run) -> None:
        if not self._saved and run.steps / 2 <= run.step < run.steps:
            torch.save(run.state_dict(), buffer := io.BytesIO())
            self._saved = buffer.getvalue()

    @property
    def taken(self) -> bool:
        return bool(self._saved)
