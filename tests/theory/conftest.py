"""The fixtures that several tests of the theory package share."""

from dataclasses import replace

import pandas as pd
import pytest

from policybench.experiments.planning import SuiteOptions, plan_suite
from policybench.experiments.suites import load_suite
from policybench.storage.records import RunRecord, Status, Timing, description_of, write_record
from policybench.storage.run_folders import OUTPUTS, folder_of
from policybench.theory.examples import random_logits, random_mdp
from policybench.theory.solver import InfiniteHorizon


@pytest.fixture(params=range(10))
def policy(request):
    """A random policy on each of ten seeded random MDPs, solved with no horizon."""
    mdp = replace(random_mdp(request.param), gamma=(0.3, 0.6, 0.9)[request.param % 3])
    return InfiniteHorizon(mdp, random_logits(mdp, request.param))


def made_up_runs(folder, biases):
    """Writes run folders whose critics are off by the given amount, give or take 1 between seeds."""
    suite = load_suite("overestimation")
    for job in plan_suite(suite, SuiteOptions(algorithms=list(biases), seeds=3, steps=30)):
        run = folder_of(job, folder)
        run.mkdir(parents=True)
        timing = Timing(0, 0, 0, evaluations=[0.0] * 4)
        write_record(
            run, RunRecord(status=Status.COMPLETE, step=30, timing=timing, **description_of(job))
        )
        for name in OUTPUTS:
            (run / name).write_text("unused")
        estimate = -100 + biases[job.label] + job.seed - 1
        # As in a real run, nothing is estimated at step 0.
        estimates = [None, 0, 0, estimate]
        table = {"step": [0, 10, 20, 30], "return": -200.0, "value_estimate": estimates}
        pd.DataFrame(table).assign(value_monte_carlo=-100.0).to_csv(
            run / "evaluations.csv", index=False
        )
    return folder


@pytest.fixture
def runs(tmp_path):
    return made_up_runs(tmp_path / "runs", {"ddpg": 10, "td3": -5, "td3 no delay": -20})
