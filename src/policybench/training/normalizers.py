"""Running statistics of observations and returns."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from policybench.training.spaces import Array

CLIP = np.float32(10)


class Normalizer(nn.Module):
    """Tracks the mean and variance of all samples so far, and standardises samples by them.

    Until it has seen two samples, `normalize` returns its input unchanged.
    """

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.count = 0
        self.mean = np.zeros(shape)
        self.variance = np.zeros(shape)
        # What `normalize` uses. Updated in place, so that views of them stay current.
        self.shift, self.std = np.zeros(shape, np.float32), np.ones(shape, np.float32)
        self.bound = np.full(shape, np.inf, np.float32)

    def update(self, samples: Array) -> None:
        """Merge in a batch (Chan, Golub and LeVeque, 1979)."""
        samples = samples.astype(float)
        share = len(samples) / (self.count + len(samples))
        mean = samples.sum(0) / len(samples)
        variance = np.square(samples - mean).sum(0) / len(samples)
        change = mean - self.mean
        self.count += len(samples)
        self.mean += share * change
        self.variance += share * (variance + (1 - share) * change**2 - self.variance)
        self._derive()

    def normalize(self, samples: Array) -> Array:
        if self.count < 2:
            return samples
        scaled: Array = np.minimum(np.maximum((samples - self.shift) / self.std, -CLIP), CLIP)
        return scaled

    def _derive(self) -> None:
        if self.count >= 2:
            self.shift[...], self.bound[...] = self.mean, CLIP
            # A feature that has never varied is not scaled, as that would divide by nearly zero.
            self.std[...] = np.where(self.variance > 1e-12, np.sqrt(self.variance), 1)

    def get_extra_state(self) -> dict[str, Any]:
        moments = torch.from_numpy(np.stack([self.mean, self.variance]))
        return {"count": self.count, "moments": moments}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.count = state["count"]
        self.mean[...], self.variance[...] = state["moments"].numpy()
        self._derive()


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
        return outputs * float(self.std) + self._offset

    @property
    def _offset(self) -> float:
        return float(self.shift) if self.center else 0.0
