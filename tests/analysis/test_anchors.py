import numpy as np
import pytest

from policybench.analysis.anchors import load_anchors
from policybench.errors import UsageError


def test_a_users_anchors_are_added_and_checked(tmp_path):
    path = tmp_path / "anchors.toml"
    path.write_text('[tasks."Own-v0"]\nrandom = -3\nreference = 1e3\n')
    assert load_anchors(path).keys() - load_anchors().keys() == {"Own-v0"}
    path.write_text('[tasks."Own-v0"]\nrandom = 3\nreference = 3\n')
    with pytest.raises(UsageError, match="Own-v0: reference must be greater than random"):
        load_anchors(path)


@pytest.mark.parametrize("task", ["CartPole-v1", "InvertedPendulum-v5"])
def test_the_random_anchor_is_what_the_script_measures(task):
    from policybench.benchmarks.random_scores import random_returns

    assert np.mean(random_returns(task)) == pytest.approx(load_anchors()[task].random, abs=0.1)
