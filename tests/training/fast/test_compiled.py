"""A replayed update against the same function in plain PyTorch."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from training_helpers import ALGORITHMS, OFF_POLICY, new_run, train, weights

from policybench.errors import TrainingError
from policybench.training.fast.update import CompiledUpdate, plain_update
from policybench.training.optimizers import Adam

EXPRESSIONS = {
    "arithmetic": lambda a, b: (a + 2) * b - (1 - a) / (b.abs() + 1) + torch.add(a, b, alpha=3),
    "broadcast": lambda a, b: a * b[0] + b[:, :1] - a.mean(0) * b.sum(1, keepdim=True),
    "strided": lambda a, b: (a.T * b.T).T + a[:, ::2].sum() + a.T.contiguous().mean(1),
    "functions": lambda a, b: a.tanh() + a.relu() + b.exp() + (b * b + 1).log().sqrt() + a**3,
    "softplus": lambda a, b: (
        functional.softplus(30 * a) + functional.softplus(b, 2, 1) + 1 / b.exp()
    ),
    "selection": lambda a, b: torch.where(
        a > b, a.clamp(-0.5, 0.5), torch.maximum(a, -b).clamp(max=0.2)
    ),
    "ties": lambda a, b: torch.minimum(a, a) + (a <= b).float() * b.masked_fill(b < 0, 2),
    "masks": lambda a, b: a * ((a > 0) + (b > 0)) + (a > 0).sum() + ((a > 0) * (b > 0)).float(),
    "products": lambda a, b: (a @ b.T) @ a + functional.linear(a[:, :1], b[:1].T, b[0]),
    "softmax": lambda a, b: a.log_softmax(-1) * b + a.log_softmax(0) + b.softmax(1),
    "joining": lambda a, b: torch.cat([a, b], 1).chunk(2, 1)[1] * torch.stack([a, b]).sum(0),
    "moments": lambda a, b: a.norm() * b / (torch.cat([a, b]).std() + a.std(correction=0) + 1),
    "in place": lambda a, b: (a * 1).mul_(b).add_(torch.tensor([1.0]).add_(1)).lerp(b, 0.7),
    "three dimensions": lambda a, b: (a[:, None] * b[None, :2]).sum(1),
    "left to pytorch": lambda a, b: (
        a.cumsum(0).erf() * b.double().sin().float() + a.max(1)[0][:, None]
    ),
}


@pytest.mark.parametrize("name", EXPRESSIONS)
@pytest.mark.parametrize("shape", [(1, 1), (5, 1), (7, 3), (300, 7), (2, 1500)])
def test_values_and_gradients_agree(name, shape):
    torch.manual_seed(0)
    offset = torch.zeros(shape, requires_grad=True)
    value, gradient = torch.zeros(2, *shape)

    def update(a, b):
        result = EXPRESSIONS[name](a + offset, b - offset)
        value.copy_(result.detach())
        gradient.copy_(torch.autograd.grad((result * b).sum(), offset)[0])
        return {}

    compiled = CompiledUpdate(update)
    for _ in range(3):
        inputs = torch.randn(2, *shape)
        update(*inputs)
        expected = value.clone(), gradient.clone()
        value.zero_(), gradient.zero_()
        compiled(*inputs)
        for ours, theirs in zip((value, gradient), expected, strict=True):
            scale = float(theirs.nan_to_num().abs().max())
            torch.testing.assert_close(
                ours, theirs, rtol=1e-4, atol=2e-5 * scale + 1e-6, equal_nan=True
            )
    assert compiled._plain is None


def test_tanh_is_accurate_bounded_and_passes_nan_on():
    x = torch.cat([torch.linspace(-12, 12, 100_001), torch.logspace(-30, 30, 999)])
    out = torch.zeros_like(x)
    CompiledUpdate(lambda x: {"first": out.copy_(x.tanh())[0]})(x)
    assert ((out - x.double().tanh()).abs() <= 5e-7 * x.tanh().abs()).all()
    assert out.abs().max() <= 1
    nan = torch.tensor(np.nan)
    results = CompiledUpdate(
        lambda x: {
            "a": x.tanh(),
            "b": x.relu(),
            "c": x.clamp(0, 1),
            "d": torch.zeros(()).minimum(x),
        }
    )(nan)
    assert np.isnan(list(results.values())).all()


@pytest.mark.parametrize("name", ALGORITHMS)
@pytest.mark.parametrize("task", ["CartPole-v1", "HalfCheetah-v5"])
def test_training_agrees_with_the_plain_path_to_rounding(name, task):
    if task == "CartPole-v1" and name in OFF_POLICY:
        task = "Pendulum-v1"
    # Few steps: the simulator would amplify any rounding.
    settings = {"rollout_steps": 24, "k": 12, "whole_episodes": False, "cg_iterations": 3}
    plain, compiled = (train(name, task, 48, settings, compiled=c) for c in (False, True))
    torch.testing.assert_close(weights(compiled), weights(plain), rtol=0, atol=2e-5)
    recordings = [r for update in compiled._updates for r in update._recordings.values()]
    assert bool(recordings) == (not name.startswith("reinforce"))
    assert all(update._times_recorded <= 2 for update in compiled._updates)
    assert not any(recording.program.left_to_pytorch for recording in recordings)


def test_other_layers_and_float_arguments_agree():
    def trained(wrap):
        torch.manual_seed(0)
        network = nn.Sequential(
            nn.Linear(3, 8, bias=False),
            nn.BatchNorm1d(8),
            nn.GELU(),
            nn.LayerNorm(8),
            nn.Linear(8, 1),
        )
        optimizer = Adam(network, learning_rate=0.01)

        @wrap
        def update(x, weight):
            loss = weight * functional.mse_loss(network(x), x[:, :1])
            return {"loss": loss, "norm": optimizer.minimize(loss)}

        logs = [update(torch.randn(5 + step % 2, 3), weight=step / 9) for step in range(1, 9)]
        return logs, dict(network.state_dict())

    torch.testing.assert_close(trained(CompiledUpdate), trained(plain_update), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    "read",
    [float, lambda x: 1.0 if x > 0 else -1.0, lambda x: x.tolist(), lambda x: float(x.numpy())],
)
def test_an_update_that_reads_a_tensor_runs_as_written(read):
    total = torch.zeros(())
    update = CompiledUpdate(lambda x: {"total": total.add_(read(x))})
    assert [update(torch.tensor(x))["total"] for x in (1.0, -1.0, -1.0)] == [1, 0, -1]


@pytest.mark.parametrize("kind", [float, torch.tensor])
def test_a_variable_that_changes_for_one_call_is_seen(kind):
    scale, table = kind(1.0), {"shift": 0.0}

    def scaled(x):
        return x * scale

    update, results = CompiledUpdate(lambda x: {"y": scaled(x) + table["shift"]}), []
    for call in range(7):
        if call in (3, 4):
            scale = kind(2.0 if call == 3 else 1.0)
        table["shift"] = 10.0 if call == 5 else 0.0
        results.append(update(torch.ones(()))["y"])
    assert results == [1, 1, 1, 2, 1, 11, 1]


def test_a_counter_inside_an_update_counts():
    count = 0

    def update(x):
        nonlocal count
        count += 1
        return {"y": x * (count % 5 == 0)}

    compiled = CompiledUpdate(update)
    assert [compiled(torch.ones(()))["y"] for _ in range(6)] == [0, 0, 0, 0, 1, 0]


def test_an_update_may_read_the_step():
    run = new_run("CartPole-v1", compiled=True)
    update = run.update(lambda: {"remaining": torch.ones(()) * run.remaining()})
    for run.environments.step, expected in ((0, 1), (0, 1), (0, 1), (50, 0.5), (75, 0.25)):
        assert update()["remaining"] == expected


def test_an_attribute_that_changes_behind_the_recording_fails_the_run():
    holder = nn.Module()
    holder.scale = 1.0
    update = CompiledUpdate(lambda x: {"scaled": x * holder.scale})
    for _ in range(3):
        update(torch.ones(()))
    holder.scale = 2.0
    with pytest.raises(TrainingError, match="pass it as an argument"):
        update.verify()
