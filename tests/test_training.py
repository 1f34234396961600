"""Faults that other libraries have had, ruled out through the real collectors and algorithms."""

import random

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from training_helpers import (
    ALGORITHMS,
    OFF_POLICY,
    ON_POLICY,
    Counter,
    algorithm,
    new_run,
    register,
    small_config,
    train,
    weights,
)

from policybench.checking.subject import Snapshot, outcome
from policybench.errors import TrainingError, UsageError
from policybench.running.policy_files import load_policy, save_policy
from policybench.training.acting import Actor
from policybench.training.environments import Environments
from policybench.training.evaluation import evaluate
from policybench.training.networks import QFunction, ValueFunction, mlp
from policybench.training.normalizers import Normalizer
from policybench.training.policies import (
    DeterministicPolicy,
    SquashedGaussianPolicy,
    stochastic_policy,
)
from policybench.training.replay import Replay
from policybench.training.rollouts import Collector
from policybench.training.spaces import action_codec
from policybench.training.tasks import Task


def collector(task, steps=1000, **settings):
    run, config = (
        new_run(task, steps),
        small_config("ppo", normalize_observations=False, **settings),
    )
    return Collector(run, stochastic_policy(run.task, config), config)


@pytest.mark.parametrize(
    ("ending", "bootstrap", "terminated"),
    [("terminated", True, 1), ("truncated", True, 0), ("both", True, 1), ("truncated", False, 1)],
)
def test_collectors_keep_episodes_apart(ending, bootstrap, terminated):
    task = register(Counter, ending=ending)
    rollout = collector(task, bootstrap_time_limits=bootstrap).collect(9)
    assert rollout.observations.ravel().tolist() == [0, 1, 2, 0, 1, 0, 1, 2, 0]
    assert rollout.next_observations.ravel().tolist() == [1, 2, 3, 1, 2, 1, 2, 3, 1]
    assert rollout.rewards.tolist() == [1, 2, 3, 1, 2, 1, 2, 3, 1]
    assert rollout.times.tolist() == [0, 1, 2, 0, 1, 0, 1, 2, 0]
    assert rollout.terminated.tolist() == [0, 0, terminated, 0, 0, 0, 0, terminated, 0]
    assert rollout.last.tolist() == [0, 0, 1, 0, 1, 0, 0, 1, 1]

    run = new_run(task)
    config = small_config("td3", buffer_size=7, batch_size=200, bootstrap_time_limits=bootstrap)
    replay = Replay(run, DeterministicPolicy(mlp(1, 1, config), run.task), config)
    replay.collect(50)  # wraps the buffer
    [(_, batch)] = replay.batches(1)
    columns = (
        batch.observations[:, 0],
        batch.next_observations[:, 0],
        batch.rewards,
        batch.terminated,
    )
    stored = set(map(tuple, torch.stack(columns, 1).tolist()))
    assert stored == {(0, 1, 1, 0), (1, 2, 2, 0), (2, 3, 3, terminated)}


def test_whole_episodes_end_with_their_episodes():
    rollout = collector(register(Counter)).collect(7, whole_episodes=True)
    assert rollout.rewards.tolist() == [1, 2, 3] * 4


def test_rewards_are_scaled_by_the_spread_of_their_discounted_sum():
    rollout = collector(register(Counter), envs=1, gamma=0.5, normalize_rewards=True).collect(6)
    assert rollout.rewards.tolist() == pytest.approx(np.tile([1, 2, 3], 2) / np.std([1, 2.5, 4.25]))


@pytest.mark.parametrize("name", ALGORITHMS)
def test_budget_grid_and_episode_statistics(name):
    seen = []
    run = train(name, register(Counter, seen=seen), 250, {"envs": 4}, eval_every=100)
    assert len(seen) == 250 + 3 * 3  # and one episode for each evaluation
    assert run.evaluations == [{"step": step, "return": 6} for step in (100, 200, 250)]
    episodes = np.reshape(run.environments.episodes, (-1, 3))
    assert len(episodes) >= 80 and (episodes[:, 1:] == [6, 3]).all()


