"""Running statistics of observations and returns."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

from policybench.training.spaces import Array

CLIP = np.float32(10)
_LOWEST, _HIGHEST = (
    np.array(-CLIP),
    np.array(CLIP),
)  # NumPy is quicker with arrays than with scalars


class _Statistics:
    def __init__(self, shape: tuple[int, ...]) -> None:
        self.count = 0
        self.mean, self.variance = np.zeros(shape), np.zeros(shape)
        # What `normalize` uses. They are updated in place, so that views of them stay current.
        self.shift, self.std = np.zeros(shape, np.float32), np.ones(shape, np.float32)
        self.bound = np.full(shape, np.inf, np.float32)

    def derive(self) -> None:
        if self.count >= 2:
            self.shift[...], self.bound[...] = self.mean, CLIP
            # A feature that has never varied is not scaled, as that would divide by nearly zero.
            self.std[...] = np.where(self.variance > 1e-12, np.sqrt(self.variance), 1)


class Normalizer(nn.Module):
    """Tracks the mean and variance of all samples so far, and standardises samples by them.

    Until it has seen two samples, `normalize` returns its input unchanged.
    """

    def __init__(self, *shape: int) -> None:
        super().__init__()
        # A replay watches attributes by name. If `mean` were one here, then every update that uses
        # a policy and any `.mean` would seem to depend on it.
        self._statistics = _Statistics(shape)

    @property
    def count(self) -> int:
        return self._statistics.count

    @property
    def mean(self) -> Array:
        return self._statistics.mean

    @property
    def variance(self) -> Array:
        return self._statistics.variance

    @property
    def shift(self) -> Array:
        return self._statistics.shift

    @property
    def std(self) -> Array:
        return self._statistics.std

    @property
    def bound(self) -> Array:
        return self._statistics.bound

    def update(self, samples: Array) -> None:
        """Merge in a batch (Chan, Golub and LeVeque, 1979)."""
        so_far, samples = self._statistics, samples.astype(float)
        share = len(samples) / (so_far.count + len(samples))
        mean = samples.sum(0) / len(samples)
        variance = np.square(samples - mean).sum(0) / len(samples)
        change = mean - so_far.mean
        so_far.count += len(samples)
        so_far.mean += share * change
        so_far.variance += share * (variance + (1 - share) * change**2 - so_far.variance)
        so_far.derive()

    def normalize(self, samples: Array) -> Array:
        so_far = self._statistics
        if so_far.count < 2:
            return samples
        scaled: Array = np.minimum(
            np.maximum((samples - so_far.shift) / so_far.std, _LOWEST), _HIGHEST
        )
        return scaled

    def get_extra_state(self) -> Tensor:
        """The count, mean and variance. People expect only tensors in a `state_dict`."""
        counts = np.full_like(self.mean, self.count)
        return torch.from_numpy(np.stack([counts, self.mean, self.variance]))

    def as_stored(self) -> dict[str, Any]:
        """The same in the form that policy.pt has."""
        moments = torch.from_numpy(np.stack([self.mean, self.variance]))
        return {"count": self.count, "moments": moments}

    def set_extra_state(self, state: Tensor | dict[str, Any]) -> None:
        if isinstance(state, dict):
            count, moments = state["count"], state["moments"]
        else:
            count, moments = round(float(state[0].max())), state[1:]
        self._statistics.count = count
        self.mean[...], self.variance[...] = moments.cpu().numpy()
        self._statistics.derive()


class ReturnScale(Normalizer):
    """Converts between returns and the standardised units in which a critic learns them.

    Until `observe` has seen two returns, both conversions leave their input as it is. Without
    `center`, returns are only divided by their standard deviation. That can diverge where they
    barely vary, as on MountainCar.
    """

    def __init__(self, center: bool = True) -> None:
        super().__init__()
        self.center = center

    def observe(self, returns: Tensor) -> None:
        """Add returns to the running mean and standard deviation."""
        self.update(returns.cpu().numpy())

    def standardize(self, returns: Tensor) -> Tensor:
        return (returns - self._offset) / float(self.std)

    def unstandardize(self, outputs: Tensor) -> Tensor:
        is_plain_data = outputs.is_cpu and outputs.dim() > 0 and not outputs.requires_grad
        # NumPy computes the same more quickly, but a recording of an update would not see it.
        if is_plain_data and outputs.dtype is torch.float32 and not is_in_torch_dispatch_mode():
            return torch.from_numpy(outputs.numpy() * float(self.std) + self._offset)
        return outputs * float(self.std) + self._offset

    @property
    def _offset(self) -> float:
        return float(self.shift) if self.center else 0.0
