"""Shortcuts for the tests of tasks that run in processes of their own."""

from contextlib import closing

import numpy as np
from training_helpers import train

from policybench.checking.subject import Snapshot, outcome
from policybench.training.environments import Environments
from policybench.training.tasks import Task


def assert_repeats_and_resumes(name, task):
    snapshot = Snapshot()
    unbroken = train(name, task, 120, keeper=snapshot)
    often_evaluated = train(name, task, 120, eval_every=40)
    assert snapshot.taken
    resumed = train(name, task, 120, keeper=snapshot)
    for other in (often_evaluated, resumed):
        assert outcome(other) == outcome(unbroken)
        assert other.evaluations[-1] == unbroken.evaluations[-1]


def first_observations(task_id, seed=0, copies=2):
    with closing(Environments(Task(task_id), seed, "training")) as group:
        return np.array([group.add().observation for _ in range(copies)])
