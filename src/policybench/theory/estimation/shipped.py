"""The algorithms under test. "Shipped" code is the code of these files in algorithms/.

They are loaded by path, as training loads them, so the checks see the code that a run would use.
"""

from types import ModuleType

from policybench.experiments.loading import load_algorithm
from policybench.experiments.sources import algorithm_sources


def _load(name: str) -> ModuleType:
    return load_algorithm(algorithm_sources(name))


reinforce = _load("reinforce")
reinforce_baseline = _load("reinforce_baseline")
actor_critic = _load("actor_critic")
a2c = _load("a2c")
a3c = _load("a3c")
vpg = _load("vpg")
npg = _load("npg")
trpo = _load("trpo")
ppo = _load("ppo")
sac_v = _load("sac_v")
