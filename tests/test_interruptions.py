"""Kills, signals, damaged files, a full disk and a second runner change no result."""

import contextlib
import json
import os
import random
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from training_helpers import ALGORITHMS, small_settings

from policybench.paths import ALGORITHMS as FOLDER
from policybench.running.store import CHECKPOINT, LOG, OUTPUTS, find_runs

# `make kill-test` raises these to the full count.
KILLS = int(os.environ.get("POLICYBENCH_TEST_KILLS", "3"))
THOROUGH = KILLS > 3
OFTEN = ("--checkpoint-every", "0.02")


def write_suite(folder, algorithms, tasks, steps, seeds=1, more=""):
    lines = [
        f"algorithms = {algorithms}",
        f"tasks = {tasks}",
        f"steps = {steps}",
        f"seeds = {seeds}",
    ]
    lines += ["evaluations = 2", "eval_episodes = 1", more]
    for name in algorithms:
        settings = small_settings(name, normalize_rewards=True, normalize_observations=True)
        lines += [f"[settings.{name}]", *(f"{k} = {json.dumps(v)}" for k, v in settings.items())]
    (folder / "suite.toml").write_text("\n".join(lines))


@contextlib.contextmanager
def bench(folder, results, *more, **options):
    command = [sys.executable, "-m", "policybench", "bench", "suite.toml", "--no-report"]
    with subprocess.Popen(
        [*command, "--results", results, *more],
        cwd=folder,
        start_new_session=True,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    ) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def finish(folder, results, *more, **options):
    with bench(folder, results, *more, **options) as process:
        messages = process.communicate()[1]
        assert process.returncode == 0, messages
    return messages


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def checkpoints(results):
    return list(results.glob(f"*/*/*/*/{CHECKPOINT}"))


def contents(results):
    assert not checkpoints(results)
    return {
        (run.folder.relative_to(results), name): (run.folder / name).read_bytes()
        for run in find_runs(results)
        for name in OUTPUTS
    }


@pytest.mark.parametrize("path", ["--compile", "--no-compile"] if THOROUGH else ["--compile"])
def test_every_algorithm_resumes_exactly_after_sigkill(tmp_path, path):
    write_suite(tmp_path, ALGORITHMS, ["Pendulum-v1", "Ant-v5"], 1500)
    finish(tmp_path, "unbroken", path)
    results, killed = tmp_path / "killed", set()
    with bench(tmp_path, "killed", path, "--checkpoint-every", "0") as runner:
        while runner.poll() is None:  # kills each run as soon as it has a checkpoint
            with contextlib.suppress(psutil.Error, OSError):
                for process in psutil.Process(runner.pid).children(recursive=True):
                    folder = Path(f"/proc/{process.pid}/fd/1").readlink().parent  # its log
                    if folder.is_absolute() and (folder / CHECKPOINT).exists():
                        process.kill()
                        killed.add(folder)
            time.sleep(0.01)
    assert len(killed) == 26
    finish(tmp_path, "killed", path)
    assert all("resumed at step" in (folder / LOG).read_text() for folder in killed)
    assert contents(results) == contents(tmp_path / "unbroken")


def test_a_suite_killed_at_random_moments_ends_the_same(tmp_path):
    write_suite(tmp_path, ["ppo", "sac", "a3c"], ["Pendulum-v1", "Hopper-v5"], 3000, KILLS // 3)
    finish(tmp_path, "unbroken")
    moments = random.Random(0)
    for _ in range(KILLS):
        started = time.time()
        with bench(tmp_path, "killed", *OFTEN) as runner:

            def training(started=started):
                with contextlib.suppress(FileNotFoundError):
                    return any(
                        c.stat().st_mtime > started for c in checkpoints(tmp_path / "killed")
                    )

            wait_for(training)
            time.sleep(moments.uniform(0, 0.5))
            assert runner.poll() is None
    finish(tmp_path, "killed")
    assert contents(tmp_path / "killed") == contents(tmp_path / "unbroken")


@pytest.fixture(scope="module")
def one_run(tmp_path_factory):
    """A folder with a suite of one run, and that run's unbroken results."""
    folder = tmp_path_factory.mktemp("one-run")
    write_suite(folder, ["sac"], ["Pendulum-v1"], 8000)
    finish(folder, "unbroken")
    return folder, contents(folder / "unbroken")


@pytest.mark.parametrize(
    ("number", "send"),
    [(signal.SIGINT, os.killpg), (signal.SIGTERM, os.kill)],
    ids=["ctrl-c", "term"],
)
def test_a_signal_saves_and_leaves_no_process(one_run, tmp_path, number, send):
    folder, unbroken = one_run
    with bench(folder, tmp_path) as runner:
        wait_for(lambda: any(run.status == "running" for run in find_runs(tmp_path)))
        family = psutil.Process(runner.pid).children(recursive=True)
        send(runner.pid, number)
        assert runner.wait() == 130
        wait_for(lambda: not any(p.is_running() and p.status() != "zombie" for p in family), 30)
    [run] = find_runs(tmp_path)
    assert run.status == "interrupted" and checkpoints(tmp_path)
    if number == signal.SIGTERM:
        saved = bytearray((run.folder / CHECKPOINT).read_bytes())
        saved[2000] ^= 1
        (run.folder / CHECKPOINT).write_bytes(saved)
    messages = finish(folder, tmp_path)
    assert ("its checkpoint is damaged" in messages) == (number == signal.SIGTERM)
    assert contents(tmp_path) == unbroken


def test_a_checkpoint_that_does_not_fit_costs_nothing_and_is_reported(one_run, tmp_path):
    folder, unbroken = one_run

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    messages = finish(folder, tmp_path, "--checkpoint-every", "0.1", preexec_fn=small_disk)
    assert "could not save a checkpoint" in messages and "File too large" in messages
    assert contents(tmp_path) == unbroken and not list(tmp_path.rglob("*.draft"))


def test_two_runners_share_the_work(tmp_path):
    source = (FOLDER / "ppo.py").read_text()
    marked = source.replace("    for _ in run.iterations(critic, optimizer, beta):\n", (
        "    for iteration in run.iterations(critic, optimizer, beta):\n"
        "        if iteration == 0: print('trained')\n"
    ))  # fmt: skip
    (tmp_path / "marked.py").write_text(marked)
    suite = 'algorithms = ["marked.py"]\ntasks = ["CartPole-v1"]\nsteps = 3000\nevaluations = 1\nseeds = 4'
    (tmp_path / "suite.toml").write_text(suite)
    with bench(tmp_path, "runs", "--jobs", "1") as first:
        finish(tmp_path, "runs", "--jobs", "1")
        assert first.wait() == 0
    runs = find_runs(tmp_path / "runs")
    assert [(run.status, (run.folder / LOG).read_text()) for run in runs] == [
        ("complete", "trained\n")
    ] * 4
