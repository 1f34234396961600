"""Runs a plain network on NumPy views of its weights, which is far cheaper for a few rows."""

from collections.abc import Callable

import numpy as np
from torch import nn

from policybench.training.spaces import Array


class NumpyNetwork:
    def __init__(self, network: nn.Module) -> None:
        self.network = network
        self._parameters = list(network.parameters())
        self._addresses: list[int] = []
        self._layers: list[Callable[[Array], Array]] = []

    def refresh(self) -> bool:
        """Whether the views can be used. They follow updates in place, but not moved weights."""
        addresses = [parameter.data_ptr() for parameter in self._parameters]
        if addresses != self._addresses:
            self._addresses = addresses
            plain = _is_plain(self.network)
            self._layers = [_layer(layer) for layer in self.network.children()] if plain else []
        return bool(self._layers)

    def __call__(self, values: Array) -> Array:
        for layer in self._layers:
            values = layer(values)
        return values


def _is_plain(network: nn.Module) -> bool:
    """A subclass, another layer or a hook may compute anything."""
    return (
        type(network) is nn.Sequential
        and len(list(network.children())) == len(network)
        and all(type(layer) in (nn.Linear, nn.Tanh, nn.ReLU) for layer in network)
        and not any(part._forward_hooks or part._forward_pre_hooks for part in network.modules())
        and all(parameter.is_cpu for parameter in network.parameters())
    )


def _layer(layer: nn.Module) -> Callable[[Array], Array]:
    zero = np.zeros((), np.float32)
    if isinstance(layer, nn.Linear):
        weight = layer.weight.detach().numpy().T
        bias = zero if layer.bias is None else layer.bias.detach().numpy()[None]
        return lambda values: values.dot(weight) + bias
    return np.tanh if isinstance(layer, nn.Tanh) else lambda values: np.maximum(values, zero)
