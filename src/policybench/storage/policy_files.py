"""policy.pt: a policy as plain data, which loads without its algorithm and runs no code."""

import io
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from torch import nn

from policybench.errors import UsageError
from policybench.files import replacing
from policybench.training import policies
from policybench.training.acting import Actor
from policybench.training.numpy_network import is_altered
from policybench.training.simulators.plain_data import build, describe
from policybench.training.simulators.wrappers import Statistics, freeze_statistics
from policybench.training.spaces import Choices, action_codec, flatten, observation_size
from policybench.training.tasks import Task

# Format 2 adds `wrapper_statistics`. A policy without any is still written in format 1.
FORMAT = 2
NAME = "policy.pt"
_HEADS: dict[str, Any] = {
    "categorical": policies.CategoricalPolicy,
    "gaussian": policies.GaussianPolicy,
    "squashed_gaussian": policies.SquashedGaussianPolicy,
    "deterministic": policies.DeterministicPolicy,
}
_HEAD_OPTIONS = ("bound", "exploration_noise")
_LAYER_NAMES = "Linear LayerNorm Dropout Identity Tanh ReLU LeakyReLU ELU GELU SiLU Mish Sigmoid"
_LAYERS: dict[str, Any] = {name: getattr(nn, name) for name in _LAYER_NAMES.split()}


def save_policy(
    folder: Path, policy: policies.Policy, task: Task, statistics: Statistics | None = None
) -> None:
    """Write policy.pt. `statistics` are those of the task's normalising wrappers, if it has any."""
    head = next((name for name, kind in _HEADS.items() if type(policy) is kind), None)
    if is_altered(policy):
        head = None
    saved: dict[str, Any] = {
        "format": 1,
        "task": task.id,
        "observation_space": describe(task.observation_space),
        "action_space": describe(task.actions.space),
        "head": head,
        "head_options": {n: getattr(policy, n) for n in _HEAD_OPTIONS if hasattr(policy, n)},
        "layers": _describe_layers(policy.network),
        # The weights are views of an optimiser's vector. Without a copy, all of that is saved.
        "state": {
            name: value.detach().cpu().clone() if isinstance(value, torch.Tensor) else value
            for name, value in policy.state_dict().items()
        },
    }
    saved["state"]["normalizer._extra_state"] = policy.normalizer.as_stored()
    if names := sorted(task.wrapper_roles.normalize_observations):
        assert statistics, "without its wrappers' statistics, the policy would be of no use"
        saved |= {"format": 2, "wrapper_statistics": {name: statistics[name] for name in names}}
    buffer = io.BytesIO()
    torch.save(saved, buffer)
    with replacing(folder / NAME) as file:
        file.write(buffer.getvalue())


class SavedPolicy:
    """Maps an environment's observation to its action."""

    def __init__(
        self, actor: Actor, observation_space: spaces.Space[Any], wrapper_statistics: Statistics
    ) -> None:
        self.actor, self.observation_space = actor, observation_space
        self.action_space = actor.policy.actions.space
        self.wrapper_statistics = wrapper_statistics
        self._prepared = not wrapper_statistics

    def prepare(self, env: gymnasium.Env[Any, Any]) -> gymnasium.Env[Any, Any]:
        """Give the wrappers that normalise observations the statistics from training, frozen.

        This changes `env` and returns it. For a task without such a wrapper, it does nothing.
        """
        if self.wrapper_statistics:
            freeze_statistics(env, self.wrapper_statistics)
        self._prepared = True
        return env

    def __call__(self, observation: Any, rng: np.random.Generator | None = None) -> Any:
        """The deterministic action, or with `rng`, a sampled one."""
        if not self._prepared:
            raise UsageError(
                f"this policy needs the statistics that {', '.join(self.wrapper_statistics)} "
                "gathered in training; call policy.prepare(env) before env.reset()"
            )
        action = self.actor.task_action(flatten(self.observation_space, observation), rng)
        discrete = isinstance(self.actor.policy.actions, Choices) and not self.action_space.shape
        return int(action) if discrete else np.asarray(action)


class _SavedTask(Task):
    """A task that has only its spaces, because making the real one could run a stranger's code."""

    def __init__(self, saved: dict[str, Any]) -> None:
        self.id = saved["task"]
        self.observation_space = build(saved["observation_space"])
        self.observation_size = observation_size(self.observation_space)
        self.actions = action_codec(build(saved["action_space"]))


def load_policy(run: str | Path) -> SavedPolicy:
    """Load the policy of a run, given its folder or its policy.pt."""
    path = Path(run) / NAME if Path(run).is_dir() else Path(run)
    if not path.is_file():
        raise UsageError(f"{path} does not exist; name the folder of a complete run")
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True)
        if saved["format"] > FORMAT:
            raise UsageError(f"{path} has format {saved['format']}; upgrade policybench to read it")
        if saved["head"] is None or saved["layers"] is None:
            raise UsageError(
                f"{path} has a network or head of its algorithm's own; build that policy, and "
                "pass torch.load(path)['state'] to its load_state_dict"
            )
        task = _SavedTask(saved)
        with torch.random.fork_rng(devices=[]):  # new layers draw weights
            network = nn.Sequential(*(_LAYERS[name](**kept) for name, kept in saved["layers"]))
        policy = _HEADS[saved["head"]](network, task, **saved["head_options"])
        policy.load_state_dict(saved["state"])
        statistics = saved["wrapper_statistics"] if saved["format"] >= 2 else {}
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(f"{path} is damaged, or is not a policy saved by policybench") from error
    return SavedPolicy(Actor(policy.eval()), task.observation_space, statistics)


def _describe_layers(network: nn.Module) -> list[tuple[str, dict[str, Any]]] | None:
    """The name and arguments of each layer, or None for a network that we cannot rebuild."""
    if type(network) is not nn.Sequential or any(type(x) not in _LAYERS.values() for x in network):
        return None
    if any(map(is_altered, network.modules())):  # as by spectral normalisation
        return None
    return [
        (
            type(layer).__name__,
            {name: getattr(layer, name) for name in getattr(layer, "__constants__", ())}
            | ({"bias": layer.bias is not None} if hasattr(layer, "bias") else {}),
        )
        for layer in network
    ]
