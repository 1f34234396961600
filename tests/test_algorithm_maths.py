"""Estimators and losses against known values, and against NumPy and SciPy on the same batch."""

import inspect

import numpy as np
import pytest
import torch
from scipy import stats
from torch import tensor
from torch.utils._pytree import tree_map_only
from training_helpers import ALGORITHMS, algorithm, new_run, small_config

from policybench.training import rollouts
from policybench.training.distributions import Categorical, Gaussian, squashed_sample
from policybench.training.optimizers import Adam, RMSProp, Weights
from policybench.training.policies import stochastic_policy
from policybench.training.run import Run


def copies(function):
    names = [name for name in ALGORITHMS if hasattr(algorithm(name), function)]
    return pytest.mark.parametrize(
        function, [getattr(algorithm(n), function) for n in names], ids=names
    )


def floats(*values):
    return tensor(values, dtype=torch.float32)


# Rewards, values, and then next values, terminated and last for each way in which step 1 can end.
F = floats(1, 2, 3), floats(1, 2, 3)
ENDINGS = {
    "goes on": ((floats(2, 3, 4), floats(0, 0, 0), floats(0, 0, 1)), [1.5, 2, 2], [3.25, 4.5, 5]),
    "terminated": ((floats(2, 10, 4), floats(0, 1, 0), floats(0, 1, 1)), [1, 0, 2], [2, 2, 5]),
    "truncated": ((floats(2, 10, 4), floats(0, 0, 0), floats(0, 1, 1)), [2.25, 5, 2], [4.5, 7, 5]),
}


@copies("gae")
@pytest.mark.parametrize("ending", ENDINGS)
def test_gae_has_the_known_values(gae, ending):
    flags, advantages, _ = ENDINGS[ending]
    assert gae(*F, *flags, 0.5, 0.5).tolist() == advantages


@pytest.mark.parametrize("ending", ENDINGS)
def test_returns_have_the_known_values(ending):
    flags, _, returns = ENDINGS[ending]
    for function in (
        algorithm("reinforce").rewards_to_go,
        algorithm("reinforce_baseline").rewards_to_go,
        algorithm("a3c").k_step_returns,
    ):
        assert function(F[0], *flags, 0.5).tolist() == returns


@copies("gae")
@pytest.mark.parametrize("seed", range(3))
def test_gae_and_k_steps_equal_their_defining_sums(gae, seed):
    rng = np.random.default_rng(seed)
    rewards, values, next_values = rng.normal(size=(3, 40))
    terminated = rng.random(40) < 0.1
    last = terminated | (rng.random(40) < 0.1) | (np.arange(40) == 39)
    deltas = rewards + 0.9 * np.where(terminated, 0, next_values) - values

    def summed(decay, terms):
        ends = [min(t + np.argmax(last[t:]) + 1, t + terms) for t in range(40)]
        return [deltas[t:end] @ decay ** np.arange(end - t) for t, end in enumerate(ends)]

    inputs = [
        tensor(x, dtype=torch.float64) for x in (rewards, values, next_values, terminated, last)
    ]
    assert gae(*inputs, 0.9, 0.7).tolist() == pytest.approx(summed(0.63, 40))
    k_steps = algorithm("a2c").k_step_advantages(tensor(deltas), inputs[-1], 0.9, 3)
    assert k_steps.tolist() == pytest.approx(summed(0.9, 3))


def test_whole_trajectory_returns_repeat_each_episodes_first():
    spread = algorithm("reinforce").whole_trajectory_returns(
        floats(5, 4, 3, 9, 7), floats(0, 1, 1, 0, 1)
    )
    assert spread.tolist() == [5, 5, 3, 9, 9]


@copies("td_target")
def test_only_a_terminal_state_stops_the_bootstrap(td_target):
    next_q = floats(10, 10)
    if inspect.getmodule(td_target) is algorithm("td3"):
        next_q = [floats(10, 12), floats(11, 10)]
    assert td_target(floats(1, 1), next_q, floats(0, 1), 0.9).tolist() == [10, 1]


@copies("standardize")
def test_one_or_equal_advantages_standardize_to_zero(standardize):
    assert standardize(floats(3)).tolist() == [0]
    assert standardize(floats(2, 2)).tolist() == [0, 0]
    assert standardize(floats(1, 5)).tolist() == [-1, 1]


def test_ppo_value_clip_and_beta():
    ppo = algorithm("ppo")
    assert ppo.value_loss(floats(1, 3), floats(0, 0), floats(1, 3), 0) == 0
    assert ppo.value_loss(floats(1), floats(0), floats(1), 0.25) == 0.75**2
    assert [ppo.adapted_beta(1, kl, 0.01) for kl in (0.006, 0.01, 0.016)] == [0.5, 1, 2]


