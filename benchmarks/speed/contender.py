"""Runs one contender of a case in a process of its own, a block of steps for each line of input.

Each contender imports its libraries only when it starts, so that its start-up time and its memory
include nobody else's.
"""

import importlib
import json
import resource
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

from .cases import CASES, SpeedCase
from .products import products_of_two_steps


class UsageReading(NamedTuple):
    """What a process has used since it started. It reports this before each block."""

    cpu_seconds: float
    peak_megabytes: float


def peak_megabytes(usage: resource.struct_rusage) -> float:
    units_per_megabyte = 2**20 if sys.platform == "darwin" else 2**10  # bytes, or kilobytes
    return usage.ru_maxrss / units_per_megabyte


def pause() -> None:
    """Report the usage so far, and wait for the next turn. Exit if the input has been closed."""
    megabytes = peak_megabytes(resource.getrusage(resource.RUSAGE_SELF))
    print(json.dumps(UsageReading(time.process_time(), megabytes)._asdict()), flush=True)
    if not sys.stdin.readline():
        sys.exit()


def repeat(block: Callable[[], object]) -> None:
    while True:
        pause()
        block()


def run_ours(case: SpeedCase, compiled: bool) -> None:
    from policybench.experiments.loading import make_config
    from policybench.training.run import Keeper, Run, Setup

    class Pausing(Keeper):
        def before_first_iteration(self, run: Run) -> None:
            pause()

        def between_iterations(self, run: Run) -> None:
            if run.step % case.block == 0:
                pause()

    module = importlib.import_module(f"policybench.algorithms.{case.algorithm}")
    config = make_config(module, case.our_settings, case.algorithm)
    setup = Setup(case.task, seed=0, steps=10**6, eval_every=10**6, compiled=compiled)
    Run(setup, Pausing()).execute(module.train, config)


def run_peer(case: SpeedCase, library: str) -> None:
    import mujoco

    # MuJoCo's own handler writes a log file into the working directory.
    mujoco.set_mju_user_warning(lambda message: None)
    algorithm = getattr(importlib.import_module(library), case.algorithm.upper())
    model = algorithm("MlpPolicy", case.task, seed=0, device="cpu", **case.peer_settings)
    repeat(lambda: model.learn(case.block, reset_num_timesteps=False))


def run_simulator(case: SpeedCase) -> None:
    """Only step the task, with actions that were drawn beforehand."""
    from policybench.training.tasks import make

    env = make(case.task)
    env.reset(seed=0)
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(case.block)]

    def block() -> None:
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    repeat(block)


def run_products(case: SpeedCase) -> None:
    """Only compute the matrix products. Those of one shape share arrays, which stay in cache."""
    import numpy as np

    from policybench.training.tasks import Task

    def matrix(rows: int, columns: int) -> np.ndarray:
        return np.random.default_rng(0).random((rows, columns), np.float32)

    task = Task(case.task)
    shapes = products_of_two_steps(case.algorithm, task.observation_size, task.actions.size)
    arrays = {
        (rows, inner, columns): (matrix(rows, inner), matrix(inner, columns), matrix(rows, columns))
        for rows, inner, columns in set(shapes)
    }
    products = [arrays[shape] for shape in shapes] * (case.block // 2)

    def block() -> None:
        for left, right, result in products:
            np.dot(left, right, result)

    repeat(block)


def main(case_name: str, contender: str) -> None:
    case = CASES[case_name]
    if contender == "ours":
        run_ours(case, compiled=True)
    elif contender == "plain":
        run_ours(case, compiled=False)
    elif contender == "simulator":
        run_simulator(case)
    elif contender == "products":
        run_products(case)
    else:
        run_peer(case, library=contender)


if __name__ == "__main__":
    main(*sys.argv[1:])
