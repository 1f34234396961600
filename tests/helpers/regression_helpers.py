"""Made-up learning curves for the tests of `compare` and `calibrate`."""

import numpy as np

from policybench.storage.run_results import RunResult, untimed_curve

STEPS = np.array([100, 200, 300, 400])
LEARNS = np.array([200.0, 400, 500, 500])
TASK = "CartPole-v1"


def runs(curve=LEARNS, seeds=range(20), noise=10, stream=0, steps=STEPS, name="ppo", **fields):
    generator = np.random.default_rng([1000, stream])
    curves = np.asarray(curve) + generator.normal(0, noise, (len(seeds), len(steps)))
    return [
        RunResult(name, TASK, seed, int(steps[-1]), untimed_curve(steps, returns), **fields)
        for seed, returns in zip(seeds, curves, strict=True)
    ]


def table(path, runs):
    rows = [
        f'"{run.algorithm}",{run.task},{run.seed},{step:.0f},{score}\n'
        for run in runs
        for step, score, _ in run.curve
    ]
    path.write_text("algorithm,task,seed,step,return\n" + "".join(rows))
    return path
