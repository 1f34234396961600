"""What a report says about each idea, about runs no better than random, and in remarks."""

import numpy as np
import pytest
from result_helpers import provenance
from score_files import ANCHORS, study_with, write_table

from policybench.analysis.caveats import against_random
from policybench.analysis.ideas import LINEAGE, idea_effects
from policybench.analysis.results import tabulate
from policybench.reporting.benchmark.ideas_section import add_ideas
from policybench.reporting.page import Page
from policybench.reporting.style import BUILT_IN
from policybench.storage.run_results import RunResult


def runs(name, lowest, steps=1000, task="T-v0", **record):
    """Five runs that end at `lowest`, `lowest` + 1, and so on."""
    own = provenance(**{"label": name, "algorithm": name} | record)
    curves = [np.array([[steps, lowest + seed, 1.0]]) for seed in range(5)]
    return [RunResult(name, task, s, steps, c, provenance=own) for s, c in enumerate(curves)]


def study_of(*groups):
    return study_with(tabulate([run for group in groups for run in group]), ANCHORS)


def test_every_built_in_algorithm_but_the_first_builds_on_another():
    assert {*LINEAGE, "reinforce"} == set(BUILT_IN)
    assert {base for base, _ in LINEAGE.values()} <= set(BUILT_IN)


def test_only_an_interval_that_excludes_zero_makes_a_gain_or_a_loss(tmp_path):
    study = study_of(runs("vpg", 10), runs("npg", 40), runs("trpo", 41), runs("ppo", 21))
    page = Page("Ideas")
    add_ideas(page, study)
    page.write(tmp_path)
    text = (tmp_path / "report.md").read_text()
    assert "rose with the natural gradient (npg)." in text
    assert "fell with many steps on a clipped objective (ppo)." in text
    assert "neither a gain nor a loss from a line search under a KL bound (trpo)." in text
    changes = {each.algorithm: each.change.estimate for each in idea_effects(study)}
    assert changes == pytest.approx({"npg": 0.3, "trpo": 0.01, "ppo": -0.2})


def test_one_missing_link_is_bridged_and_two_are_not():
    [effect] = idea_effects(study_of(runs("td3", 10), runs("sac", 30), runs("vpg", 0)))
    assert effect[:3] == ("entropy in the return, plus a learned temperature", "sac", "td3")


@pytest.mark.parametrize(
    "other",
    [
        runs("ppo", 30, steps=2000),
        runs("ppo", 30, algorithm="mine.py"),
        runs("no clipping", 30, algorithm="ppo"),
        runs("ppo (old)", 30, label="ppo", algorithm="ppo")
        + runs("ppo (new)", 50, label="ppo", algorithm="ppo"),
    ],
)
def test_an_idea_gets_no_credit_for_a_longer_budget_or_another_entry(other):
    assert not [*idea_effects(study_of(runs("trpo", 10), other))]


def test_runs_no_better_than_random_are_counted():
    assert [*against_random(study_of(runs("A", -1), runs("B", 1)))] == [
        "Runs that end no better than a random policy: A on T-v0 (2 of 5)."
    ]
    assert [*against_random(study_of(runs("A", 1), runs("A", -9, task="Other-v0")))] == [
        "Every scored run on the tasks with anchors ends above a random policy."
    ]
    assert not [*against_random(study_of(runs("A", -9, task="Other-v0")))]


def test_remarks_stay_text(policybench, tmp_path):
    write_table(tmp_path / "scores.csv", {("A", "T-v0"): [[7]]})
    (tmp_path / "figure.toml").write_text('remarks = ["<b>One</b> & all", "Two"]')
    policybench("report", "scores.csv", "--figure", "figure.toml", "--out", "out")
    page = (tmp_path / "out/index.html").read_text()
    assert page.index("&lt;b&gt;One&lt;/b&gt; &amp; all") < page.index("<p>Two</p>")


def test_too_few_seeds_give_no_verdict(tmp_path):
    page = Page("Ideas")
    add_ideas(page, study_of(runs("vpg", 10)[:2], runs("npg", 90)[:2]))
    page.write(tmp_path)
    account = (tmp_path / "report.md").read_text().split("\n\n")[2]
    assert account == "The seeds are too few to judge the natural gradient (npg)."
