"""tune, as a user runs it."""

import json
import tomllib
from pathlib import Path

import pandas as pd
import pytest
from command_helpers import write_suite
from result_helpers import TOLL_MODULE, TOLL_TABLE

from policybench import load_results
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


def test_tuning_follows_the_metric_and_its_direction(policybench):
    Path("toll.py").write_text(TOLL_MODULE)
    search = "[settings.a2c]\ngamma = 0.0\n[search.a2c]\nlearning_rate = [0.05]\n"
    more = f'eval_actions = "sampled"\n{search}{TOLL_TABLE}metric = "cost"'
    write_suite(["a2c"], ["toll", "CartPole-v1"], more)
    command = ["tune", "suite.toml", "--trials", 2, "--steps", 600, "--out", "tuned.toml"]
    assert "nearest is 'cost'" in policybench(*command, "--metric", "cots", code=2).stderr
    assert "not recorded on CartPole-v1" in policybench(*command, "--metric", "cost", code=2).stderr
    assert not Path("results").exists()

    def best(*options):
        printed = policybench(*command, "--tasks", "toll", *options).stdout
        return tomllib.loads(Path("tuned.toml").read_text())["a2c"]["toll"][
            "learning_rate"
        ], printed

    # The high rate learns to collect the most return, and so the most cost.
    rate, printed = best()
    finals = load_results("results").query("step == 600").groupby("algorithm")["cost"].mean()
    assert rate < 0.05 and f" {finals.min():.4g} cost (lower is better)" in printed
    assert best("--better", "higher")[0] == 0.05
