"""Runs a policy on raw observations, through NumPy views of its weights where it can."""

from collections.abc import Callable

import numpy as np
import torch
from torch import nn

from policybench.training import policies
from policybench.training.policies import Policy
from policybench.training.spaces import Array

Layer = Callable[[Array], Array]


class Actor:
    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self._normalize = policy.normalizer.normalize
        self._parameters = list(policy.parameters())
        self._addresses: list[int] = []
        self._layers: list[Layer] | None = None
        self.refresh()

    def refresh(self) -> None:
        """Views follow updates in place, but not weights that have moved, as optimisers do once."""
        addresses = [parameter.data_ptr() for parameter in self._parameters]
        if addresses != self._addresses and _is_plain(self.policy):
            self._addresses = addresses
            self._layers = [_numpy_layer(layer) for layer in self.policy.network]
            self._extras = [own.detach().numpy() for own in self.policy.parameters(recurse=False)]

    def __call__(self, observations: Array, noise: Array) -> Array:
        values = self._normalize(observations)
        if self._layers is None:
            with torch.no_grad():
                return self.policy.choose(torch.tensor(values), torch.tensor(noise)).cpu().numpy()
        for layer in self._layers:
            values = layer(values)
        return self.policy.choose_fast(values, noise, self._extras)

    def task_action(self, observation: Array, source: np.random.Generator | None) -> Array:
        """One action for the environment: sampled from `source`, or else deterministic."""
        policy = self.policy
        if source is None:
            noise = np.zeros((1, policy.actions.size), np.float32)
        else:
            noise = policy.noise(source, 1)
        action: Array = policy.to_task(self(observation[None], noise))[0]
        return action


def _is_plain(policy: Policy) -> bool:
    """A subclass, another layer or a hook may compute anything, so those go through PyTorch."""
    return (
        type(policy).__module__ == policies.__name__
        and type(policy.network) is nn.Sequential
        and all(type(layer) in (nn.Linear, nn.Tanh, nn.ReLU) for layer in policy.network)
        and not any(part._forward_hooks or part._forward_pre_hooks for part in policy.modules())
        and all(parameter.is_cpu for parameter in policy.parameters())
    )


def _numpy_layer(layer: nn.Module) -> Layer:
    zero = np.zeros((), np.float32)
    if isinstance(layer, nn.Linear):
        weight = layer.weight.detach().numpy().T
        bias = zero if layer.bias is None else layer.bias.detach().numpy()[None]
        return lambda values: values.dot(weight) + bias
    return np.tanh if isinstance(layer, nn.Tanh) else lambda values: np.maximum(values, zero)
