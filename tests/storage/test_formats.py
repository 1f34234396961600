"""Runs stored by a release must open in every later one. Never regenerate these fixtures."""

import shutil
from pathlib import Path

import pytest

from policybench import load_policy, load_results
from policybench.errors import UsageError
from policybench.storage import checkpoints
from policybench.storage.run_folders import find_runs

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "runs-format-1"


def test_format_1_opens_whole():
    done, half = find_runs(FORMAT_1)
    assert (done.status, half.status, done.superseded) == ("complete", "interrupted", False)
    scores = load_results(FORMAT_1)
    assert scores[["step", "return"]].to_numpy().tolist() == [
        [200, -1184.7779800146143],
        [400, -1535.7697317097588],
    ]
    assert load_policy(done.folder)([0.6, 0.8, -2]) == pytest.approx([-0.00334836], rel=1e-4)
    assert checkpoints.load(half.folder, half.record.experiment, 1)["run"]["iteration"] == 1


def test_a_newer_format_is_refused(tmp_path):
    shutil.copytree(find_runs(FORMAT_1)[0].folder, tmp_path / "run")
    record = tmp_path / "run" / "run.json"
    record.write_text(record.read_text().replace('"format": 1', '"format": 2'))
    with pytest.raises(UsageError, match="upgrade policybench"):
        load_results(tmp_path / "run")
