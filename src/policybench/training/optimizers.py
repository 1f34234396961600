"""Optimisers that hold all their weights in one vector, so that a step is a few operations."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class Weights:
    """Moves the parameters of some modules into one vector, of which they become views."""

    def __init__(self, *owners: nn.Module | Tensor) -> None:
        groups = [o.parameters() if isinstance(o, nn.Module) else [o] for o in owners]
        # A shared trunk appears in two modules, and must be stepped once.
        self.parameters = list(dict.fromkeys(p for g in groups for p in g if p.requires_grad))
        self.vector = _concatenate(self.parameters).detach()
        pieces = torch.split(self.vector, [parameter.numel() for parameter in self.parameters])
        for parameter, piece in zip(self.parameters, pieces, strict=True):
            parameter.data = piece.view_as(parameter)

    def gradient(
        self, output: Tensor, keep_graph: bool = False, create_graph: bool = False
    ) -> Tensor:
        """The gradient for these weights alone; no other is computed."""
        gradients = torch.autograd.grad(
            output,
            self.parameters,
            retain_graph=keep_graph or create_graph,
            create_graph=create_graph,
            materialize_grads=True,
        )
        return _concatenate(gradients)


def _concatenate(tensors: Sequence[Tensor]) -> Tensor:
    return torch.cat([tensor.reshape(-1) for tensor in tensors])


class Optimizer(nn.Module):
    def __init__(
        self,
        *owners: nn.Module | Tensor,
        learning_rate: float,
        max_grad_norm: float = 0,
        epsilon: float = 1e-8,
    ) -> None:
        """A `max_grad_norm` of 0 leaves gradients unclipped."""
        super().__init__()
        self.weights = Weights(*owners)
        self.max_grad_norm, self.epsilon = max_grad_norm, epsilon
        self.initial_learning_rate = learning_rate
        self.learning_rate = nn.Buffer(torch.tensor(float(learning_rate)))
        self.steps = nn.Buffer(torch.zeros(()))
        self.mean = nn.Buffer(torch.zeros_like(self.weights.vector))
        self.mean_square = nn.Buffer(torch.zeros_like(self.weights.vector))

    def scale_learning_rate(self, factor: float) -> None:
        self.learning_rate.fill_(factor * self.initial_learning_rate)

    def minimize(self, loss: Tensor) -> Tensor:
        """Take one step down the loss. Returns the norm of the gradient before clipping."""
        return self.descend(self.weights.gradient(loss))

    def descend(self, gradient: Tensor) -> Tensor:
        norm: Tensor = torch.linalg.vector_norm(gradient)
        if self.max_grad_norm:
            gradient = gradient * (self.max_grad_norm / (norm + 1e-6)).clamp(max=1)
        self.steps.add_(1)
        self._step(gradient)
        return norm

    def _step(self, gradient: Tensor) -> None:
        raise NotImplementedError


class Adam(Optimizer):
    def _step(self, gradient: Tensor) -> None:
        # The kernel behind `torch.optim.Adam(fused=True)`, without the cost of that class.
        torch._fused_adam_(
            [self.weights.vector],
            [gradient],
            [self.mean],
            [self.mean_square],
            [],
            [self.steps],
            lr=self.learning_rate,
            beta1=0.9,
            beta2=0.999,
            weight_decay=0,
            eps=self.epsilon,
            amsgrad=False,
            maximize=False,
        )


class RMSProp(Optimizer):
    def _step(self, gradient: Tensor) -> None:
        self.mean_square.lerp_(gradient * gradient, 0.01)
        scaled = gradient / (self.mean_square.sqrt() + self.epsilon)
        self.weights.vector.sub_(self.learning_rate * scaled)
