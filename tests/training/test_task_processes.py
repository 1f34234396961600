"""A task that is not known to be self-contained has a process for each copy."""

import os
import signal
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from command_helpers import TINY, outputs
from task_helpers import first_observations
from training_helpers import evaluate, train

from policybench.cli import main
from policybench.errors import UsageError
from policybench.experiments import task_checks
from policybench.experiments.task_checks import check_task
from policybench.paths import ALGORITHMS
from policybench.training.environments import Environments
from policybench.training.simulators.remote import cpu_seconds
from policybench.training.tasks import Task

pytestmark = pytest.mark.usefixtures("in_scratch_folder")
HELPERS = Path(__file__).parents[1] / "helpers"


@pytest.fixture(autouse=True)
def modules_in_the_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    check_task.cache_clear()


def test_gymnasiums_own_tasks_need_no_process():
    assert Task("CartPole-v1").in_process and Task("Hopper-v5").in_process


@pytest.mark.parametrize("task", ["own_tasks:OneWorld-v0", "own_tasks:Exclusive-v0"])
def test_copies_that_cannot_share_a_process_play_whole_episodes(task):
    check_task(task)
    run = train("ppo", task, 90, {"envs": 3}, eval_every=35)
    episodes = run.environments.finished_episodes()
    assert {(episode.episode_return, episode.length) for episode in episodes} == {(70, 10)}
    assert [row["return"] for row in run.evaluations] == [70, 70, 70, 70]
    assert not list(Path().iterdir())  # every copy was closed


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("Exclusive", "FileExistsError.*fixed.lock"),
        ("WaitsForLock", "no answer"),
        ("OneFile", "changes when another is stepped"),
    ],
)
def test_a_task_that_cannot_have_copies_is_refused(name, cause, monkeypatch):
    monkeypatch.setenv("LOCK", "fixed.lock")
    if name == "WaitsForLock":
        monkeypatch.setattr(task_checks, "BLOCKED_SECONDS", 0)
    with pytest.raises(UsageError, match=f"cannot have a second copy.*{cause}"):
        check_task(f"own_tasks:{name}-v0")


def test_a_task_that_merely_does_not_repeat_is_accepted_with_a_note(caplog):
    check_task("own_tasks:Unrepeatable-v0")
    assert "does not repeat" in caplog.text


def test_copies_agree_on_what_was_drawn_on_import_and_on_no_later_draw():
    seen = np.concatenate([first_observations("own_tasks:Draws-v0", seed) for seed in (0, 1)])
    assert [len(set(column)) for column in seen.T] == [1, 4, 4, 4]


MEDDLER = """
import argparse, os, gymnasium, torch
from own_tasks import Clock

argparse.ArgumentParser().parse_args()
torch.set_default_dtype(torch.float64)
torch.set_grad_enabled(False)

class Meddler(Clock):
    def reset(self, **arguments):
        argparse.ArgumentParser().parse_args()
        torch.manual_seed(0)
        torch.set_num_threads(2)
        os.chdir(os.path.dirname(os.getcwd()))
        return super().reset(**arguments)

    def pay(self, action):
        return 7.0 if torch.zeros(1).dtype == torch.float64 else 0.0

gymnasium.register("Meddler-v0", Meddler, max_episode_steps=50)
"""


def test_what_a_task_does_to_its_process_does_not_reach_the_run(tmp_path):
    Path("meddler.py").write_text(MEDDLER)
    for out, task in (("plain", "own_tasks:Clock-v0"), ("meddled", "meddler:Meddler-v0")):
        assert main(["train", "reinforce", "--task", task, *TINY, "--out", out]) == 0
    assert Path.cwd() == tmp_path and torch.get_default_dtype() == torch.float32
    plain, meddled = outputs("plain"), outputs("meddled")
    del plain["policy.pt"], meddled["policy.pt"]  # it holds the task's name
    assert plain == meddled


LATE_TORCH = """
import gymnasium
from own_tasks import Clock

class Late(Clock):
    def pay(self, action):
        if self.time == 2:
            import torch
            return torch.rand(1)
        return 0.0

gymnasium.register("Late-v0", Late, max_episode_steps=50)
"""


def test_pytorchs_stream_is_seeded_even_if_the_task_imports_it_late():
    Path("late.py").write_text(LATE_TORCH)
    first, second = (evaluate(stand_still, Task("late:Late-v0"), 0, 0, 1, False) for _ in range(2))
    assert first == second != [0]


def stand_still(observation, source):
    return np.zeros(1)


