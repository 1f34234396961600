"""Made-up provenance for results that no run produced, and a small task for real ones."""

import subprocess
import sys
from dataclasses import replace

from policybench.experiments.jobs import Context
from policybench.storage.records import Hardware, Provenance

_USUAL = Provenance(
    experiment="0123456789ab",
    label="ppo",
    algorithm="ppo",
    suite="mine",
    task="CartPole-v1",
    seed=0,
    steps=1000,
    eval_every=500,
    eval_episodes=7,
    eval_actions="deterministic",
    config={},
    compiled=True,
    device="cpu",
    code="0123456789abcdef",
    versions={"torch": "2.13.0"},
    context=Context(),
    hardware=Hardware("Test CPU", "Linux x86_64"),
)


def provenance(**changes):
    return replace(_USUAL, **changes)


# A task on which every unit of return also costs a unit, so the two rank policies in reverse.
TOLL_MODULE = """
import gymnasium, numpy as np

class Toll(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, scale=1.0):
        self.observation = np.array([scale], np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observation.copy(), {}

    def step(self, action):
        info = {"cost": float(action), "success": bool(action)}
        return self.observation.copy(), float(action), False, False, info

gymnasium.register("Toll-v0", Toll, max_episode_steps=10)
"""
TOLL_TABLE = """
[environments.toll]
id = "toll:Toll-v0"
kwargs = { scale = 2.0 }
info = ["cost", "success"]
"""


def run_suite(folder, text, *options):
    """Runs `bench` on a suite that may use the toll task. Its runs go to folder/runs."""
    (folder / "toll.py").write_text(TOLL_MODULE)
    (folder / "suite.toml").write_text(text)
    command = [sys.executable, "-m", "policybench", "bench", "suite.toml", "--results", "runs"]
    return subprocess.run([*command, *options], cwd=folder, capture_output=True, text=True)
