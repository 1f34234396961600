"""The verdict's mathematics, and the built-in claims against their sources."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from policybench.experiments.loading import load_algorithm, make_config
from policybench.experiments.sources import algorithm_sources
from policybench.reproduction.claim_files import load_claims
from policybench.reproduction.claims import PublishedScore, select
from policybench.reproduction.curves import published_curve
from policybench.reproduction.downloads import fetch
from policybench.reproduction.evidence import saved_runs, training_curve
from policybench.reproduction.judging import ClaimJudgement, judge
from policybench.reproduction.overlay import overlay
from policybench.reproduction.verdicts import compare_scores
from policybench.storage.run_results import RunResult

SAVED_TABLES = Path(__file__).parents[2] / "results/reproduce"
UPSTREAM = Path(__file__).parents[3] / "shared/published/upstream"
CLAIMS = {claim.id: claim for claim in load_claims()}


def published(mean, spread, seeds):
    return PublishedScore(task="T-v0", mean=mean, spread=spread, seeds=seeds)


def test_the_verdict_is_scipys_welch_test_and_agrees_with_the_interval():
    random, seen = np.random.default_rng(1000), set()
    for _ in range(300):
        mean, spread = random.choice([-100, 100]), random.uniform(1, 20)
        seeds = int(random.integers(3, 11))
        ours = random.normal(mean + random.normal(0, 20), random.uniform(1, 20), 5)
        found = compare_scores(ours.tolist(), published(mean, spread, seeds))
        test = stats.ttest_ind_from_stats(
            ours.mean(), ours.std(ddof=1), 5, mean, spread, seeds, equal_var=False
        )
        side = "below" if test.statistic < 0 else "above"
        assert found.verdict == (side if test.pvalue < 0.05 else "consistent")
        low, high = found.interval
        assert low < found.ratio < high
        assert (low <= 1 <= high) == (found.verdict == "consistent")
        seen.add(found.verdict)
    assert len(seen) == 3


def test_against_an_exact_score_the_interval_is_students():
    # Mean 3, standard error √0.5, and t = 2.7764 at 4 degrees of freedom.
    found = compare_scores([1, 2, 3, 4, 5], published(10, 0, 3))
    assert found.interval == pytest.approx((0.10368, 0.49632), abs=1e-5)


def test_no_spread_and_a_mean_near_zero():
    assert compare_scores([500, 500], published(500, 0, 3)).verdict == "consistent"
    assert compare_scores([499, 499], published(500, 0, 3)).verdict == "below"
    assert compare_scores([1, 2], published(1, 10, 3)).interval is None
    assert compare_scores([1, 2], published(0, 10, 3)).ratio is None


@pytest.mark.parametrize(("share", "label"), [(0.7, "consistent, at 70%"), (0.9, "consistent")])
def test_the_overlay_names_a_shortfall_that_passes_the_test(share, label):
    [claim] = select(load_claims(), ["tianshou-a2c-halfcheetah"])
    published, steps = claim.entry.published, claim.entry.steps
    scores = [share * published.mean + offset for offset in (-500, 500)]
    curves = [np.array([[steps, score, 0]]) for score in scores]
    runs = [RunResult(claim.id, claim.entry.task, seed, steps, curves[seed]) for seed in (0, 1)]
    figure = overlay(
        [ClaimJudgement(claim, runs, scores, compare_scores(scores, published))], {claim.id: None}
    )
    assert [text.get_text() for text in figure.axes[0].texts] == [label]


def test_training_scores_use_only_the_episodes_in_their_window():
    ends, returns = np.array([10.0, 60, 80, 100, 104]), np.array([1.0, 2, 4, 8, 1000])
    entry = CLAIMS["cleanrl-ppo-cartpole"].entry
    by_count = training_curve(ends, returns, entry.model_copy(update={"steps": 100, "last": 3}))
    assert by_count[[0, -1], :2].tolist() == [[80, 7 / 3], [100, 14 / 3]]
    window = {"steps": 100, "last": None, "last_steps": 40}
    assert training_curve(ends, returns, entry.model_copy(update=window))[-1, 1] == 6


def test_the_built_in_claims_have_valid_settings_and_costs():
    assert len(select([*CLAIMS.values()], [])) == 18
    for claim in CLAIMS.values():
        make_config(load_algorithm(algorithm_sources(claim.algorithm)), claim.settings, claim.id)
        assert claim.hours_per_run


def test_the_committed_runs_still_match_every_standard_claim():
    # Renaming an option, changing a default or rewording a metric would leave a claim "not run".
    runs = saved_runs(SAVED_TABLES)
    for claim in select([*CLAIMS.values()], []):
        judgement = judge(claim, runs)
        assert judgement.comparison, f"{claim.id}: {judgement.reason}"


@pytest.mark.skipif(not UPSTREAM.is_dir(), reason="needs a copy of the authors' curve files")
def test_the_cited_scores_are_those_of_the_authors_curves(tmp_path, monkeypatch):
    monkeypatch.setenv("POLICYBENCH_CACHE", str(tmp_path))
    with_curves = [claim for claim in CLAIMS.values() if claim.pinned_curves]
    assert with_curves
    for claim in with_curves:
        for name, checksum in claim.pinned_curves.items():
            fetch(str(UPSTREAM), name, checksum)
        entry = claim.entry
        end = published_curve(claim).tail(entry.last or 1)
        assert end.index[-1] == entry.steps
        assert end["mean"].mean() == pytest.approx(entry.published.mean, abs=0.01)
        if not entry.last:
            assert end["spread"].item() == pytest.approx(entry.published.spread, abs=0.01)
