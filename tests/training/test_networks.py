"""Critics, normalisers, and acting with a policy."""

import numpy as np
import pytest
import torch
from training_helpers import (
    BOXES,
    OTHERS,
    Counter,
    register,
    small_config,
)

from policybench.storage.policy_files import load_policy, save_policy
from policybench.training.acting import Actor
from policybench.training.evaluation import evaluate
from policybench.training.networks import QFunction, ValueFunction, mlp
from policybench.training.normalizers import Normalizer
from policybench.training.policies import (
    DeterministicPolicy,
    SquashedGaussianPolicy,
    stochastic_policy,
)
from policybench.training.tasks import Task


def test_critics_give_one_number_per_row():
    task, config = Task("Pendulum-v1"), small_config("ppo")
    assert ValueFunction(task, config)(torch.zeros(5, 3)).shape == (5,)
    assert ValueFunction(task, config).predict(torch.zeros(1, 3)).shape == (1,)
    assert QFunction(task, config)(torch.zeros(5, 3), torch.zeros(5, 1)).shape == (5,)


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
