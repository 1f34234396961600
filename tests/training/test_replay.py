"""N-step returns, priorities, several environments and exploration, against plain Python."""

import numpy as np
import pytest
import torch
from training_helpers import Counter, new_run, register, small_config, train, weights

from policybench.errors import TrainingError, UsageError
from policybench.training.buffers import ReplayBuffer
from policybench.training.exploration import CorrelatedNoise
from policybench.training.networks import mlp
from policybench.training.optimizers import Adam
from policybench.training.policies import CategoricalPolicy, DeterministicPolicy
from policybench.training.priorities import Priorities
from policybench.training.replay import Replay
from policybench.training.transitions import Transition


def replay_on(task, settings=None, **options):
    run, config = new_run(task), small_config("td3", **settings or {})
    policy = DeterministicPolicy(mlp(1, 1, config), run.task, exploration_noise=1)
    return run, Replay(run, policy, config, **options)


@pytest.mark.parametrize(("ending", "terminated"), [("terminated", 1), ("truncated", 0)])
def test_three_step_returns_by_hand(ending, terminated):
    _, replay = replay_on(register(Counter, length=4, ending=ending))
    replay.collect(6)  # the rewards are 1, 2, 3, 4, and then 1, 2
    batch = replay.multi_step_batch_at(np.arange(6), steps=3, gamma=0.5)
    assert batch.observations.ravel().tolist() == [0, 1, 2, 3, 0, 1]
    assert batch.rewards.tolist() == [2.75, 4.5, 5, 4, 2, 2]
    assert batch.next_observations.ravel().tolist() == [3, 4, 4, 4, 2, 2]
    assert batch.discounts.tolist() == [0.125, 0.125, 0.25, 0.5, 0.25, 0.5]
    assert batch.terminated.tolist() == [0, terminated, terminated, terminated, 0, 0]


@pytest.mark.parametrize("seed", range(20))
def test_stretches_in_a_ring_of_several_environments(seed):
    source = np.random.default_rng(seed)
    capacity, added, envs, steps = (int(source.integers(1, top)) for top in (30, 80, 4, 6))
    buffer, history, rows = ReplayBuffer(capacity, 1, 1, envs), [], []
    for number in range(added):
        ends = source.random(2) < 0.15
        reward, env = source.normal(), number % envs
        history.append(Transition([number], [0], reward, [number + 0.5], *ends, env, None))
        rows.append(buffer.add(history[-1]))
    for first in range(max(0, added - capacity), added):
        stretch = []
        for each in history[first::envs][:steps]:
            stretch.append(each)
            if each.terminated or each.truncated:
                break
        joined, discounts = buffer.joined_at(np.array([rows[first]]), steps, 0.9)
        total = sum(0.9**k * each.reward for k, each in enumerate(stretch))
        assert joined.rewards[0] == pytest.approx(total, abs=1e-5)
        assert discounts[0] == pytest.approx(0.9 ** len(stretch))
        assert (joined.observations[0, 0], joined.terminated[0]) == (first, stretch[-1].terminated)
        assert joined.next_observations[0].tolist() == stretch[-1].next_observation


def test_environments_take_turns_across_calls_and_episodes_are_reported():
    run, replay = replay_on(register(Counter), {"warmup_steps": 4}, envs=3)
    ended = [replay.collect(steps) for steps in (2, 5, 1, 3)]
    stored = replay.batch_at(np.arange(11)).observations.ravel().tolist()
    assert stored == [0, 0, 0, 1, 1, 1, 2, 2, 2, 0, 0] and run.step == 11
    assert ended == [[], [(7, 6, 3)], [(8, 6, 3)], [(9, 6, 3)]]