@pytest.mark.parametrize("name", ALGORITHMS)
@pytest.mark.parametrize("steps", [1, 65])
def test_batches_of_one_and_one_step_episodes_stay_finite(name, steps):
    settings = {
        "rollout_steps": 65,
        "minibatch_size": 64,
        "batch_size": 1,
        "normalize_advantages": True,
    }
    assert weights(train(name, register(Counter, length=1), steps, settings)).isfinite().all()


def test_a2c_can_scale_its_targets_by_earlier_returns_without_centring(monkeypatch):
    a2c, seen = algorithm("a2c"), []
    value_loss = a2c.value_loss
    monkeypatch.setattr(a2c, "value_loss", lambda *pair: seen.append(pair[1]) or value_loss(*pair))
    whole_episodes = {"envs": 1, "rollout_steps": 3, "gamma": 1.0, "gae_lambda": 1.0}
    train("a2c", register(Counter), 6, whole_episodes | {"center_returns": False})
    returns = np.array([6, 5, 3])
    assert seen[0].tolist() == pytest.approx(returns)
    assert seen[1].tolist() == pytest.approx(returns / (14 / 9) ** 0.5)


def test_critics_give_one_number_per_row():
    task, config = Task("Pendulum-v1"), small_config("ppo")
    assert ValueFunction(task, config)(torch.zeros(5, 3)).shape == (5,)
    assert ValueFunction(task, config).predict(torch.zeros(1, 3)).shape == (1,)
    assert QFunction(task, config)(torch.zeros(5, 3), torch.zeros(5, 1)).shape == (5,)


def test_actions_are_scaled_once_and_clipped_per_dimension():
    assert action_codec(spaces.Box(2, 6, (1,))).to_task(np.zeros((1, 1))).tolist() == [[4]]
    uneven = action_codec(spaces.Box(np.float32([-1, 0]), np.float32([1, 10])))
    assert uneven.to_task(np.float32([[5, 0], [0, 5]])).tolist() == [[1, 5], [0, 10]]
    open_ended = action_codec(spaces.Box(np.float32([-np.inf, 1]), np.float32([np.inf, np.inf])))
    assert open_ended.to_task(np.float32([[-7, -7], [7, 7]])).tolist() == [[-7, 1], [7, 8]]


BOXES = [
    spaces.Box(0.1, 0.7, (2, 3), np.float64),
    spaces.Box(-3, 5, ()),
    spaces.Box(np.float32([0.1, 2]), np.float32([0.3, 2])),
]
OTHERS = [
    spaces.Discrete(3, start=-1),
    spaces.MultiDiscrete([[2, 3], [4, 1]], start=[[1, -5], [0, 7]]),
    spaces.MultiBinary([2, 2]),
    spaces.Box(-1, 2, (2,), np.int64),
    spaces.Box(-np.inf, np.inf, (2,)),
]


@pytest.mark.parametrize("name", ALGORITHMS)
def test_any_usual_action_space_trains_or_is_refused(name, tmp_path):
    for space in BOXES + OTHERS:
        seen = []
        task = register(Counter, action_space=space, seen=seen)  # asserts on any action outside
        if name in OFF_POLICY and space in OTHERS:
            with pytest.raises(UsageError, match="needs continuous actions with finite bounds"):
                train(name, task)
            assert not seen
            continue
        run = train(name, task, 70)
        if space == OTHERS[0]:
            assert {int(action) for action in seen} == {-1, 0, 1}
        save_policy(tmp_path, run.actor.policy, run.task)
        action = load_policy(tmp_path)([2.0])
        assert space.contains(action) and np.array_equal(action, seen[-1])


