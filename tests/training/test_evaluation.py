"""When and how policies are scored."""

from pathlib import Path

import numpy as np
import pytest
import torch
from training_helpers import (
    ALGORITHMS,
    Counter,
    algorithm,
    new_run,
    register,
    small_config,
    train,
    weights,
)

from policybench.cli import main
from policybench.training.evaluation import play_episodes
from policybench.training.networks import mlp
from policybench.training.policies import DeterministicPolicy
from policybench.training.replay import Replay
from policybench.training.tasks import Task


@pytest.mark.parametrize("name", ALGORITHMS)
def test_budget_grid_and_episode_statistics(name):
    seen = []
    run = train(name, register(Counter, seen=seen), 250, {"envs": 4}, eval_every=100)
    assert len(seen) == 250 + 4 * 3  # and one episode for each evaluation
    assert run.evaluations == [{"step": step, "return": 6} for step in (0, 100, 200, 250)]
    episodes = np.reshape(run.environments.episodes, (-1, 3))
    assert len(episodes) >= 80 and (episodes[:, 1:] == [6, 3]).all()


def test_evaluation_weighs_short_and_long_episodes_equally():
    class Alternating(Counter):
        def reset(self, **arguments):
            self.length = 11 - self.length
            return super().reset(**arguments)

        def step(self, action):
            observation, _, *rest = super().step(action)
            return observation, 1, *rest

    run = train("ppo", register(Alternating, length=1), 10, eval_episodes=4)
    assert run.evaluations[0]["return"] == 5.5


@pytest.mark.parametrize("name", ["ddpg", "td3"])
def test_value_bias_is_measured_past_the_time_limit_and_changes_nothing(name):
    class Steady(Counter):
        def step(self, action):
            return super().step(action)[0], 1, False, False, {}

    task = register(Steady, 5)
    measured = train(name, task, settings={"gamma": 0.5, "measure_value_bias": True})
    assert measured.evaluations[-1]["value_monte_carlo"] == pytest.approx(2, abs=0.002)
    assert torch.equal(weights(measured), weights(train(name, task, settings={"gamma": 0.5})))


@pytest.mark.parametrize("name", ["Long", "Fragile"])
def test_a_task_may_end_its_own_long_episodes(name):
    task = Task(f"own_tasks:{name}-v0")
    result = play_episodes(lambda *_: np.ones(1), task, 0, 0, 1, False, None)
    assert result.columns() == {"return": 7 * 10_500}


def test_an_endless_task_is_cut_and_the_user_is_told(in_scratch_folder, capsys):
    task = "own_tasks:Endless-v0"
    options = ["--steps", "10100", "--eval-every", "10100", "--eval-episodes", "1", "--out", "a"]
    assert main(["train", "reinforce", "--task", task, *options, "--set", "envs=1"]) == 0
    assert "1 training and 2 evaluation episodes were cut at 10,000" in capsys.readouterr().err
    assert (
        Path("a/evaluations.csv").read_text()
        == "step,return,cut_episodes\n0,70000.0,1\n10100,70000.0,1\n"
    )
    assert main(["evaluate", "a", "--task", task]) == 0
    assert "1 of them were cut at 10,000 steps" in capsys.readouterr().out


def test_weights_that_are_loaded_after_the_loop_give_the_last_score():
    class PaysTheAction(Counter):
        def step(self, action):
            observation, _, *rest = super().step(action)
            return observation, action[0], *rest

    def train_then_load(config, run):
        algorithm("ppo").train(config, run)
        run.actor.policy.network[-1].bias.data.fill_(9)

    run = new_run(register(PaysTheAction), 64)
    run.execute(train_then_load, small_config("ppo"))
    assert run.evaluations[-1] == {"step": 64, "return": 3}


@pytest.mark.parametrize("chosen_first", [True, False])
def test_another_policy_can_be_scored_than_the_one_that_acts(chosen_first):
    class PaysTheAction(Counter):
        def step(self, action):
            observation, _, *rest = super().step(action)
            return observation, action[0], *rest

    def two_policies(config, run):
        acting, scored = (DeterministicPolicy(mlp(1, 1, config), run.task) for _ in range(2))
        acting.network[-1].bias.data.fill_(-99)
        scored.network[-1].bias.data.fill_(99)
        if chosen_first:
            run.score_with(scored)
        replay = Replay(run, acting, config)
        if not chosen_first:
            run.score_with(scored)
        for _ in run.iterations():
            replay.collect(3)

    run = new_run(register(PaysTheAction), 9)
    run.execute(two_policies, small_config("td3", warmup_steps=0))
    assert [row["return"] for row in run.evaluations] == [3, 3]
    assert [each.episode_return for each in run.environments.finished_episodes()] == [-3] * 3
