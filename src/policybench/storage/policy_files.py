"""policy.pt: a policy as plain data, which loads without its algorithm and runs no code."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import nn

from policybench.errors import UsageError
from policybench.files import replacing
from policybench.training import policies
from policybench.training.acting import Actor
from policybench.training.spaces import Choices, action_codec, flatten, observation_size
from policybench.training.tasks import Task

FORMAT = 1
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
# The arguments that build each kind of space again.
_SPACES = {
    "Box": ("low", "high", "dtype"),
    "Discrete": ("n", "start"),
    "MultiDiscrete": ("nvec", "start", "dtype"),
    "MultiBinary": ("n",),
    "Dict": ("spaces",),
    "Tuple": ("spaces",),
    "OneOf": ("spaces",),
    "Text": ("max_length", "min_length", "charset"),
}


def save_policy(folder: Path, policy: policies.Policy, task: Task) -> None:
    head = next((name for name, kind in _HEADS.items() if type(policy) is kind), None)
    saved = {
        "format": FORMAT,
        "task": task.id,
        "observation_space": _describe(task.observation_space),
        "action_space": _describe(task.actions.space),
        "head": head,
        "head_options": {n: getattr(policy, n) for n in _HEAD_OPTIONS if hasattr(policy, n)},
        "layers": _describe_layers(policy.network),
        # The weights are views of an optimiser's vector. Without a copy, all of that is saved.
        "state": {
            name: value.detach().cpu().clone() if isinstance(value, torch.Tensor) else value
            for name, value in policy.state_dict().items()
        },
    }
    buffer = io.BytesIO()
    torch.save(saved, buffer)
    with replacing(folder / NAME) as file:
        file.write(buffer.getvalue())


class SavedPolicy:
    """Maps an environment's observation to its action."""

    def __init__(self, actor: Actor, observation_space: spaces.Space[Any]) -> None:
        self.actor, self.observation_space = actor, observation_space
        self.action_space = actor.policy.actions.space

    def __call__(self, observation: Any, rng: np.random.Generator | None = None) -> Any:
        """The deterministic action, or with `rng`, a sampled one."""
        action = self.actor.task_action(flatten(self.observation_space, observation), rng)
        discrete = isinstance(self.actor.policy.actions, Choices) and not self.action_space.shape
        return int(action) if discrete else np.asarray(action)


class _SavedTask(Task):
    """Only a task's spaces. Making the task itself could run a stranger's code."""

    def __init__(self, saved: dict[str, Any]) -> None:
        self.id = saved["task"]
        self.observation_space = _build(saved["observation_space"])
        self.observation_size = observation_size(self.observation_space)
        self.actions = action_codec(_build(saved["action_space"]))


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
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(f"{path} is damaged, or is not a policy saved by policybench") from error
    return SavedPolicy(Actor(policy.eval()), task.observation_space)


def _describe_layers(network: nn.Module) -> list[tuple[str, dict[str, Any]]] | None:
    if type(network) is not nn.Sequential or any(type(x) not in _LAYERS.values() for x in network):
        return None
    return [
        (
            type(layer).__name__,
            {name: getattr(layer, name) for name in getattr(layer, "__constants__", ())}
            | ({"bias": layer.bias is not None} if hasattr(layer, "bias") else {}),
        )
        for layer in network
    ]


def _describe(value: Any) -> Any:
    """A space as nested (kind, content) pairs of plain values."""
    if isinstance(value, spaces.Space):
        kind = next((name for name in _SPACES if isinstance(value, getattr(spaces, name))), None)
        if kind is None:
            return "unknown", type(value).__name__
        return kind, {
            name: _describe(getattr(value, "characters" if name == "charset" else name))
            for name in _SPACES[kind]
        }
    if isinstance(value, dict):
        return "items", [(key, _describe(part)) for key, part in value.items()]
    if isinstance(value, tuple):
        return "tuple", [_describe(part) for part in value]
    if isinstance(value, np.ndarray):
        return "array", (value.tolist(), value.dtype.name)
    if isinstance(value, np.dtype | np.generic):
        return "plain", value.name if isinstance(value, np.dtype) else value.item()
    return "plain", value


def _build(description: Any) -> Any:
    kind, content = description
    if kind in _SPACES:
        return getattr(spaces, kind)(**{name: _build(part) for name, part in content.items()})
    if kind == "items":  # as a list, which Dict keeps in order
        return [(key, _build(part)) for key, part in content]
    if kind == "tuple":
        return tuple(_build(part) for part in content)
    if kind == "unknown":
        raise UsageError(f"the policy's space is a {content}, which only its own code can build")
    return np.array(*content) if kind == "array" else content