def test_rows_are_drawn_in_proportion_to_their_priorities():
    priorities, source = Priorities(), np.random.default_rng(0)
    for row in range(3):
        priorities.add(row)
    priorities.update(np.array([0, 2, 2]), torch.tensor([6.0, 2.0, 2.0]))
    priorities.add(3)  # it gets 6
    priorities.update(np.array([0, 3]), np.array([3.0, 0.5]))
    priorities.recompute_greatest()
    priorities.add(4)  # it gets 3, and the tree grows
    shares = np.bincount(priorities.draw(source, 200_000)) / 200_000
    assert shares == pytest.approx(np.array([3, 1, 2, 0.5, 3]) / 9.5, abs=0.005)
    assert priorities.importance_weights(np.array([0, 1, 2]), 0.5) == pytest.approx(
        [3**-0.5, 1, 2**-0.5]
    )
    with pytest.raises(TrainingError, match="priority"):
        priorities.update(np.array([0]), np.array([np.nan]))


@pytest.mark.parametrize("seed", range(5))
def test_the_tree_draws_what_a_cumulative_sum_would(seed):
    source = np.random.default_rng(seed)
    values, priorities = source.exponential(size=source.integers(1, 3000)) ** 4, Priorities()
    for row in range(len(values)):
        priorities.add(row)
    priorities.update(np.arange(len(values)), values)
    marks = np.random.default_rng(0).random(500) * values.sum()
    drawn = priorities.draw(np.random.default_rng(0), 500)
    assert drawn.tolist() == np.searchsorted(values.cumsum(), marks).tolist()


def test_correlated_noise_is_standard_and_forgets_at_each_episode():
    noise, source = CorrelatedNoise(20_000, 0.8), np.random.default_rng(0)
    first, second, third = (noise.noise(source, [0, 1], [start, False]) for start in (1, 0, 1))
    assert np.std([first, second, third], axis=2) == pytest.approx(np.ones((3, 2)), abs=0.02)
    pairs = [(first[0], second[0]), (second[0], third[0]), (first[1], third[1]), tuple(third)]
    found = [np.corrcoef(*pair)[0, 1] for pair in pairs]
    assert found == pytest.approx([0.8, 0, 0.64, 0], abs=0.02)


def test_exploration_acts_and_leaves_the_noise_of_updates_alone():
    class PushAtTheStart:
        def noise(self, source, envs, starts):
            return np.where(starts, 99, -99)[:, None]

    run, replay = replay_on(register(Counter), {"warmup_steps": 0}, exploration=PushAtTheStart())
    replay.collect(4)
    assert replay.batch_at(np.arange(4)).actions.ravel().tolist() == [1, -1, -1, 1]
    assert float(run.noise(5000).std()) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("name", ["td3", "sac"])
def test_the_option_reaches_the_update(name):
    one, three = (weights(train(name, "Pendulum-v1", 60, {"n_steps": n})) for n in (1, 3))
    assert not torch.equal(one, three)


def test_discrete_actions_are_one_hot_in_the_warm_up_too():
    run, config = new_run("CartPole-v1"), small_config("td3")
    replay = Replay(run, CategoricalPolicy(mlp(4, 2, config), run.task), config)
    replay.collect(20)
    actions = replay.batch_at(np.arange(20)).actions.tolist()
    assert set(map(tuple, actions)) == {(0, 1), (1, 0)}


def test_a_policy_that_is_only_scored_shares_the_normaliser():
    run, replay = replay_on(register(Counter), {"normalize_observations": True})
    run.score_with(DeterministicPolicy(mlp(1, 1, small_config("td3")), run.task))
    replay.collect(6)
    assert run.actor.policy.normalizer.mean.tolist() == pytest.approx([1])


def test_misuse_of_the_parts_is_refused():
    buffer, priorities = ReplayBuffer(9, 1, 1), Priorities()
    first = Transition([0], [0], 1, [1], False, False, 0, None)
    priorities.add(buffer.add(first))
    with pytest.raises(TrainingError, match="same `envs`"):
        buffer.add(first._replace(env=1))
    with pytest.raises(IndexError):
        buffer.at(np.array([1]))
    with pytest.raises(TrainingError, match="not been added"):
        priorities.update([1], [2.0])
    with pytest.raises(UsageError, match="betas"):
        Adam(torch.nn.Linear(1, 1), learning_rate=1, betas=(0.9, 1))
