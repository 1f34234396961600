"""The decision rule against known values, and its error rates."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from policybench.regression.statistics.bounds import pessimistic_means
from policybench.regression.statistics.calibration import DESIGNS, SYNTHETIC, calibrate, resampled
from policybench.regression.statistics.permutation import p_values
from policybench.regression.statistics.rule import Rule, rounds

PUBLISHED = Path(__file__).parents[4] / "shared/published/sac_halfcheetah_192_seeds.txt"


def trial(*measures):
    return np.array([measures], dtype=float)


@pytest.mark.parametrize("runs", [(4, 7), (6, 6), (12, 12)])
def test_p_values_agree_with_scipy(runs):
    generator = np.random.default_rng(1000)
    baseline, candidate = generator.normal(1, 1, runs[0]), generator.normal(0, 1, runs[1])
    expected = stats.permutation_test(
        (candidate, baseline),
        lambda a, b, axis: a.mean(axis) - b.mean(axis),
        alternative="less",
        n_resamples=20_000,
        random_state=generator,
    ).pvalue
    tolerance = 1e-9 if sum(runs) < 20 else 3 * (expected / 2000) ** 0.5
    assert p_values(baseline[None], candidate[None], 1) == pytest.approx(expected, abs=tolerance)


def test_tied_scores_give_fishers_exact_test():
    baseline, candidate = [0.1] * 7 + [0], [0.1] * 3 + [0] * 5
    expected = stats.fisher_exact([[7, 1], [3, 5]], alternative="greater").pvalue
    assert p_values(np.array([baseline]), np.array([candidate]), 1) == pytest.approx(expected)


def test_the_bound_on_all_or_nothing_scores_is_clopper_pearson():
    _, means = pessimistic_means(np.ones(13), np.ones(13), margin=0.2, level=0.05)
    assert np.quantile(means, 0.05) == pytest.approx(0.05 ** (1 / 13), abs=0.005)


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
    assert Rule().worse(baseline, candidate, cells=35).all()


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


@pytest.mark.parametrize("name", SYNTHETIC)
def test_error_rates_hold(name):
    for design in ("compare, 5 seeds", "regress"):
        assert calibrate(SYNTHETIC[name], DESIGNS[design], 400).within_bounds(400)


def test_calibration_notices_a_rule_that_is_too_lax():
    rates = calibrate(SYNTHETIC["constant"], {5: Rule(pass_level=0.5)}, 400)
    assert rates.failing_passes == pytest.approx(0.8**5, abs=0.06)
    assert not rates.within_bounds(400)


@pytest.mark.skipif(not PUBLISHED.exists(), reason="needs the published SAC runs")
@pytest.mark.parametrize("design", ["compare, 20 seeds", "regress"])
def test_power_on_published_runs(design):
    gains = np.loadtxt(PUBLISHED)[None] + 280
    rates = calibrate(resampled(gains), DESIGNS[design], 2000)
    assert rates.false_alarm <= 0.05
    assert min(rates.unchanged_passes, rates.scaled_regresses) >= 0.9
