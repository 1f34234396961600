"""One implementation in a process of its own. It does a block of steps for each line of input."""

import functools
import importlib
import json
import resource
import sys
import time
from collections.abc import Callable
from itertools import pairwise
from typing import Any

from .cases import BATCH, CASES, HIDDEN, Case


def peak_megabytes(usage: resource.struct_rusage) -> float:
    return usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def pause() -> None:
    """Report the CPU time and peak memory so far, and wait for the next turn."""
    megabytes = peak_megabytes(resource.getrusage(resource.RUSAGE_SELF))
    print(json.dumps({"seconds": time.process_time(), "megabytes": megabytes}), flush=True)
    if not sys.stdin.readline():
        sys.exit()


def repeat(block: Callable[[], object]) -> None:
    while True:
        pause()
        block()


def ours(case: Case, compiled: bool) -> None:
    from policybench.experiments.loading import make_config
    from policybench.training.run import Keeper, Run, Setup

    class Pausing(Keeper):
        def before_first_iteration(self, run: Run) -> None:
            pause()

        def between_iterations(self, run: Run) -> None:
            if run.step % case.block == 0:
                pause()

    module = importlib.import_module(f"policybench.algorithms.{case.algorithm}")
    setup = Setup(case.task, seed=0, steps=10**6, eval_every=10**6, compiled=compiled)
    Run(setup, Pausing()).execute(module.train, make_config(module, case.ours, case.algorithm))


def peer(case: Case, library: str) -> None:
    import mujoco

    mujoco.set_mju_user_warning(lambda message: None)  # or it writes a log file here
    kind = getattr(importlib.import_module(library), case.algorithm.upper())
    model = kind("MlpPolicy", case.task, seed=0, device="cpu", **case.theirs)
    repeat(lambda: model.learn(case.block, reset_num_timesteps=False))


def simulator(case: Case) -> None:
    from policybench.training.tasks import make

    env = make(case.task)
    env.reset(seed=0)
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(case.block)]

    def block() -> None:
        for action in actions:
            if any(env.step(action)[2:4]):
                env.reset()

    repeat(block)


def products(case: Case) -> None:
    """The matrix products that the updates cannot do without, on operands that stay in cache."""
    import numpy as np

    from policybench.training.tasks import Task

    task = Task(case.task)
    seen, acted = task.observation_size, task.actions.size
    actor = list(pairwise([seen, HIDDEN, HIDDEN, acted * (2 if case.algorithm == "sac" else 1)]))
    critic = list(pairwise([seen + acted, HIDDEN, HIDDEN, 1]))

    def forward(layers: list[tuple[int, int]]) -> list[tuple[int, int, int]]:
        return [(BATCH, inputs, outputs) for inputs, outputs in layers]

    def to_inputs(layers: list[tuple[int, int]]) -> list[tuple[int, int, int]]:
        return [(BATCH, outputs, inputs) for inputs, outputs in layers]

    def fit(layers: list[tuple[int, int]]) -> list[tuple[int, int, int]]:
        return forward(layers) + to_inputs(layers[1:]) + [(o, BATCH, i) for i, o in layers]

    critic_step = forward(actor) + 2 * (forward(critic) + fit(critic))
    through_critic = forward(critic) + to_inputs([(acted, HIDDEN), *critic[1:]])
    if case.algorithm == "sac":
        two_steps = 2 * (critic_step + fit(actor) + 2 * through_critic)
    else:
        two_steps = 2 * critic_step + fit(actor) + through_critic

    @functools.cache
    def operands(rows: int, inner: int, columns: int) -> list[Any]:
        shapes = (rows, inner), (inner, columns), (rows, columns)
        return [np.random.default_rng(0).random(shape, np.float32) for shape in shapes]

    calls = [operands(*shape) for shape in two_steps] * (case.block // 2)
    repeat(lambda: [np.dot(*call) for call in calls])


def main(case_name: str, name: str) -> None:
    case = CASES[case_name]
    if name in ("ours", "plain"):
        ours(case, compiled=name == "ours")
    elif name in case.peers:
        peer(case, name)
    else:
        {"simulator": simulator, "products": products}[name](case)


if __name__ == "__main__":
    main(*sys.argv[1:])
