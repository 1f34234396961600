"""The optimisers against PyTorch's."""

import pytest
import torch
from training_helpers import floats

from policybench.training.optimizers import Adam, RMSProp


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
