"""Which edits make a run stale, and which do not."""

from pathlib import Path

import pandas as pd
import pytest
from command_helpers import outputs, write_suite

from policybench.cli import main
from policybench.paths import ALGORITHMS
from policybench.storage.run_folders import find_runs

pytestmark = pytest.mark.usefixtures("in_scratch_folder")


def test_only_what_an_edit_affects_is_trained_again(policybench):
    source = (ALGORITHMS / "reinforce.py").read_text()
    Path("helper.py").write_text("SIGN = -1")
    source = source.replace("return -(log", "return SIGN * (log")
    source = source.replace("import torch\n", "import torch\nfrom helper import SIGN\n")
    Path("mine.py").write_text(source)
    write_suite(["reinforce", "mine.py"])

    def bench(*more):
        return policybench("bench", "suite.toml", "--results", "runs", *more).stderr

    assert "0 of 4 runs are already done" in bench("--no-report", "--jobs", "2")
    runs = {(run.record.label, run.record.seed): run.folder for run in find_runs(Path("runs"))}
    assert (
        outputs(runs["mine", 0]) == outputs(runs["reinforce", 0]) != outputs(runs["reinforce", 1])
    )
    main(["train", "reinforce", "--task", "CartPole-v1", "--steps", "200", "--out", "alone"])
    assert outputs("alone")["policy.pt"] == outputs(runs["mine", 0])["policy.pt"]

    Path("mine.py").write_text("# A comment.\n" + source.replace("Williams", "R. J. Williams"))
    assert "4 of 4 runs are already done" in bench("--no-report")

    Path("helper.py").write_text("SIGN = 1")
    assert (
        "2 done, 0 running, 0 interrupted, 0 failed, 2 stale"
        in policybench("status", "runs").stdout
    )
    assert "2 of 4 runs are already done" in bench("--out", "report")
    assert Path("report/index.html").exists()

    from policybench import load_results

    scores = load_results("runs").set_index(["algorithm", "seed"]).sort_index()
    [current] = [r for r in find_runs(Path("runs/mine")) if not r.superseded and r.record.seed == 0]
    assert current.folder != runs["mine", 0] and len(scores) == 8
    assert list(scores.loc["mine", 0]["return"]) == list(
        pd.read_csv(current.folder / "evaluations.csv")["return"]
    )
