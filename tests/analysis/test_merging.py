import numpy as np
import pytest
from result_helpers import provenance
from score_files import write_table

from policybench.analysis.reading import load_results
from policybench.storage.baselines import write_baseline
from policybench.storage.records import Status
from policybench.storage.run_results import NO_CURVE, RunResult


def complete(seed, experiment="one"):
    curve = np.array([[1000.0, seed, 1]])
    return RunResult("A", "T-v0", seed, 1000, curve, provenance=provenance(experiment=experiment))


def stored(folder, *runs):
    write_baseline(runs, [], folder)
    return folder


def test_one_name_for_different_results_is_kept_apart(tmp_path):
    old = write_table(tmp_path / "old.csv", {("A", "T-v0"): [[1]], ("B", "T-v0"): [[5]]})
    new = write_table(tmp_path / "new.csv", {("A", "T-v0"): [[2]], ("B", "T-v0"): [[5], [6]]})
    assert load_results(old, new, old)[["algorithm", "return"]].to_numpy().tolist() == [
        ["A (new)", 2], ["A (old)", 1], ["B", 5], ["B", 6],
    ]  # fmt: skip


@pytest.mark.parametrize("status", [Status.RUNNING, Status.INTERRUPTED, Status.DAMAGED])
@pytest.mark.parametrize("order", [("joined", "later"), ("later", "joined")])
def test_a_finished_run_replaces_its_unfinished_copy(policybench, tmp_path, status, order):
    record = provenance(experiment="one")
    unfinished = RunResult("A", "T-v0", 1, 1000, NO_CURVE, status, str(status), provenance=record)
    stored(tmp_path / "early", complete(0), unfinished)
    stored(tmp_path / "later", complete(1))
    assert "seed 1, is in no score" in policybench("baseline", "early", "--out", "joined").stdout
    policybench("baseline", *order, "--out", "joined")
    scores = load_results(tmp_path / "joined")
    assert scores[["algorithm", "seed"]].to_numpy().tolist() == [["A", 0], ["A", 1]]
    assert scores.attrs["notes"] == []


def test_one_odd_source_does_not_part_the_others(tmp_path):
    runs = {"a": complete(0), "odd": complete(0, "other"), "b": complete(1)}
    scores = load_results(*(stored(tmp_path / name, run) for name, run in runs.items()))
    assert scores["algorithm"].tolist() == ["A (a)", "A (a)", "A (odd)"]
    [note] = scores.attrs["notes"]
    assert "of A on T-v0" in note


def test_an_addition_that_would_rename_a_baselines_runs_is_refused(policybench, tmp_path):
    before = (stored(tmp_path / "joined", complete(0)) / "baseline.json").read_bytes()
    stored(tmp_path / "odd", complete(1, "other"))
    error = policybench("baseline", "joined", "odd", "--out", "joined", code=2).stderr
    assert "other code, settings or scores for A" in error
    assert (tmp_path / "joined/baseline.json").read_bytes() == before
