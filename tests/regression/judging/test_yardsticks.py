"""The metric that a task is judged by, and the random score that gains are measured from."""

import pytest

from policybench.analysis.anchors import Anchor
from policybench.analysis.metrics import Metric, MetricChoice
from policybench.analysis.task_facts import TaskFacts
from policybench.experiments.environments import EnvironmentTable
from policybench.regression.judging.yardsticks import choose_yardsticks

DEFAULT = MetricChoice()


def named(name, **table):
    return {name: [TaskFacts(*EnvironmentTable(**table).named(name))]}


def only(facts, choice=DEFAULT, anchors=None):
    [yardstick] = choose_yardsticks(facts, facts, choice, anchors or {})[0].values()
    return yardstick


def test_another_version_of_a_task_shares_its_random_score():
    assert only({"Hopper-v2": []}).random_score == pytest.approx(17.75, abs=2)
    assert only({"Mine-v0": []}).random_score is None


@pytest.mark.parametrize("name", ["Hopper-v5", "Hopper-v2"])
def test_a_changed_task_does_not_get_the_anchor_of_its_name(name):
    changed = named(name, kwargs={"ctrl_cost_weight": 1})
    assert only(changed).random_score is None
    assert only(changed, anchors={name: Anchor(random=-5, reference=9)}).random_score == -5
    assert only(named("mine", id=name, info=["x_position"])).random_score == pytest.approx(
        18, abs=1
    )


def test_an_anchor_serves_only_its_own_metric():
    facts, choice = named("Hopper-v5", info=["cost", "success"]), MetricChoice("cost")
    of_return = {"Hopper-v5": Anchor(random=3, reference=9)}
    yardsticks, [note] = choose_yardsticks(facts, facts, choice, of_return)
    assert yardsticks["Hopper-v5"].random_score is None
    assert "are not used: they are for return" in note
    of_cost = {"Hopper-v5": Anchor(random=9, reference=3, metric="cost")}
    assert only(facts, choice, of_cost).random_score == 9
    assert only(facts, DEFAULT, of_cost).random_score == 17.75
    assert only(facts, MetricChoice("success")).random_score == 0
    assert only(facts, MetricChoice(better="lower")).random_score is None


def test_the_baseline_decides_and_disagreements_are_noted():
    before = named("maze", id="M-v0", info=["cost"], metric="cost")
    after = named("maze", id="M-v0", info=["cost"], kwargs={"size": 3})
    yardsticks, [definitions, metrics] = choose_yardsticks(before, after, DEFAULT, {})
    assert yardsticks["maze"].metric == Metric("cost", "lower")
    assert "define maze differently" in definitions and "size=3" in definitions
    assert "would score maze by return" in metrics