class Structured(gymnasium.Env):
    action_space = spaces.Box(-1, 1, (1,))
    observation_space = spaces.Dict(
        [
            ("z", spaces.Discrete(3, start=4)),
            ("a", spaces.Tuple([spaces.Box(0, 1, (2, 2)), spaces.MultiBinary(2)])),
        ]
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step([0])[0], {}

    def step(self, action):
        rng = self.np_random
        observation = {"a": (rng.random((2, 2)), rng.integers(2, size=2)), "z": rng.integers(4, 7)}
        return observation, action[0], False, False, {}


@pytest.mark.parametrize("name", ["ppo", "sac"])
def test_structured_observations_equal_their_flattened_twin(name, tmp_path):
    twin = register(lambda: gymnasium.wrappers.FlattenObservation(Structured()), 10)
    run = train(name, register(Structured, 10))
    assert torch.equal(weights(run), weights(train(name, twin)))
    save_policy(tmp_path, run.actor.policy, run.task)
    observation, _ = Structured().reset(seed=1)
    flat = spaces.flatten(Structured.observation_space, observation).astype(np.float32)
    assert load_policy(tmp_path)(observation) == run.actor.task_action(flat, None)


class Unruly(gymnasium.Env):
    """Global streams, memory across episodes, lists, array rewards, and a changed action."""

    observation_space, action_space = spaces.Box(-9, 9, (2,)), spaces.Box(-1, 1, (1,))
    episodes = 0

    def reset(self, *, seed=None, options=None):
        self.episodes += 1
        return [np.random.rand(), self.np_random.random()], {}

    def step(self, action):
        action *= 0.5
        return (random.random(), 1), action * self.episodes, int(np.random.rand() < 0.2), None, {}


@pytest.mark.parametrize("name", ["a3c", "ppo", "td3"])
def test_a_hand_written_environment_repeats_and_resumes(name):
    task, snapshot = register(Unruly), Snapshot()
    unbroken = outcome(train(name, task, 200, keeper=snapshot))
    assert outcome(train(name, task, 200, eval_every=10)) == unbroken
    assert snapshot.taken and outcome(train(name, task, 200, keeper=snapshot)) == unbroken


def test_an_endless_task_gets_a_time_limit():
    assert train("ppo", register(Counter, length=-1), 10).evaluations[0]["return"] == 50_005_000


class Faulty(Counter):
    def __init__(self, fault):
        super().__init__(length=50)
        self.fault = fault

    def step(self, action):
        result = list(super().step(action))
        if self.count[0] == 30:
            result[self.fault[0]] = self.fault[1]
        return result


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", ["reinforce", "ppo", "sac"])
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ((0, [np.nan]), "at step 30: .* observation with a NaN"),
        ((0, [np.inf]), "at step 30: .* observation with a NaN or infinity"),
        ((0, [1, 2]), "at step 30: an observation has 2 numbers"),
        ((1, -np.inf), "at step 30: .* reward -inf"),
        ((1, 1e300), r"at step \d+: \w+ is (nan|-?inf)"),
    ],
)
def test_a_number_that_is_not_finite_fails_the_run_at_once(name, fault, message):
    with pytest.raises(TrainingError, match=message):
        train(name, register(Faulty, fault=fault), 100, {"envs": 1}, compiled=True)


def test_no_two_environments_share_a_stream():
    task, firsts = Task("CartPole-v1"), set()
    for seed in range(10):
        for purpose in ("training", "evaluation at 100"):
            group = Environments(task, seed, purpose)
            firsts |= {group.add().observation.tobytes() for _ in range(4)}
    assert len(firsts) == 80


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


def test_the_normalizer_matches_numpy_and_is_saved_with_its_policy(tmp_path):
    samples, normalizer = np.random.default_rng(0).normal(1e3, 2, (100, 3)), Normalizer(3)
    for part in np.split(samples, [1, 8, 50]):
        normalizer.update(part)
    assert normalizer.mean == pytest.approx(samples.mean(0))
    assert normalizer.variance == pytest.approx(samples.var(0))

    task = Task(register(Counter))
    policy = stochastic_policy(task, small_config("ppo"))
    policy.normalizer.update(np.array([[8.0], [12.0]]))
    save_policy(tmp_path, policy, task)
    actor = load_policy(tmp_path).actor
    evaluate(actor.task_action, task, seed=0, step=1, episodes=2, sampled=True)
    assert actor.policy.normalizer.normalize(np.float32([12])).tolist() == [1]


