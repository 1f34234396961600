"""Action distributions against PyTorch's and known values."""

import pytest
import torch
from scipy import stats
from training_helpers import floats

from policybench.training.distributions import Categorical, Gaussian, squashed_sample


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
