"""Conjugate gradient, Fisher products and the steps that they give."""

import numpy as np
import pytest
import torch
from torch import tensor
from training_helpers import algorithm, copies, floats, new_run, small_config

from policybench.training import rollouts
from policybench.training.optimizers import Weights
from policybench.training.policies import stochastic_policy


def policy_and_rollout(task, name="trpo"):
    run, config = new_run(task, 1000), small_config(name, hidden_sizes=(4,))
    policy = stochastic_policy(run.task, config)
    torch.nn.init.normal_(policy.network[-1].weight)
    return config, policy, Weights(policy), rollouts.Collector(run, policy, config).collect(64)


@copies("conjugate_gradient")
def test_conjugate_gradient_solves_and_survives_no_curvature(conjugate_gradient):
    matrix = tensor([[4.0, 1], [1, 3]])
    assert conjugate_gradient(matrix.mv, floats(1, 2), 10).tolist() == pytest.approx(
        [1 / 11, 7 / 11]
    )
    assert conjugate_gradient((-matrix).mv, floats(1, 2), 10).tolist() == [0, 0]
    assert conjugate_gradient(matrix.mv, floats(0, 0), 10).tolist() == [0, 0]


@copies("fisher_product")
@pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1"])
def test_fisher_product_equals_the_explicit_matrix(fisher_product, task):
    _, policy, weights, rollout = policy_and_rollout(task)
    fisher = torch.zeros(len(weights.vector), len(weights.vector))
    observations = rollout.observations[:8]
    for observation in observations[:, None]:  # E[∇ln π ∇ln πᵀ], by an exact sum over actions
        if task == "CartPole-v1":
            actions = torch.eye(2)[:, None]
            chances = policy(observation).parameters.exp().detach()[0].tolist()
        else:
            nodes, chances = np.polynomial.hermite_e.hermegauss(5)
            actions = [policy(observation).sample(tensor(float(z))).detach() for z in nodes]
            chances = chances / chances.sum()
        for action, chance in zip(actions, chances, strict=True):
            score = weights.gradient(policy(observation).log_prob(action).sum())
            fisher += chance * score.outer(score) / len(observations)
    old = policy.distribution(policy(observations).parameters.detach())
    product = fisher_product(weights, old.kl(policy(observations)).mean(), 0.1)
    vector = torch.randn_like(weights.vector)
    assert torch.allclose(product(vector), fisher @ vector + 0.1 * vector, atol=1e-4)


@pytest.mark.parametrize(("name", "step"), [("npg", "natural_step"), ("trpo", "trust_region_step")])
def test_a_natural_step_moves_every_tensor_unless_advantages_are_zero(name, step):
    config, policy, weights, rollout = policy_and_rollout("Pendulum-v1", name)
    step, before = getattr(algorithm(name), step), [w.clone() for w in policy.parameters()]
    step(config, policy, weights, rollout, torch.zeros(64))
    assert all(map(torch.equal, before, policy.parameters()))
    logged = step(config, policy, weights, rollout, torch.randn(64))
    assert not any(map(torch.equal, before, policy.parameters()))
    assert 0.003 < logged["kl"] <= (0.01 if name == "trpo" else 0.013)


def test_trpo_undoes_a_rejected_step(monkeypatch):
    trpo = algorithm("trpo")
    config, policy, weights, rollout = policy_and_rollout("Pendulum-v1")
    real, before = trpo.surrogate, weights.vector.clone()
    # The search runs without gradients, so this makes every candidate worse.
    monkeypatch.setattr(trpo, "surrogate", lambda *a: real(*a) - (not torch.is_grad_enabled()) * 9)
    assert (
        trpo.trust_region_step(config, policy, weights, rollout, torch.randn(64))["step_share"] == 0
    )
    assert torch.equal(before, weights.vector)


def test_score_norms_equal_one_gradient_at_a_time():
    _, policy, weights, rollout = policy_and_rollout("Pendulum-v1")
    norms = algorithm("reinforce_baseline").squared_score_norms(
        policy, rollout.observations, rollout.actions
    )
    for row in (0, 63):
        score = weights.gradient(policy(rollout.observations[row]).log_prob(rollout.actions[row]))
        assert torch.isclose(norms[row], score @ score)