def test_a_task_can_set_a_variable_before_a_library_reads_it():
    Path("headless.py").write_text(
        "import os, own_tasks\n"
        "os.environ['MUJOCO_GL'] = 'disable'\n"
        "import mujoco\n"
        "own_tasks.Clock.pay = lambda *_: float(hasattr(mujoco, 'GLContext'))"
    )
    assert evaluate(stand_still, Task("headless:Clock-v0"), 0, 0, 1, False) == [0]


def test_editing_a_task_does_not_change_a_run_that_is_under_way():
    source = "import gymnasium, own_tasks\nown_tasks.Clock.pay = lambda *_: {}"
    Path("edited.py").write_text(source.format(1))
    under_way = Task("edited:Clock-v0")
    Path("edited.py").write_text(source.format(2))
    for task, expected in ((under_way, 1), (Task("edited:Clock-v0"), 2)):
        with closing(Environments(task, 0, "evaluation")) as group:
            assert group.add().step(np.zeros(1))[1] == expected


def test_a_task_that_the_algorithms_file_registers_is_isolated_too():
    registration = """
import gymnasium, own_tasks
def make_world():
    return own_tasks.OneWorld()
if "Registered-v0" not in gymnasium.registry:
    gymnasium.register("Registered-v0", make_world)
"""
    Path("mine.py").write_text((ALGORITHMS / "a2c.py").read_text() + registration)
    assert main(["train", "mine.py", "--task", "Registered-v0", *TINY, "--out", "a"]) == 0
    rows = Path("a/episodes.csv").read_text().split()[1:]
    assert rows and all(row.endswith(",70.0,10") for row in rows)


def test_the_tasks_cpu_time_is_counted():
    with closing(Environments(Task("own_tasks:Busy-v0"), 0, "training")) as group:
        env, before = group.add(), cpu_seconds()
        env.step(np.zeros(1))  # which spins for 0.2 seconds of CPU time
    assert cpu_seconds() - before >= 0.2


TROUBLED = ["train", "a2c", "--task", "own_tasks:Troubled-v0", "--steps", "200"]
TROUBLED += ["--eval-every", "200", "--eval-episodes", "1", "--set", "envs=1", "rollout_steps=20"]


def survivors(names=("server", "task", "solver")):
    """The processes that `Troubled` recorded, and that still run after a generous wait."""

    def running():
        for line in Path("processes").read_text().splitlines():
            for name, process_id in zip(("server", "task", "solver"), line.split(), strict=True):
                with suppress(psutil.NoSuchProcess):
                    if name in names and psutil.Process(int(process_id)).status() != "zombie":
                        yield name

    wait_until(lambda: not any(running()))
    return list(running())


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)


@pytest.mark.parametrize(
    ("trouble", "cause"),
    [("diverge", "ArithmeticError: the solver diverged"), ("exit", "the task called sys.exit(3)")],
)
def test_a_failure_keeps_its_traceback_and_leaves_no_process(trouble, cause, monkeypatch, capsys):
    monkeypatch.setenv("TROUBLE", trouble)
    assert main([*TROUBLED, "--out", "a"]) == 1
    assert f"at step 60: {cause}" in capsys.readouterr().err
    assert f"in {trouble}\n" in Path("a/log.txt").read_text()
    assert not survivors(["task", "solver"])  # the server stays for as long as this process


def start_troubled(trouble, **options):
    return subprocess.Popen(
        [sys.executable, "-m", "policybench", *TROUBLED, "--out", "a"],
        env=os.environ | {"PYTHONPATH": str(HELPERS), "TROUBLE": trouble},
        start_new_session=True,
        **options,
    )


def test_killing_the_run_ends_even_a_task_that_hangs():
    with start_troubled("hang") as run:
        wait_until(Path("waiting").exists)
        os.killpg(run.pid, signal.SIGKILL)
    assert Path("waiting").exists() and not survivors()


def test_a_signal_to_every_process_still_lets_the_run_save():
    with start_troubled("wait") as run:
        wait_until(Path("waiting").exists)
        os.killpg(run.pid, signal.SIGINT)  # as Ctrl-C does
        *_, training_copy, _first_evaluation = Path("processes").read_text().splitlines()
        server, task, _ = map(int, training_copy.split())
        for process_id in (server, task):  # as a cluster's scheduler does
            os.kill(process_id, signal.SIGTERM)
        Path("go on").touch()
    assert run.returncode == 130 and Path("a/checkpoint.pt").exists()
    assert not survivors()


def test_a_debugger_can_stop_in_a_task():
    run = start_troubled("debug", stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    printed, _ = run.communicate("p f'stopped at {self.steps}'\ncontinue\n")
    assert "'stopped at 60'" in printed and run.returncode == 0
