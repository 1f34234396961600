"""Action distributions over a batch. Sampling takes its noise as an argument."""

import math
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn import functional

LOG_SQRT_2PI = math.log(2 * math.pi) / 2


class Distribution(Protocol):
    @property
    def parameters(self) -> Tensor:
        """A row for each state. `Policy.distribution` builds the distribution again from them."""

    def sample(self, noise: Tensor) -> Tensor: ...
    def log_prob(self, actions: Tensor) -> Tensor: ...
    def entropy(self) -> Tensor: ...
    def kl(self, other: Any) -> Tensor:
        """KL(self ‖ other)"""


class Categorical:
    """Independent choices of the given sizes. Actions are one-hot; noise is standard Gumbel."""

    def __init__(self, logits: Tensor, sizes: list[int]) -> None:
        self.sizes = sizes
        if len(sizes) == 1:
            self.parameters = logits.log_softmax(-1)
        else:
            parts = torch.split(logits, sizes, -1)
            self.parameters = torch.cat([part.log_softmax(-1) for part in parts], -1)

    def sample(self, noise: Tensor) -> Tensor:
        parts = torch.split(self.parameters + noise, self.sizes, -1)
        chosen = [torch.zeros_like(p).scatter(-1, p.argmax(-1, keepdim=True), 1) for p in parts]
        return torch.cat(chosen, -1)

    def log_prob(self, actions: Tensor) -> Tensor:
        return (self.parameters * actions).sum(-1)

    def entropy(self) -> Tensor:
        return -(self.parameters.exp() * self.parameters).sum(-1)

    def kl(self, other: "Categorical") -> Tensor:
        return (self.parameters.exp() * (self.parameters - other.parameters)).sum(-1)


class Gaussian:
    """A normal distribution with a diagonal covariance. Noise is standard normal."""

    def __init__(self, mean: Tensor, log_std: Tensor) -> None:
        # A weight changes in place, and a distribution that is kept as the old one must not.
        self.mean, self.log_std = _as_it_is_now(mean), _as_it_is_now(log_std)

    @property
    def parameters(self) -> Tensor:
        return torch.cat([self.mean, self.log_std.expand_as(self.mean)], -1)

    def sample(self, noise: Tensor) -> Tensor:
        return self.mean + self.log_std.exp() * noise

    def log_prob(self, actions: Tensor) -> Tensor:
        z = (actions - self.mean) * (-self.log_std).exp()
        return (-0.5 * z * z - (self.log_std + LOG_SQRT_2PI)).sum(-1)

    def entropy(self) -> Tensor:
        return (self.log_std + (0.5 + LOG_SQRT_2PI)).sum(-1).expand(self.mean.shape[:-1])

    def kl(self, other: "Gaussian") -> Tensor:
        log_ratio = self.log_std - other.log_std
        z = (self.mean - other.mean) * (-other.log_std).exp()
        return (0.5 * ((2 * log_ratio).exp() + z * z - 1) - log_ratio).sum(-1)


def _as_it_is_now(tensor: Tensor) -> Tensor:
    """A copy of a weight or of a view of one. Any other tensor is returned as it is."""
    whole = tensor if tensor._base is None else tensor._base
    is_weight = isinstance(whole, torch.nn.Parameter) or (whole.is_leaf and whole.requires_grad)
    return tensor.clone() if is_weight else tensor


def squashed_sample(mean: Tensor, log_std: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """tanh of a Gaussian sample, and its log-density on (−1, 1) (Haarnoja et al., 2018, eq. 21)."""
    unsquashed = mean + log_std.exp() * noise
    # log(1 − tanh²u), in a form that stays finite where tanh u rounds to 1.
    log_slope = 2 * (math.log(2) - unsquashed - functional.softplus(-2 * unsquashed))
    log_prob = -0.5 * noise * noise - log_std - LOG_SQRT_2PI - log_slope
    return unsquashed.tanh(), log_prob.sum(-1)
