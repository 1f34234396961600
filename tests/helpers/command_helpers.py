"""Small suites and runs for the tests that go through the commands."""

import json
from pathlib import Path

from policybench.storage.run_folders import OUTPUTS

TINY = ["--steps", "300", "--eval-every", "100", "--eval-episodes", "2"]
SUITE = """
algorithms = {algorithms}
tasks = {tasks}
seeds = 2
steps = 200
evaluations = 2
eval_episodes = 1
"""


def write_suite(algorithms, tasks=("CartPole-v1",), more=""):
    text = SUITE.format(algorithms=json.dumps(algorithms), tasks=json.dumps(tasks))
    Path("suite.toml").write_text(text + more)


def outputs(folder):
    return {name: (Path(folder) / name).read_bytes() for name in OUTPUTS}
