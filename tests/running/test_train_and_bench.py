"""train, bench and status, as a user runs them."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from command_helpers import TINY, outputs, write_suite

from policybench.cli import main
from policybench.paths import ALGORITHMS
from policybench.storage.run_folders import find_runs

pytestmark = pytest.mark.usefixtures("in_scratch_folder")


def test_a_run_repeats_from_a_cold_cache_and_its_policy_gives_its_score(policybench, tmp_path):
    command = [
        "--task",
        "Hopper-v5",
        *TINY,
        "--eval-actions",
        "sampled",
        "--set",
        "hidden_sizes=8,8",
    ]
    subprocess.run([sys.executable, ALGORITHMS / "ppo.py", *command, "--out", "a"], check=True)
    policybench("train", "ppo", *command, "--out", "b", POLICYBENCH_CACHE=str(tmp_path / "cache"))
    assert list((tmp_path / "cache").glob("*.so")) and outputs("a") == outputs("b")
    assert {path.name for path in Path().iterdir()} == {"a", "b", "cache"}  # no MuJoCo log
    record = json.loads(Path("a/run.json").read_text())
    assert record["compiled"] and "mujoco" in record["versions"]
    last = Path("a/evaluations.csv").read_text().split()[-1]
    assert last == "300," + policybench("evaluate", "a").stdout.split()[1]


def test_without_a_compiler_everything_still_runs(policybench):
    done = policybench("train", "ppo", "--task", "CartPole-v1", *TINY, "--out", "a", CXX="absent")
    assert "plain PyTorch" in done.stderr
    assert json.loads(Path("a/run.json").read_text())["compiled"] is False


def test_out_is_never_overwritten(capsys):
    command = ["train", "reinforce", "--task", "CartPole-v1", *TINY, "--out"]
    assert main([*command, "a"]) == 0
    before = outputs("a"), Path("a/run.json").read_bytes()
    assert main([*command, "a"]) == 0
    assert main([*command, "a", "--seed", "1"]) == 2
    assert "differs in seed" in capsys.readouterr().err
    assert (outputs("a"), Path("a/run.json").read_bytes()) == before
    Path("a/evaluations.csv").write_bytes(before[0]["evaluations.csv"][:-5])
    assert main([*command, "a"]) == 0  # a damaged run is trained again
    assert outputs("a") == before[0]
    Path("a/run.json").unlink()
    assert main([*command, "a"]) == 2


OWN_TASK = """
import os
import gymnasium
from gymnasium.envs.classic_control import CartPoleEnv

class Broken(CartPoleEnv):
    steps = 0
    def step(self, action):
        self.steps += 1
        observation, reward, *rest = super().step(action)
        return observation, reward if self.steps < 150 else {fault}, *rest

gymnasium.register("Broken-v0", Broken, max_episode_steps=20)
"""


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("float('nan')", "at step 150: the environment returned the reward nan"),
        ("os._exit(7)", "exit code 7"),
    ],
)
def test_a_failed_run_is_named_and_does_not_stop_the_rest(policybench, fault, cause):
    Path("own.py").write_text(OWN_TASK.format(fault=fault))
    write_suite(["reinforce"], ["own:Broken-v0", "CartPole-v1"])
    done = policybench("bench", "suite.toml", "--seeds", 1, "--no-report", code=1)
    [line] = [line for line in done.stderr.splitlines() if line.startswith("FAILED")]
    assert "own:Broken-v0, seed 0" in line and cause in line
    assert Path(line.partition("(log: ")[2][:-1]).exists()
    assert "1 done, 0 running, 0 interrupted, 1 failed" in policybench("status").stdout


def test_advice_on_an_algorithm_is_given_once_and_recorded(policybench):
    source = (ALGORITHMS / "a2c.py").read_text()
    source = source.replace("        distribution = policy(observations)\n", (
        "        distribution = policy(observations)\n"
        "        policy.calls += 1\n"
    )).replace("    collector = ", "    policy.calls, policy.plan = 0, (n for n in range(9))\n    collector = ")  # fmt: skip
    Path("mine.py").write_text(source)
    line = source.splitlines().index("        policy.calls += 1") + 1
    write_suite(["mine.py"])
    messages = policybench("bench", "suite.toml", "--no-report", "--checkpoint-every", 0).stderr
    assert messages.count(f"it changes policy.calls (mine.py, line {line})") == 1
    assert messages.count("policy.plan (of type generator) cannot be saved") == 1
    for run in find_runs(Path("results")):
        assert "policy.calls" in run.record.fallbacks[0]


def test_what_pytorch_imports_on_first_use_does_not_keep_an_update_from_being_replayed(policybench):
    source = (
        (ALGORITHMS / "a2c.py")
        .read_text()
        .replace("from torch import", "import torch\nfrom torch import")
    )
    per_row = "torch.vmap(torch.func.grad(torch.sin))(values - targets).mean()"
    Path("mine.py").write_text(source.replace("((values - targets) ** 2).mean()", per_row))
    policybench("train", "mine.py", "--task", "CartPole-v1", *TINY, "--out", "run")
    assert find_runs(Path("run"))[0].record.fallbacks == []
