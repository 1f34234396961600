"""The optimisers against PyTorch's."""

import pytest
import torch
from training_helpers import floats, new_run

from policybench.errors import TrainingError
from policybench.training.optimizers import Adam, RMSProp, Weights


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


@pytest.mark.parametrize("compiled", [False, True])
def test_betas_and_weight_decay_agree_with_adamw(compiled):
    first, second = (torch.nn.Parameter(floats(1, -2, 3)) for _ in range(2))
    options = {"betas": (0.5, 0.9), "weight_decay": 0.3}
    optimizer = Adam(first, learning_rate=0.1, **options)
    reference, run = (
        torch.optim.AdamW([second], 0.1, **options),
        new_run("CartPole-v1", compiled=compiled),
    )
    update = run.update(lambda: {"norm": optimizer.minimize((first**4).sum())})
    for _ in range(20):
        update()
        reference.zero_grad()
        (second**4).sum().backward()
        reference.step()
    assert torch.allclose(first, second, atol=1e-5) and not run.fallbacks


def two_layers():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.Linear(3, 1))


def loss_of(network):
    return (network(torch.eye(2)) - 1).square().sum()


# Which layers each of two optimisers trains.
SHARING = {
    "same": ([0, 1], [0, 1]),
    "part": ([0, 1], [1]),
    "more": ([1], [0, 1]),
    "reversed": ([0, 1], [1, 0]),
}


@pytest.mark.parametrize("sharing", SHARING)
def test_shared_rebound_and_frozen_weights_train_as_under_torch(sharing):
    ours, theirs = two_layers(), two_layers()
    optimizers = [Adam(*(ours[i] for i in own), learning_rate=0.1) for own in SHARING[sharing]]
    references = [
        torch.optim.Adam([p for i in own for p in theirs[i].parameters()], 0.1)
        for own in SHARING[sharing]
    ]
    for step in range(12):
        for network in (ours, theirs):
            if step == 4:
                network[1].weight.data = 0.5 * network[1].weight.data
            if step == 8:
                network[1].bias.requires_grad_(False)
        optimizers[step % 2].minimize(loss_of(ours))
        theirs.zero_grad()
        loss_of(theirs).backward()
        references[step % 2].step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_the_vector_stays_a_view_of_the_weights():
    network = two_layers()
    last = Weights(network[1])
    kept, whole = last.vector, Weights(network)
    kept.fill_(2)
    assert whole.copy()[-4:].tolist() == [2] * 4
    network[0].bias.data = torch.ones(3)
    whole.vector += 1
    last.vector += 1
    assert (network[0].bias.tolist(), network[1].bias.tolist()) == ([2] * 3, [4])


def test_a_weight_thawed_after_its_optimiser_was_made_is_not_silently_left_out():
    network = two_layers()
    network[0].requires_grad_(False)
    optimizer = Adam(network, learning_rate=0.1)
    network[0].requires_grad_(True)
    with pytest.raises(TrainingError, match="frozen when its optimiser was made"):
        optimizer.minimize(loss_of(network))
