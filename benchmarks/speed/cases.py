"""What is timed. Networks, batch sizes and update counts are Stable-Baselines3's defaults."""

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True, kw_only=True)
class SpeedCase:
    algorithm: str
    task: str = "HalfCheetah-v5"
    block: int  # the number of steps in one timed round
    peers: tuple[str, ...]  # the other libraries that have this algorithm, by their import names
    # The work that no implementation can avoid: the simulator's steps, or the matrix products.
    limit: Literal["simulator", "products"]
    our_settings: dict[str, Any]
    peer_settings: dict[str, Any] = field(default_factory=dict)


WARMUP_STEPS = 100
BATCH_SIZE = 256
HIDDEN_SIZE = 256

# The peers use one environment and do not normalise by default, so we do the same.
_ON_POLICY = {"envs": 1, "normalize_observations": False, "normalize_returns": False}


def _ppo_case(task: str) -> SpeedCase:
    return SpeedCase(
        algorithm="ppo",
        task=task,
        block=2048,
        peers=("stable_baselines3", "sbx"),
        limit="simulator",
        our_settings=_ON_POLICY | {"rollout_steps": 2048, "epochs": 10, "minibatch_size": 64},
        peer_settings={"n_steps": 2048, "n_epochs": 10, "batch_size": 64},
    )


def _off_policy_case(algorithm: str) -> SpeedCase:
    return SpeedCase(
        algorithm=algorithm,
        block=150,
        peers=("stable_baselines3", "sbx"),
        limit="products",
        our_settings={
            "hidden_sizes": [HIDDEN_SIZE, HIDDEN_SIZE],
            "batch_size": BATCH_SIZE,
            "warmup_steps": WARMUP_STEPS,
        },
        peer_settings={
            "policy_kwargs": {"net_arch": [HIDDEN_SIZE, HIDDEN_SIZE]},
            "batch_size": BATCH_SIZE,
            "learning_starts": WARMUP_STEPS,
        },
    )


CASES = {
    "ppo": _ppo_case("HalfCheetah-v5"),
    "trpo": SpeedCase(
        algorithm="trpo",
        block=2048,
        peers=("sb3_contrib",),
        limit="simulator",
        our_settings=_ON_POLICY | {"rollout_steps": 2048, "cg_iterations": 15, "critic_epochs": 10},
    ),
    "a2c": SpeedCase(
        algorithm="a2c",
        block=2000,
        peers=("stable_baselines3",),
        limit="simulator",
        our_settings=_ON_POLICY | {"rollout_steps": 5, "gae_lambda": 1},
    ),
    "td3": _off_policy_case("td3"),
    "sac": _off_policy_case("sac"),
    "ppo-cartpole": _ppo_case("CartPole-v1"),
}
