"""The launcher's processes end cleanly, whatever happens to the command that owns them."""

import os
import signal
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
import service_events
from bench_helpers import bench, checkpoints, wait_for
from service_helpers import write_suite

from policybench.experiments.planning import plan
from policybench.running.launcher import Launcher
from policybench.running.messages import Ending, Execution, JobOutcome
from policybench.storage.run_folders import find_runs

pytestmark = pytest.mark.usefixtures("service_folder")

# Presses Ctrl-C when the server's interpreter has started, before any of our code runs in it.
EARLY_CTRL_C = """
import os, signal, sys

if "policybench.running.fork_server" in sys.orig_argv:
    os.killpg(0, signal.SIGINT)
"""


def living_members(process_group):
    members = []
    for process in psutil.process_iter():
        with suppress(OSError, psutil.Error):
            if os.getpgid(process.pid) == process_group and process.status() != "zombie":
                members.append(process)
    return members


def test_ctrl_c_during_start_up_starts_no_run_and_prints_no_traceback(tmp_path):
    write_suite(None)
    Path("sitecustomize.py").write_text(EARLY_CTRL_C)
    with bench(tmp_path, "runs", "--no-compile", env=os.environ | {"PYTHONPATH": "."}) as runner:
        messages = runner.communicate()[1]
        assert runner.returncode == 130 and not living_members(runner.pid)
    assert messages.endswith("stopped; the same command goes on from here\n")
    assert "Traceback" not in messages and not find_runs(tmp_path / "runs")


def test_a_run_saves_and_stops_when_its_command_is_killed(tmp_path):
    write_suite("kill_owner", steps=10**9)
    with bench(tmp_path, "runs", "--no-compile") as runner:
        assert runner.wait() == -signal.SIGKILL
        wait_for(lambda: not living_members(runner.pid))
    [run] = find_runs(tmp_path / "runs")
    assert run.record.status == "interrupted" and checkpoints(tmp_path / "runs")


def test_every_run_ends_though_they_leave_threads_and_processes_behind():
    expected = {
        "leave_thread": JobOutcome(Ending.COMPLETE),
        "die": JobOutcome(Ending.FAILED, "its process died with exit code -9"),
        "interrupt_simulator": JobOutcome(Ending.INTERRUPTED),
    }
    outcomes = {}
    with closing(Launcher()) as launcher:
        for event in expected:
            options = {"settings": {"event": event}, "compiled": False}
            [job] = plan(service_events.__file__, "CartPole-v1", [0], 200, **options)
            launcher.start(replace(job, label=event), Path(event), Execution())

        def all_have_ended():
            news = launcher.receive()
            if news and isinstance(news.progress, JobOutcome):
                outcomes[news.job.label] = news.progress
            return not launcher.active

        wait_for(all_have_ended)
    assert outcomes == expected
