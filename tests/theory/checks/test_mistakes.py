"""The counter-examples, against values worked out by hand."""

import pytest

from policybench.theory.checks.mistakes import MISTAKES


def test_the_counter_examples():
    found = {mistake.__name__: (mistake().wrong, mistake().right) for mistake in MISTAKES}
    by_hand = {
        "b_in_the_numerator": (0.625 + 0.75 * 5**2, 0.625),  # it gives −b* = −2.5
        "dropped_discount": ((1 - 1.5) / 4, (1 - 0.5 * 1.5) / 4),
        "no_gradient_outside_the_clip": (0, -1),
        "one_critic_in_sac": (3 / 4 - 1 / 4, 7 / 16 - 9 / 16),
        "time_limit_as_terminal": (1 / (1 - 0.9 * 4 / 5), 10),
        "bootstrap_at_terminal": (10, 1),
    }
    for name, expected in by_hand.items():
        assert found.pop(name) == pytest.approx(expected)
    assert found.keys() == {"discounted_q_for_average_reward", "moving_stationary_start"}
    for wrong, right in found.values():  # close, but far beyond rounding
        assert 1e-3 < abs(wrong / right - 1) < 0.1
