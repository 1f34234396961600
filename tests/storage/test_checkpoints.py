"""A checkpoint that could not be loaded is found out when it is written."""

from fractions import Fraction
from types import SimpleNamespace

import pytest

from policybench.storage import checkpoints


def test_a_checkpoint_that_would_not_load_does_not_replace_one_that_does(tmp_path):
    job = SimpleNamespace(experiment="a", seed=0)
    checkpoints.save(tmp_path, job, {"step": 1}, try_loading=True)
    with pytest.raises(checkpoints.UnusableCheckpoint, match="Fraction"):
        checkpoints.save(tmp_path, job, {"step": Fraction(2)}, try_loading=True)
    assert checkpoints.load(tmp_path, job) == {"step": 1}
