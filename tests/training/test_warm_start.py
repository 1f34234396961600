"""Keeping policies on the way, and starting from one."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from command_helpers import write_suite
from training_helpers import algorithm, new_run, small_config, train, weights

from policybench.cli import main
from policybench.training import policy_data
from policybench.training.run import Keeper

pytestmark = pytest.mark.usefixtures("in_scratch_folder")
OPTIONS = [
    "--steps",
    "300",
    "--eval-every",
    "100",
    "--eval-episodes",
    "1",
    "--set",
    "hidden_sizes=8",
]
PPO = ["train", "ppo", "--task", "Pendulum-v1", *OPTIONS, "rollout_steps=64"]


def scores(folder):
    return pd.read_csv(f"{folder}/evaluations.csv", float_precision="round_trip", index_col="step")


def test_a_kept_policy_repeats_the_score_of_its_step(capsys):
    assert main([*PPO, "--out", "a", "--keep-policies", "0", "200", "250"]) == 0
    assert main([*PPO, "--out", "b"]) == 0
    assert Path("a/policy.pt").read_bytes() == Path("b/policy.pt").read_bytes()
    assert scores("a").equals(scores("b")) and Path("a/policies/step-250.pt").exists()
    for step in (0, 200, 300):
        assert main(["evaluate", "a", "--step", str(step)]) == 0
        assert f"return {scores('a')['return'][step]}\n" in capsys.readouterr().out
    assert main(["evaluate", "a", "--step", "100"]) == 2
    assert main([*PPO, "--keep-policies", "301"]) == 2


@pytest.mark.parametrize("wrappers", [[], ["NormalizeObservation"]])
def test_the_first_policy_is_the_saved_one_with_its_statistics(wrappers):
    variant = '[[variants]]\nname = "tuned"\nalgorithm = "ppo"\nstart_from = "a"\n'
    environment = f"[environments.Pendulum-v1]\nwrappers = {json.dumps(wrappers)}\n"
    settings = "keep_policies = [0]\nsettings.ppo.hidden_sizes = [8]\n"
    write_suite([], ["Pendulum-v1"], settings + variant + environment)
    assert main([*PPO, "--environments", "suite.toml", "--out", "a"]) == 0
    assert main(["bench", "suite.toml", "--no-report", "--seeds", "1"]) == 0
    [first] = Path("results").rglob("step-0.pt")
    saved, started = (torch.load(path) for path in ("a/policy.pt", first))
    torch.testing.assert_close(started["state"], saved["state"], rtol=0, atol=0)
    for statistics in saved.get("wrapper_statistics", {}).values():
        [now] = started["wrapper_statistics"].values()
        assert now["obs_rms", "count"][1] > statistics["obs_rms", "count"][1] > 50


def test_targets_start_as_the_policy_and_the_warm_up_uses_it():
    trained = train("td3", "Pendulum-v1", 60)
    trained.actor.policy.network[-1].bias.data.fill_(9)
    saved = policy_data.as_bytes(trained.actor.policy, trained.task)
    seen = {}

    class Watcher(Keeper):
        def between_iterations(self, run):
            if run.step == 16:  # the end of the warm-up is at 20
                modules = [each for each in run.registered if type(each) is type(run.actor.policy)]
                seen["biases"] = [float(each.network[-1].bias.detach()) for each in modules]
                seen["weights"] = weights(run)
                [replay] = [each for each in run.registered if hasattr(each, "batches")]
                seen["actions"] = replay.batch_at(np.arange(16)).actions

    run = new_run("Pendulum-v1", 24, Watcher(), seed=1, first_policy=saved)
    run.execute(algorithm("td3").train, small_config("td3"))
    assert seen["biases"] == [9, 9] and torch.equal(seen["weights"], weights(trained))
    assert np.min(seen["actions"].numpy()) > 0.5


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ([*PPO, "hidden_sizes=9"], "Linear(8) Tanh Linear(1), and this algorithm's is Linear(9)"),
        ([*PPO, "activation=relu"], "ReLU"),
        ([*PPO, "action_bound=tanh"], "action_bound=clip"),
        ([*PPO, "--task", "Hopper-v5"], "observes 3 numbers, and Hopper-v5 has 11"),
        (["train", "sac", "--task", "Pendulum-v1"], "its head is gaussian"),
    ],
)
def test_a_policy_that_does_not_fit_is_refused(command, message, capsys):
    assert main([*PPO, "--out", "a"]) == 0
    assert main([*command, "--start-from", "a", "--out", "b"]) == 2
    assert message in capsys.readouterr().err and not Path("b").exists()
