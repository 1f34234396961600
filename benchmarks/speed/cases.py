"""What is timed. Networks, batch sizes and update counts are Stable-Baselines3's defaults."""

from typing import Any, NamedTuple


class Case(NamedTuple):
    algorithm: str
    task: str
    block: int  # steps in one timed round
    peers: tuple[str, ...]
    limit: str  # what no implementation can beat
    ours: dict[str, Any]
    theirs: dict[str, Any]


WARMUP_STEPS = 100
BATCH, HIDDEN = 256, 256

# The peers do not normalise by default, so neither do we.
_ON = {"envs": 1, "normalize_observations": False, "normalize_returns": False}
_PPO = _ON | {"rollout_steps": 2048, "epochs": 10, "minibatch_size": 64}
_TRPO = _ON | {"rollout_steps": 2048, "cg_iterations": 15, "critic_epochs": 10}
_A2C = _ON | {"rollout_steps": 5, "gae_lambda": 1}
_OFF = {"hidden_sizes": [HIDDEN, HIDDEN], "batch_size": BATCH, "warmup_steps": WARMUP_STEPS}
_THEIR_PPO = {"n_steps": 2048, "n_epochs": 10, "batch_size": 64}
_THEIR_OFF = {
    "policy_kwargs": {"net_arch": [HIDDEN, HIDDEN]},
    "batch_size": BATCH,
    "learning_starts": WARMUP_STEPS,
}
_BOTH = ("stable_baselines3", "sbx")
_CHEETAH = "HalfCheetah-v5"

CASES = {
    "ppo": Case("ppo", _CHEETAH, 2048, _BOTH, "simulator", _PPO, _THEIR_PPO),
    "trpo": Case("trpo", _CHEETAH, 2048, ("sb3_contrib",), "simulator", _TRPO, {}),
    "a2c": Case("a2c", _CHEETAH, 2000, ("stable_baselines3",), "simulator", _A2C, {}),
    "td3": Case("td3", _CHEETAH, 150, _BOTH, "products", _OFF, _THEIR_OFF),
    "sac": Case("sac", _CHEETAH, 150, _BOTH, "products", _OFF, _THEIR_OFF),
    "ppo-cartpole": Case("ppo", "CartPole-v1", 2048, _BOTH, "simulator", _PPO, _THEIR_PPO),
}
