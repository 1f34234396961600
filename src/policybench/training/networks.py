"""Plain networks: multilayer perceptrons, critics and their slowly moving copies."""

import copy
import math
from itertools import pairwise
from typing import Protocol, TypeVar

import torch
from torch import Tensor, nn

from policybench.training.fast.views import NumpyNetwork
from policybench.training.normalizers import Normalizer
from policybench.training.options import Activation, Initialization, Layers
from policybench.training.spaces import Choices
from policybench.training.tasks import Task

Module = TypeVar("Module", bound=nn.Module)


class NetworkOptions(Protocol):
    @property
    def hidden_sizes(self) -> Layers: ...
    @property
    def activation(self) -> Activation: ...
    @property
    def initialization(self) -> Initialization: ...


def mlp(inputs: int, outputs: int, options: NetworkOptions, gain: float = 1.0) -> nn.Sequential:
    """`gain` scales the last layer's orthogonal weights. "uniform" is PyTorch's default."""
    sizes = (inputs, *options.hidden_sizes)
    layers: list[nn.Module] = []
    for fan_in, fan_out in pairwise(sizes):
        activation = nn.Tanh() if options.activation == "tanh" else nn.ReLU()
        layers += [_linear(fan_in, fan_out, options, math.sqrt(2)), activation]
    return nn.Sequential(*layers, _linear(sizes[-1], outputs, options, gain))


def _linear(inputs: int, outputs: int, options: NetworkOptions, gain: float) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    if options.initialization == "orthogonal":
        nn.init.orthogonal_(layer.weight, gain)
        nn.init.zeros_(layer.bias)
    return layer


class Critic(nn.Module):
    """If asked to normalise, it predicts returns less their running mean, over their spread.

    Scaling without centring would diverge where returns barely vary, as on MountainCar.
    """

    def __init__(self, network: nn.Module, normalize_returns: bool) -> None:
        super().__init__()
        self.network = network
        self.normalize_returns = normalize_returns
        self.returns = Normalizer()

    @torch.no_grad()
    def predict(self, *inputs: Tensor) -> Tensor:
        """Values in units of reward, without a gradient."""
        values: Tensor = self(*inputs)
        return values * float(self.returns.std) + float(self.returns.shift)

    def targets(self, returns: Tensor) -> Tensor:
        """Returns in the network's own units, to regress on."""
        if not self.normalize_returns:
            return returns
        self.returns.update(returns.cpu().numpy())
        return (returns - float(self.returns.shift)) / float(self.returns.std)


class ValueFunction(Critic):
    """V(s), one number per row. With a `trunk`, only the last layer is its own."""

    def __init__(
        self,
        task: Task,
        options: NetworkOptions,
        normalize_returns: bool = False,
        trunk: nn.Module | None = None,
    ) -> None:
        network = mlp(task.observation_size, 1, options)
        if trunk is not None:
            network = nn.Sequential(trunk, network[-1])
        super().__init__(network, normalize_returns)
        self._views = NumpyNetwork(network)

    def forward(self, observations: Tensor) -> Tensor:
        values: Tensor = self.network(observations)
        return values.squeeze(-1)

    def predict(self, *inputs: Tensor) -> Tensor:
        unchanged = type(self) is ValueFunction and self._views.network is self.network
        if unchanged and self._views.refresh():
            values = self._views(inputs[0].numpy())[..., 0]
            return torch.from_numpy(values * self.returns.std + self.returns.shift)
        return super().predict(*inputs)


class QFunction(Critic):
    """Q(s, a), one number per row. A discrete action picks an output; another is an input."""

    def __init__(self, task: Task, options: NetworkOptions, normalize_returns: bool = False):
        self.discrete = isinstance(task.actions, Choices)
        if self.discrete:
            network = mlp(task.observation_size, task.actions.size, options)
        else:
            network = mlp(task.observation_size + task.actions.size, 1, options)
        super().__init__(network, normalize_returns)

    def forward(self, observations: Tensor, actions: Tensor) -> Tensor:
        if self.discrete:
            return torch.sum(self.network(observations) * actions, -1)
        return torch.squeeze(self.network(torch.cat([observations, actions], -1)), -1)


def target_copy(module: Module) -> Module:
    return copy.deepcopy(module).requires_grad_(False)


@torch.no_grad()
def soft_update(target: nn.Module, source: nn.Module, tau: float) -> None:
    """θ' ← τθ + (1 − τ)θ'"""
    for slow, fast in zip(target.parameters(), source.parameters(), strict=True):
        slow.lerp_(fast, tau)
