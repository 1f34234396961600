"""The decision rule, on scores whose verdict is known."""

import numpy as np
import pytest
from scipy import stats

from policybench.regression.statistics.rule import Rule, rounds


def trial(*measures):
    return np.array([measures], dtype=float)


@pytest.mark.parametrize("margin", [0.1, 0.2, 0.5])
def test_rare_failures_pass_at_most_5_percent_of_the_time_at_any_number_of_seeds(margin):
    for runs in range(3, 41):
        failures = np.arange(runs + 1)
        candidate = (np.arange(runs) >= failures[:, None, None]).astype(float)
        passed = Rule(margin).passes(np.ones_like(candidate), candidate)
        assert stats.binom.pmf(failures[passed], runs, margin).sum() <= 0.0525, runs
        assert passed[0] == ((1 - margin) ** runs <= 0.05), runs


def test_a_collapse_shows_at_five_seeds_in_a_suite_of_35_cells():
    baseline, candidate = trial([478] * 5, [300, 340, 280, 350, 310]), trial([-12] * 5, [-11] * 5)
    assert Rule().alarms(baseline, candidate, cells=35).all()


def test_a_certain_but_small_drop_never_regresses():
    for runs, passes in [(5, False), (20, True)]:
        passed, regressed = Rule().decide(trial([500] * runs), trial([495] * runs), cells=1)
        assert (passed[0], regressed[0]) == (passes, False)


@pytest.mark.parametrize("level", [0, -5])
def test_a_baseline_without_a_gain_has_no_margin(level):
    baseline = trial([level] * 20)
    assert not Rule().passes(baseline, baseline)
    assert Rule().passes(baseline, baseline + 50)


@pytest.mark.parametrize(
    ("cap", "counts"), [(3, [3]), (12, [5, 10, 12]), (20, [5, 10, 20]), (50, [5, 10, 20, 40, 50])]
)
def test_rounds_spend_each_error_rate_once(cap, counts):
    rules = rounds(0.2, cap)
    assert list(rules) == counts
    assert sum(rule.alarm_level for rule in rules.values()) == pytest.approx(0.05)
    assert sum(rule.pass_level for rule in rules.values()) == pytest.approx(0.05)
