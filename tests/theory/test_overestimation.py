"""The overestimation suite, and reading and storing the study that it gives."""

import pytest

from policybench.errors import UsageError
from policybench.experiments.planning import SuiteOptions, plan_suite
from policybench.experiments.suites import load_suite
from policybench.theory.overestimation import FORMAT_LINE, VALUES_FILE, read_study, store_study


def test_a_study_with_a_gap_is_refused(tmp_path, runs):
    store_study(read_study(runs), tmp_path / "kept")
    table = tmp_path / "kept" / VALUES_FILE
    table.write_text("".join(table.read_text().splitlines(keepends=True)[:-1]))
    with pytest.raises(UsageError, match="lacks value_estimate"):
        read_study(tmp_path / "kept")
    table.write_text(FORMAT_LINE.replace("1", "2"))
    with pytest.raises(UsageError, match="not a stored study of format 1"):
        read_study(tmp_path / "kept")
    next(runs.rglob("policy.pt")).unlink()
    with pytest.raises(UsageError, match="not complete"):
        read_study(runs)


@pytest.mark.parametrize("name", [VALUES_FILE, "baseline.json"])
def test_storing_a_study_replaces_nothing_else(tmp_path, runs, name):
    (tmp_path / "kept").mkdir()
    (tmp_path / "kept" / name).write_text("mine")
    with pytest.raises(UsageError):
        store_study(read_study(runs), tmp_path / "kept")
    assert [path.read_text() for path in (tmp_path / "kept").iterdir()] == ["mine"]


def test_each_variant_of_the_suite_differs_from_td3_in_one_option():
    configs = {
        job.label: job.config
        for job in plan_suite(load_suite("overestimation"), SuiteOptions(seeds=1))
    }
    changes = [
        [key for key, value in config.items() if value != configs["td3"][key]]
        for config in configs.values()
    ]
    assert changes == [[], [], ["clipped_double_q"], ["smoothing_noise"], ["policy_delay"]]
    assert configs["td3"]["measure_value_bias"]
