"""tune, as a user runs it."""

import json
from pathlib import Path

import pandas as pd
import pytest
from command_helpers import write_suite

from policybench.cli import main
from policybench.experiments.jobs import TuningBudget
from policybench.experiments.planning import SuiteOptions, plan_suite
from policybench.experiments.suites import load_suite
from policybench.storage.run_folders import find_runs

pytestmark = pytest.mark.usefixtures("in_scratch_folder")


def test_tuning_is_equal_resumable_and_apart_from_the_reported_seeds(policybench):
    more = "[[variants]]\nname = 'no baseline'\nalgorithm = 'reinforce'\nsettings = { baseline = 'none' }\n"
    more += "[search.reinforce]\nlearning_rate = { low = 1e-3, high = 0.1, log = true }\nhidden_sizes = [[4], [8, 8]]"
    write_suite(["reinforce"], more=more)
    command = ("tune", "suite.toml", "--trials", 3, "--seeds", 2, "--out", "tuned.toml")
    policybench(*command)
    tuned, trials = Path("tuned.toml").read_text(), find_runs(Path("results/runs/suite-tuning"))
    assert len(trials) == 2 * 3 * 2 and {run.record.seed for run in trials} == {10**6, 10**6 + 1}
    assert policybench(*command).stderr.count("4 of 4 runs are already done") == 3
    assert Path("tuned.toml").read_text() == tuned

    finals = {}
    for run in trials:
        if run.record.label.startswith("no baseline"):
            final = pd.read_csv(run.folder / "evaluations.csv")["return"].iloc[-1]
            finals.setdefault(json.dumps(run.record.config), []).append(final)
    job = plan_suite(load_suite("suite.toml", ["tuned.toml"]), SuiteOptions())[-1]
    assert sum(finals[json.dumps(job.config)]) == max(map(sum, finals.values()))
    assert job.seed == 1 and job.context.tuning == TuningBudget(trials=3, seeds=2, steps=200)
    assert main(["tune", "suite.toml", "--out", "suite.toml"]) == 2
