"""Derives independent random streams from the one seed that the user gives."""

from enum import IntEnum

import numpy as np


class SeedUse(IntEnum):
    """What a stream is drawn for. Changing one of these numbers changes the report's figures."""

    LOGITS = 1
    EPISODES = 2
    CRITIC_ERRORS = 3


def generator(seed: int, use: SeedUse) -> np.random.Generator:
    return np.random.default_rng([seed, use.value])
