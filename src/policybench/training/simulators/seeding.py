"""Seeds every random stream in a task's process, including those that the task leaves unseeded."""

import gc
import random
import sys
from types import ModuleType
from typing import Any

import numpy as np

Generator = np.random.BitGenerator | random.Random

_seeds = random.Random()  # stands in for the operating system, as the source of fresh seeds
_seed_python = random.seed
_torch_seed = 0


class _SeededRandom(random.Random):
    def seed(self, a: Any = None, version: int = 2) -> None:
        super().seed(_seeds.getrandbits(128) if a is None else a, version)


def _seed_global_python(a: Any = None, version: int = 2) -> None:
    _seed_python(_seeds.getrandbits(128) if a is None else a, version)


def seed_unseeded_generators() -> None:
    """From now on, Python and NumPy take a missing seed from us, not from the operating system."""
    vars(random).update(Random=_SeededRandom, seed=_seed_global_python)
    vars(np.random.bit_generator)["randbits"] = _seeds.getrandbits


def seed_process(seed: int, stage: str) -> None:
    """Start the global streams of Python, NumPy and PyTorch afresh, differently in each stage."""
    global _torch_seed
    _seeds.seed(f"{seed} {stage}")
    _seed_python(_seeds.getrandbits(32))
    np.random.seed(_seeds.getrandbits(32))
    _torch_seed = _seeds.getrandbits(32)
    if "torch" in sys.modules:
        seed_torch(sys.modules["torch"])


def seed_torch(torch: ModuleType) -> None:
    """Call this when the task imports PyTorch, which may be after the others were seeded."""
    torch.manual_seed(_torch_seed)


def live_generators() -> list[Generator]:
    """The generators made in this process. Those inherited from the server are not listed."""
    # `issubclass`, because `isinstance` would wake any lazy proxy by asking for its `__class__`.
    return [each for each in gc.get_objects() if issubclass(type(each), Generator)]


def set_apart(generators: list[Generator], seed: int) -> None:
    """Move generators that start alike in every copy of a task to this copy's own numbers."""
    for generator in generators:
        if isinstance(generator, np.random.BitGenerator):
            generator.state = type(generator)([seed, generator.random_raw()]).state
        else:
            generator.seed(f"{seed} {generator.random()}")
