import numpy as np
import pytest
from score_files import study_of

from policybench.analysis.caveats import caveats
from policybench.reporting.benchmark import tables


def test_the_final_score_is_the_last_not_the_peak(tmp_path):
    study = study_of(tmp_path, {("A", "T-v0"): [[0, 10, 2], [0, 8, 4]]})
    assert study.cells["A", "T-v0"].estimates["mean"].estimate == 3
    assert study.results.finals()["return"].tolist() == [2, 4]
    assert tables.final_table(study)["T-v0"].item() == "3.00 (runs: 2.00, 4.00)"


@pytest.mark.parametrize("more", [{}, {("C", "T-v0"): [[200]]}])
def test_a_normalised_score_does_not_depend_on_the_other_runs(tmp_path, more):
    study = study_of(tmp_path, {("A", "T-v0"): [[50]], ("B", "T-v0"): [[100]]} | more)
    assert [study.scores(name, ["T-v0"])[0].item() for name in "AB"] == [0.5, 1.0]


def test_unequal_grids_are_compared_only_where_all_seeds_reach(tmp_path):
    study = study_of(tmp_path, {("A", "T-v0"): [{0: 0, 50: 50, 100: 100}, {10: 30, 96: 116}]})
    cell = study.cells["A", "T-v0"]
    assert cell.curve.x.tolist() == [10, 96]
    assert cell.curve.band.estimate == pytest.approx([20, 106])
    assert cell.finals.tolist() == [100, 116]
    assert any("different steps for A on T-v0" in note for note in caveats(study))


def test_aggregates_use_shared_anchored_tasks_and_say_what_is_unequal(tmp_path):
    cells = {(name, task): [[1, 2]] * 5 for name in "AB" for task in ("T-v0", "U-v0", "Own-v0")}
    study = study_of(tmp_path, cells | {("C", "T-v0"): [[1]] * 6})
    assert study.groups == [(["A", "B", "C"], ["T-v0"]), (["A", "B"], ["T-v0", "U-v0"])]
    notes = "\n".join(caveats(study))
    assert "raw return only: Own-v0" in notes
    assert "U-v0 is left out of the main aggregates: there is no complete run on it of C" in notes
    assert "different budgets: 2 steps for A, B; 1 steps for C" in notes
    assert "Seed counts differ on T-v0: 5 for A, B; 6 for C" in notes


def test_algorithms_with_no_task_in_common_are_not_compared(tmp_path):
    study = study_of(tmp_path, {("A", "T-v0"): [[1]], ("B", "U-v0"): [[1]]})
    assert study.groups == [(["A"], ["T-v0"]), (["B"], ["U-v0"])]


def test_sample_efficiency_does_not_stretch_a_smaller_budget(tmp_path):
    study = study_of(
        tmp_path,
        {
            ("long", "T-v0"): [{25: 0, 50: 0, 100: 0}],
            ("long", "U-v0"): [{250: 0, 500: 0, 1000: 0}],
            ("short", "T-v0"): [{25: 10, 50: 20}],
            ("short", "U-v0"): [{250: 30, 500: 60}],
        },
    )
    curve = study.efficiency("short", study.groups[0])
    assert np.array([curve.x, curve.band.estimate]) == pytest.approx(
        np.array([[0.25, 0.5], [0.2, 0.4]])
    )


def test_seeds_with_and_without_step_0_share_a_grid(tmp_path):
    cells = {("A", "T-v0"): [{0: 1, 5: 2, 10: 3}] * 2, ("B", "T-v0"): [{0: 1, 5: 2}, {5: 2}]}
    study = study_of(tmp_path, cells)
    assert study.cells["A", "T-v0"].curve.x.tolist() == [0, 5, 10]
    assert study.cells["B", "T-v0"].has_one_grid
