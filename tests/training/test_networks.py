"""Critics, normalisers, and acting with a policy."""

import numpy as np
import pytest
import torch
from training_helpers import (
    BOXES,
    OTHERS,
    Counter,
    evaluate,
    register,
    small_config,
)

from policybench.storage.policy_files import load_policy, save_policy
from policybench.training.acting import Actor
from policybench.training.networks import QFunction, ValueFunction, mlp, soft_update, target_copy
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


CHANGES = {
    "network": lambda policy: setattr(policy, "network", mlp(3, 1, small_config("sac"))),
    "activation": lambda policy: policy.network.__setitem__(1, torch.nn.ReLU()),
    "layer added": lambda policy: policy.network.append(torch.nn.Sigmoid()),
    "data": lambda policy: setattr(policy.network[2].weight, "data", torch.ones(1, 16)),
    "head": lambda policy: setattr(policy, "log_std", torch.nn.Parameter(torch.ones(1))),
    "hook": lambda policy: policy.network[0].register_forward_hook(lambda *call: -call[2]),
    "forward": lambda policy: setattr(policy.network[1], "forward", torch.sin),
    "normaliser": lambda policy: setattr(policy, "normalizer", Normalizer(3)),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("compiled", [False, True])
def test_acting_follows_a_changed_policy(change, compiled):
    policy = stochastic_policy(Task("Pendulum-v1"), small_config("ppo", initialization="uniform"))
    observations, noise = np.float32([[1, 2, 3], [0, -1, 2]]), np.float32([[1], [-1]])
    policy.normalizer.update(3 * observations)
    actor = Actor(policy, compiled)
    before = actor(observations, noise).copy()
    CHANGES[change](policy)
    actor.refresh()
    inputs = torch.tensor(policy.normalizer.normalize(observations)), torch.tensor(noise)
    expected = policy.choose(*inputs).detach().numpy()
    assert actor(observations, noise) == pytest.approx(expected, abs=1e-5)
    assert not np.allclose(before, expected)


def test_acting_is_in_evaluation_mode_and_leaves_each_layers_mode():
    layers = torch.nn.Linear(3, 1), torch.nn.BatchNorm1d(1), torch.nn.Dropout(1.0), torch.nn.Tanh()
    policy = DeterministicPolicy(torch.nn.Sequential(*layers), Task("Pendulum-v1"))
    layers[3].eval()
    assert Actor(policy).task_action(np.ones(3, np.float32), None) != 0
    assert [layer.training for layer in layers] == [True, True, True, False]
    assert layers[1].num_batches_tracked == 0


def test_a_copy_of_a_critic_predicts_with_its_own_weights_and_the_shared_scale():
    critic, observations = ValueFunction(Task("Pendulum-v1"), small_config("ppo")), torch.ones(1, 3)
    before = critic.predict(observations)
    target = target_copy(critic)
    critic.network[-1].bias.data += 1
    critic.returns.observe(torch.tensor([8.0, 12.0]))
    assert target.predict(observations) == pytest.approx(2 * before + 10)
    assert critic.predict(observations) == pytest.approx(2 * before + 12)


def test_a_target_follows_buffers():
    source = torch.nn.BatchNorm1d(1, momentum=1)
    target = target_copy(source)
    source(torch.tensor([[1.0], [3.0]]))
    soft_update(target, source, 0.1)
    assert (target.running_mean, target.running_var, target.num_batches_tracked) == (2, 2, 1)


def test_a_distribution_that_is_kept_does_not_change():
    policy = stochastic_policy(Task("Pendulum-v1"), small_config("ppo", initial_log_std=0.0))
    with torch.no_grad():
        old = policy(torch.zeros(1, 3))
        policy.log_std += 1
        assert old.kl(policy(torch.zeros(1, 3))) == pytest.approx(0.5 + np.exp(-2) / 2)


def test_a_state_dict_holds_only_tensors_and_carries_the_statistics():
    policy, other = (stochastic_policy(Task("Pendulum-v1"), small_config("ppo")) for _ in "ab")
    policy.normalizer.update(np.array([[8.0] * 3, [12.0] * 3]))
    other.load_state_dict({name: value.clone() for name, value in policy.state_dict().items()})
    assert other.normalizer.count == 2
    assert other.normalizer.normalize(np.float32([12, 10, 6])).tolist() == [1, 0, -2]


@pytest.mark.parametrize("change", ["hook", "forward"])
def test_a_policy_that_its_layers_do_not_describe_is_not_loaded_as_another(change, tmp_path):
    task = Task("Pendulum-v1")
    CHANGES[change](policy := stochastic_policy(task, small_config("ppo")))
    save_policy(tmp_path, policy, task)
    observation = np.float32([0.6, 0.8, -2])
    assert load_policy(tmp_path)(observation) == Actor(policy).task_action(observation, None)