def test_smoothing_noise_is_per_row_and_scales_with_the_bounds():
    noise = torch.randn(10_000, 1, generator=torch.Generator().manual_seed(0))
    offsets = 10 * algorithm("td3").smoothed(torch.zeros(10_000, 1), noise, 0.2, 0.5)
    assert float(offsets.std()) == pytest.approx(1.98, abs=0.04)
    assert offsets.abs().max() == 5
    assert algorithm("td3").smoothed(floats(0.9, -0.9), floats(2, -2), 0.2, 0.5).tolist() == [1, -1]


def test_squashed_log_probabilities():
    mean = torch.zeros(3, 1, requires_grad=True)
    _, log_probs = squashed_sample(mean, torch.zeros(3, 1), floats(0, 1, 20)[:, None])
    saturated = stats.norm.logpdf(20) + 38.6137
    assert log_probs.tolist() == pytest.approx([-0.918939, -0.551377, saturated], rel=1e-6)
    assert torch.autograd.grad(log_probs.sum(), mean)[0].isfinite().all()


def test_distributions_agree_with_torch():
    torch.manual_seed(0)
    a, b, c, d, noise = torch.randn(5, 7, 5)
    reference = torch.distributions
    ours, other = Gaussian(a, b), Gaussian(c, d)
    theirs, their_other = reference.Normal(a, b.exp()), reference.Normal(c, d.exp())
    assert torch.allclose(ours.log_prob(noise), theirs.log_prob(noise).sum(-1))
    assert torch.allclose(ours.entropy(), theirs.entropy().sum(-1))
    assert torch.allclose(ours.kl(other), reference.kl_divergence(theirs, their_other).sum(-1))

    ours, other = Categorical(a, [2, 3]), Categorical(c, [2, 3])
    parts, other_parts = (
        [reference.Categorical(logits=p) for p in x.split([2, 3], 1)] for x in (a, c)
    )
    action = ours.sample(noise)
    choices = [one_hot.argmax(1) for one_hot in action.split([2, 3], 1)]
    assert torch.allclose(
        ours.log_prob(action), sum(map(reference.Categorical.log_prob, parts, choices))
    )
    assert torch.allclose(ours.entropy(), sum(part.entropy() for part in parts))
    assert torch.allclose(ours.kl(other), sum(map(reference.kl_divergence, parts, other_parts)))


@pytest.mark.parametrize(
    ("ours", "theirs"), [(Adam, torch.optim.Adam), (RMSProp, torch.optim.RMSprop)]
)
def test_optimizers_agree_with_torch(ours, theirs):
    first, second = (torch.nn.Parameter(floats(1, -2, 3)) for _ in range(2))
    optimizer, reference = ours(first, learning_rate=0.1, max_grad_norm=9), theirs([second], 0.1)
    for _ in range(20):
        optimizer.minimize((first**4).sum())
        reference.zero_grad()
        (second**4).sum().backward()
        torch.nn.utils.clip_grad_norm_(second, 9)
        reference.step()
    assert torch.allclose(first, second, atol=1e-5)


# The first update of a real run, against the same losses written out in NumPy.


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
    """Runs an algorithm up to `calls` updates: what `before` saw, the arguments, and the logs."""
    records, real_update = [], Run.update

    def update(run, function):
        step = real_update(run, function)

        def spied(*arguments):
            scope = inspect.getclosurevars(function).nonlocals
            for inner in list(filter(inspect.isfunction, scope.values())):
                scope |= inspect.getclosurevars(inner).nonlocals
            seen = before(scope)
            arrays = tree_map_only(torch.Tensor, lambda t: t.double().numpy(), arguments)
            records.append((seen, arrays, step(*arguments)))
            if len(records) == calls:
                raise Stop

        return spied

    monkeypatch.setattr(Run, "update", update)
    with pytest.raises(Stop):
        run = new_run("InvertedDoublePendulum-v5", 1000, compiled=True)
        run.execute(algorithm(name).train, small_config(name, **settings))
    return records


@pytest.mark.parametrize("objective", ["clip", "kl_penalty"])
def test_ppo_losses_agree_with_numpy(monkeypatch, objective):
    def before(scope):
        policy = scope["policy"]
        return layers(policy), policy.log_std.detach().exp().numpy().copy(), layers(scope["critic"])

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


def networks_in(scope):
    seen = {
        name: [layers(c) for c in scope[name]]
        for name in ("critics", "target_critics")
        if name in scope
    }
    seen |= {name: layers(scope[name]) for name in ("policy", "target_policy") if name in scope}
    if "log_temperature" in scope:
        seen["temperature"] = float(scope["log_temperature"].detach().exp())
    return seen


def q(critics, observations, actions):
    return np.array([forward(c, np.hstack([observations, actions]), relu)[:, 0] for c in critics])


def test_td3_losses_agree_with_numpy(monkeypatch):
    records = spy_on_updates(monkeypatch, "td3", 30, networks_in, learning_rate=0.01, batch_size=64)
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

    records = spy_on_updates(monkeypatch, "sac", 10, networks_in, learning_rate=0.01, batch_size=64)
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


# Natural gradients.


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
