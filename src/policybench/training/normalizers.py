"""Running statistics of observations and returns."""

from typing import Any

import numpy as np
import torch
from torch import nn

from policybench.training.spaces import Array

CLIP = np.float32(10)


class Normalizer(nn.Module):
    """The mean and variance of all samples so far. It changes nothing until it has seen two."""

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.count = 0
        self.mean = np.zeros(shape)
        self.variance = np.zeros(shape)
        self._derive()

    def update(self, samples: Array) -> None:
        """Merge in a batch (Chan, Golub and LeVeque, 1979)."""
        samples = samples.astype(float)
        share = len(samples) / (self.count + len(samples))
        shift = samples.mean(0) - self.mean
        self.count += len(samples)
        self.mean += share * shift
        self.variance += share * (samples.var(0) + (1 - share) * shift**2 - self.variance)
        self._derive()

    def normalize(self, samples: Array) -> Array:
        if self.count < 2:
            return samples
        scaled: Array = np.minimum(np.maximum((samples - self._shift) / self.std, -CLIP), CLIP)
        return scaled

    def _derive(self) -> None:
        self._shift = self.mean.astype(np.float32)
        # What has never varied keeps its scale: dividing by nearly zero would blow it up.
        self.std = np.where(self.variance > 1e-12, np.sqrt(self.variance), 1).astype(np.float32)

    def get_extra_state(self) -> dict[str, Any]:
        moments = torch.from_numpy(np.stack([self.mean, self.variance]))
        return {"count": self.count, "moments": moments}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.count = state["count"]
        self.mean, self.variance = (np.array(moment) for moment in state["moments"].numpy())
        self._derive()
