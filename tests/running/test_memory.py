"""The number of jobs at a time follows the memory."""

from dataclasses import replace
from pathlib import Path

import pytest

from policybench.experiments.planning import RUN_MEMORY, plan
from policybench.running import local, memory_limits
from policybench.running.launcher import Launcher
from policybench.running.runner import run_jobs


def test_a_job_is_charged_for_its_full_buffer():
    row = 4 * (348 + 17 + 348 + 3)
    for steps, rows in ((3_000_000, 1_000_000), (100_000, 100_000)):
        [job] = plan("sac", "Humanoid-v5", [0], steps)
        assert 0 < job.memory - RUN_MEMORY - rows * row < 20e6  # the rest is the networks


@pytest.mark.parametrize(("workers", "expected"), [(None, [[6], [6, 1], [6]]), (3, [[6], [6, 6], [6, 6, 1]])])  # fmt: skip
def test_jobs_wait_for_room_unless_the_user_chose(workers, expected, monkeypatch, tmp_path):
    jobs = plan("a2c", "CartPole-v1", range(3), 40, eval_episodes=1)
    jobs = [replace(job, memory=size) for job, size in zip(jobs, (6, 6, 1), strict=True)]
    together, start = [], Launcher.start

    def noting_start(launcher, *arguments):
        start(launcher, *arguments)
        together.append([job.memory for job in launcher.active.values()])

    monkeypatch.setattr(Launcher, "start", noting_start)
    monkeypatch.setattr(local, "available_memory", lambda: 10)
    monkeypatch.setattr(local, "available_cores", lambda: 3)
    assert run_jobs(jobs, tmp_path, workers) == []
    assert together[:2] == expected[:2] and together[2].count(6) == expected[2].count(6)


@pytest.mark.parametrize(
    ("line", "folder", "limit_file", "entry"),
    [
        ("0::/job/step", "job", "memory.max", "anon"),
        ("4:memory:/job/step", "memory/job", "memory.limit_in_bytes", "total_rss"),
    ],
)
def test_the_limit_of_a_batch_job_counts(line, folder, limit_file, entry, monkeypatch, tmp_path):
    for group, limit in ((folder, "5000\n"), (f"{folder}/step", "max\n")):
        Path(tmp_path, group).mkdir(parents=True)
        Path(tmp_path, group, limit_file).write_text(limit)
        Path(tmp_path, group, "memory.stat").write_text(f"file 3000\n{entry} 1200\n")
    (tmp_path / "cgroup").write_text(f"2:cpu:/other\n{line}\n")
    monkeypatch.setattr(memory_limits, "OWN_GROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(memory_limits, "GROUP_ROOT", tmp_path)
    assert memory_limits.available_memory() == 3800
