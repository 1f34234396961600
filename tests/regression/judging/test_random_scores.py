"""The random score that gains are measured from."""

import pytest

from policybench.regression.judging.random_scores import load_random_scores


def test_another_version_of_a_task_shares_its_random_score():
    found = load_random_scores({"Hopper-v2", "Hopper-v5", "Mine-v0"}, None)
    assert found.keys() == {"Hopper-v2", "Hopper-v5"}
    assert found["Hopper-v2"] == pytest.approx(found["Hopper-v5"], abs=2)