@pytest.mark.parametrize("kind", ["categorical", "gaussian", "squashed", "deterministic"])
@pytest.mark.parametrize("compiled", [False, True])
def test_fast_acting_agrees_with_pytorch(kind, compiled):
    space = OTHERS[1] if kind == "categorical" else BOXES[0]
    task, config = Task(register(Counter, action_space=space)), small_config("sac")
    policy = {
        "squashed": lambda: SquashedGaussianPolicy(mlp(1, 12, config), task),
        "deterministic": lambda: DeterministicPolicy(mlp(1, 6, config), task, 0.5),
    }.get(kind, lambda: stochastic_policy(task, small_config("ppo", initialization="uniform")))()
    actor, rng = Actor(policy, compiled), np.random.default_rng(0)
    for _ in range(3):  # the statistics change under the actor
        observations, noise = rng.normal(0, 50, (20, 1)).astype(np.float32), policy.noise(rng, 20)
        inputs = torch.tensor(policy.normalizer.normalize(observations)), torch.tensor(noise)
        assert actor(observations, noise) == pytest.approx(
            policy.choose(*inputs).detach().numpy(), abs=1e-4
        )
        policy.normalizer.update(rng.normal(size=(5, 1)))


def test_discrete_actions_are_drawn_with_their_probabilities():
    policy = stochastic_policy(Task("Acrobot-v1"), small_config("ppo"))
    policy.network[-1].bias.data = torch.tensor([0.7, 0.2, 0.1]).log()
    actions = Actor(policy)(
        np.zeros((20_000, 6), np.float32), policy.noise(np.random.default_rng(0), 20_000)
    )
    assert actions.mean(0) == pytest.approx([0.7, 0.2, 0.1], abs=0.01)


@pytest.mark.parametrize("name", ALGORITHMS)
def test_every_switch_changes_the_training_and_resumes(name):
    alternatives = {
        "activation": "relu" if name in ON_POLICY else "tanh",
        "initialization": "uniform" if name in ON_POLICY else "orthogonal",
        "action_bound": "tanh",
        "decay_steps": 1000,
        "credit": "whole_trajectory",
        "baseline": "none" if name == "reinforce" else "optimal",
        "advantage": "k_step",
        "objective": "kl_penalty",
        "value_clip": 1e-4,
        "entropy_weight": 0.1,
        "step_size": 0.1,
        "smoothing_noise": 0.0,
        "reward_scale": 5.0,
    }
    task = register(lambda: gymnasium.make("Pendulum-v1").unwrapped, 15)
    usual, defaults = weights(train(name, task, 140)), vars(small_config(name))
    changes = {key: not value for key, value in defaults.items() if isinstance(value, bool)}
    changes |= {key: value for key, value in alternatives.items() if key in defaults}
    changes.pop("measure_value_bias", None)
    for key, value in changes.items():
        snapshot = Snapshot()
        changed = train(name, task, 140, {key: value}, keeper=snapshot)
        assert not torch.equal(weights(changed), usual), key
        assert outcome(train(name, task, 140, {key: value}, keeper=snapshot)) == outcome(changed), (
            key
        )


@pytest.mark.parametrize("name", ["ddpg", "td3"])
def test_value_bias_is_measured_past_the_time_limit_and_changes_nothing(name):
    class Steady(Counter):
        def step(self, action):
            return super().step(action)[0], 1, False, False, {}

    task = register(Steady, 5)
    measured = train(name, task, settings={"gamma": 0.5, "measure_value_bias": True})
    assert measured.evaluations[0]["value_monte_carlo"] == pytest.approx(2, abs=0.002)
    assert torch.equal(weights(measured), weights(train(name, task, settings={"gamma": 0.5})))
