from score_files import study_of

from policybench.analysis.caveats import caveats
from policybench.reporting.benchmark import tables


def test_a_run_that_stops_halfway_is_reported_as_failed(tmp_path):
    study = study_of(tmp_path, {("A", "T-v0"): [[1, 2, 3, 4], [90, 90], [1, 2, 3, 6]]})
    assert study.cells["A", "T-v0"].curve.band.estimate.tolist() == [1, 2, 3, 5]
    assert (
        caveats(study)[0] == "A on T-v0, seed 1, is in no score: failed, it stops at step 2 of 4."
    )
    assert tables.seed_table(study, "T-v0")["Seed 1"].item() == "unfinished"
    assert "1 unfinished" in tables.final_table(study)["T-v0"].item()


def test_a_run_that_lacks_only_its_last_evaluation_is_short_too(tmp_path):
    study = study_of(tmp_path, {("A", "T-v0"): [range(50), range(49)]})
    assert list(study.cells["A", "T-v0"].runs) == [0]
