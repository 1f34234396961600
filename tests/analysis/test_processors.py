import numpy as np
import pytest
from result_helpers import provenance
from score_files import ANCHORS, study_with

from policybench.analysis.caveats import caveats
from policybench.analysis.processors import timed_curves
from policybench.analysis.results import tabulate
from policybench.reporting import style
from policybench.reporting.benchmark.task_section import add_task
from policybench.reporting.page import Page
from policybench.storage.records import Hardware
from policybench.storage.run_results import RunResult

OLD = provenance(hardware=Hardware("EPYC", "Linux", "model 1"))
NEW = provenance(hardware=Hardware("EPYC", "Linux", "model 17"))
NEW_WITH_GPU = provenance(hardware=NEW.hardware, device="cuda")


def timed_study(**seeds_of):
    """Each algorithm has a record and a time for each seed, and a seed scores its own number."""
    runs = [
        RunResult(name, "T-v0", seed, 10, np.array([[10.0, seed, seconds]]), provenance=record)
        for name, seeds in seeds_of.items()
        for seed, (record, seconds) in enumerate(seeds)
    ]
    return study_with(tabulate(runs), ANCHORS)


def test_a_curve_has_all_seeds_scores_at_the_times_of_one_processor():
    study = timed_study(a=[(OLD, 90), (NEW, 10), (OLD, 80), (NEW, 20), (OLD, 70)], b=[(NEW, 30)])
    ((processor, curves),) = timed_curves(study, "T-v0").items()
    assert processor == "EPYC (model 17)"
    assert {name: curve.x.item() for name, curve in curves.items()} == {"a": 15, "b": 30}
    assert curves["a"].band.estimate.item() == pytest.approx(2)


@pytest.mark.parametrize(("other", "is_noted"), [(NEW, False), (OLD, True), (NEW_WITH_GPU, True)])
def test_processors_of_one_name_are_told_apart(other, is_noted):
    study = timed_study(a=[(NEW, 1)], b=[(other, 1)])
    assert any("different processors" in note for note in caveats(study)) == is_noted
    assert len(timed_curves(study, "T-v0")) == 1 + is_noted


def test_each_processor_gets_its_own_figure(tmp_path):
    study = timed_study(a=[(NEW, 1)], b=[(OLD, 2)], c=[(OLD, 3)], outside=[(None, np.nan)])
    page = Page("Times")
    add_task(page, study, "T-v0", style.styles(study.algorithms))
    page.write(tmp_path)
    first, second = (tmp_path / "report.md").read_text().split("(figures/cpu-time")[1:]
    assert first.startswith("-T-v0.png")
    assert "model 1)" in first
    assert "No times are known for outside." in first
    assert second.startswith("2-T-v0.png")
    assert "model 17)" in second
