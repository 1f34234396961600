"""Made-up provenance for results that no run produced."""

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
