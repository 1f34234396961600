"""The updates of a real run, against the same losses written out in NumPy."""

import numpy as np
import pytest
import torch
from scipy import stats
from torch.utils._pytree import tree_map_only
from training_helpers import algorithm, new_run, small_config

from policybench.training.run import Run


def forward(network, x, activation):
    """In float64, from a copy of the weights."""
    *hidden, (weight, bias) = network
    for w, b in hidden:
        x = activation(x @ w.T + b)
    return x @ weight.T + bias


def layers(module):
    values = [weight.detach().double().numpy().copy() for weight in module.network.parameters()]
    return list(zip(values[::2], values[1::2], strict=True))


def relu(x):
    return np.maximum(x, 0)


class Stop(Exception):
    pass


def spy_on_updates(monkeypatch, name, calls, before, **settings):
    """Runs an algorithm up to `calls` updates. For each: what `before` saw, arguments and logs.

    `before` is given the policy, and whatever the algorithm passed to `run.iterations`.
    """
    records, state = [], []
    real_update, real_iterations = Run.update, Run.iterations

    def iterations(run, *holders):
        state.extend(holders)
        return real_iterations(run, *holders)

    def update(run, function):
        step = real_update(run, function)

        def spied(*arguments):
            seen = before(run.actor.policy, *state)
            arrays = tree_map_only(torch.Tensor, lambda t: t.double().numpy(), arguments)
            records.append((seen, arrays, step(*arguments)))
            if len(records) == calls:
                raise Stop

        return spied

    monkeypatch.setattr(Run, "iterations", iterations)
    monkeypatch.setattr(Run, "update", update)
    with pytest.raises(Stop):
        run = new_run("InvertedDoublePendulum-v5", 1000, compiled=True)
        run.execute(algorithm(name).train, small_config(name, **settings))
    return records


@pytest.mark.parametrize("objective", ["clip", "kl_penalty"])
def test_ppo_losses_agree_with_numpy(monkeypatch, objective):
    def before(policy, critic, *_):
        return layers(policy), policy.log_std.detach().exp().numpy().copy(), layers(critic)

    settings = {"learning_rate": 0.03, "epochs": 4, "objective": objective}
    (actor, std, critic), batch, logged = spy_on_updates(monkeypatch, "ppo", 4, before, **settings)[
        -1
    ]
    observations, actions, old, old_log_probs, _, advantages, targets = batch
    old_mean, old_std, mean = old[:, :1], np.exp(old[:, 1:]), forward(actor, observations, np.tanh)
    assert old_log_probs == pytest.approx(
        stats.norm.logpdf(actions, old_mean, old_std)[:, 0], abs=1e-5
    )
    ratios = (stats.norm.pdf(actions, mean, std) / stats.norm.pdf(actions, old_mean, old_std))[:, 0]
    advantages = stats.zscore(advantages)
    if objective == "clip":
        gains = advantages * np.where(
            advantages > 0, np.minimum(ratios, 1.2), np.maximum(ratios, 0.8)
        )
    else:
        kl = np.log(std / old_std) + (old_std**2 + (old_mean - mean) ** 2) / (2 * std**2) - 0.5
        gains = advantages * ratios - kl[:, 0]
    assert 0 < logged["clip_fraction"] == pytest.approx(np.mean(abs(ratios - 1) > 0.2))
    assert logged["policy_loss"] == pytest.approx(-gains.mean(), abs=1e-5)
    errors = forward(critic, observations, np.tanh)[:, 0] - targets
    assert logged["value_loss"] == pytest.approx(np.mean(errors**2), rel=1e-4)
    assert logged["entropy"] == pytest.approx(stats.norm(0, std).entropy().sum(), rel=1e-5)


def td3_networks(policy, critics, target_policy, target_critics, *_):
    return {
        "policy": layers(policy),
        "critics": [layers(critic) for critic in critics],
        "target_policy": layers(target_policy),
        "target_critics": [layers(critic) for critic in target_critics],
    }


def sac_networks(policy, critics, target_critics, log_temperature, *_):
    return {
        "policy": layers(policy),
        "critics": [layers(critic) for critic in critics],
        "target_critics": [layers(critic) for critic in target_critics],
        "temperature": float(log_temperature.detach().exp()),
    }


def q(critics, observations, actions):
    return np.array([forward(c, np.hstack([observations, actions]), relu)[:, 0] for c in critics])


def test_td3_losses_agree_with_numpy(monkeypatch):
    records = spy_on_updates(
        monkeypatch, "td3", 30, td3_networks, learning_rate=0.01, batch_size=64
    )
    nets, (batch, noise), logged = records[-2]
    assert 0 < batch.terminated.mean() < 1
    actions = np.tanh(forward(nets["target_policy"], batch.next_observations, relu))
    actions = np.clip(actions + np.clip(0.2 * noise, -0.5, 0.5), -1, 1)
    next_q = q(nets["target_critics"], batch.next_observations, actions).min(0)
    targets = batch.rewards + np.where(batch.terminated, 0, 0.99 * next_q)
    errors = q(nets["critics"], batch.observations, batch.actions) - targets
    assert logged["q_loss"] == pytest.approx((errors**2).mean(1).sum(), rel=1e-5)

    nets, (observations,), logged = records[-1]
    actions = np.tanh(forward(nets["policy"], observations, relu))
    assert logged["policy_loss"] == pytest.approx(
        -q(nets["critics"], observations, actions)[0].mean(), rel=1e-5
    )


def test_sac_losses_agree_with_numpy(monkeypatch):
    def soft_value(nets, critics, observations, noise):
        mean, log_std = np.hsplit(forward(nets["policy"], observations, relu), 2)
        drawn = mean + np.exp(log_std) * noise
        log_probs = np.sum(
            stats.norm.logpdf(drawn, mean, np.exp(log_std)) + 2 * np.log(np.cosh(drawn)), 1
        )
        return (
            q(nets[critics], observations, np.tanh(drawn)).min(0) - nets["temperature"] * log_probs
        )

    records = spy_on_updates(
        monkeypatch, "sac", 10, sac_networks, learning_rate=0.01, batch_size=64
    )
    nets, (batch, noise, _), logged = records[-2]
    next_values = soft_value(nets, "target_critics", batch.next_observations, noise[:64])
    targets = batch.rewards + np.where(batch.terminated, 0, 0.99 * next_values)
    errors = q(nets["critics"], batch.observations, batch.actions) - targets
    assert logged["q_loss"] == pytest.approx((errors**2).mean(1).sum() / 2, rel=1e-5)

    nets["critics"] = records[-1][0]["critics"]  # the policy's loss uses the critics just updated
    assert logged["policy_loss"] == pytest.approx(
        -soft_value(nets, "critics", batch.observations, noise[64:]).mean(), rel=1e-5
    )
    assert logged["entropy"] > -1 and logged["temperature"] < 1  # above its target, so α has fallen


@pytest.mark.parametrize(("name", "networks"), [("td3", 2), ("sac", 1), ("sac_v", 1)])
def test_target_updates_count_gradient_steps(monkeypatch, name, networks):
    moves = []
    monkeypatch.setattr(algorithm(name), "soft_update", lambda *_: moves.append(1))
    timing = {"collect_steps": 1, "gradient_steps": 3, "policy_delay": 4, "target_interval": 4}
    new_run("Pendulum-v1", 4).execute(
        algorithm(name).train, small_config(name, warmup_steps=0, **timing)
    )
    assert len(moves) == 3 * networks
