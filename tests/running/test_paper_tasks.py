"""The suites of docs/environments.md are trained, watched, killed and reported on."""

import os
import re
import signal
from pathlib import Path

import pandas as pd
import pytest
from bench_helpers import bench, checkpoints, contents, finish, wait_for
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from policybench.cli import main
from policybench.storage.live_progress import read_progress
from policybench.storage.run_folders import find_runs

PAGE = (Path(__file__).parents[2] / "docs/environments.md").read_text()
FIRST_SUITE, RECIPES = re.findall(r"```toml\n(algorithms = .*?)```", PAGE, re.DOTALL)
SHORT = 'seeds = 1\nevaluations = 2\neval_episodes = 1\npresets = ["small"]\n'


def mirrored(folder, tag):
    log = EventAccumulator(str(folder / "tensorboard")).Reload()
    return (
        [(each.step, each.value) for each in log.Scalars(tag)]
        if tag in log.Tags()["scalars"]
        else []
    )


def test_four_kinds_of_task_survive_a_kill_and_are_reported(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("suite.toml").write_text(SHORT + FIRST_SUITE)
    options = ["--steps", "1600", "--tensorboard"]
    finish(tmp_path, "unbroken", *options)
    results = Path("results")
    for task in ("cheetah-run", "maze"):
        often = ["--checkpoint-every", "0", "--tasks", task]
        with bench(tmp_path, results, *options, *often) as process:
            wait_for(lambda task=task: any(task in path.parts for path in checkpoints(results)))
            os.killpg(process.pid, signal.SIGKILL)
    finish(tmp_path, results, *options)
    assert contents(results) == contents(Path("unbroken"))
    logs = [path.read_text() for path in results.rglob("log.txt")]
    assert sum("resumed at step" in log for log in logs) >= 2

    for run in find_runs(results):
        for table, tag in (("evaluations", "evaluation/return"), ("metrics", "train/entropy")):
            rows = pd.read_csv(run.folder / f"{table}.csv")
            rows = rows[["step", tag.partition("/")[2]]].dropna() if len(rows) else rows
            assert mirrored(run.folder, tag) == [(s, pytest.approx(v)) for s, v in rows.to_numpy()]
    assert main(["report", "results", "--out", "report"]) == 0
    for task in ("light-ant", "stacked-pendulum", "cheetah-run", "maze"):
        assert Path(f"report/figures/curves-{task}.png").exists()


def test_the_recipes_for_other_packages(tmp_path):
    (tmp_path / "suite.toml").write_text(SHORT + RECIPES)
    finish(tmp_path, "results", "--steps", "100", "--algorithms", "sac")
    assert len(contents(tmp_path / "results")) == 3 * 4


def test_a_run_is_watched_while_it_trains(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    suite = (
        'algorithms = ["a2c"]\ntasks = ["CartPole-v1"]\nseeds = 1\nsteps = 1e9\neval_every = 2000'
    )
    Path("suite.toml").write_text(suite)
    with bench(tmp_path, "results", "--tensorboard"):
        [folder] = wait_for(lambda: list(Path("results").glob("*/*/*/seed-0")))
        wait_for(lambda: (folder / "tensorboard").exists())
        wait_for(lambda: len(mirrored(folder, "evaluation/return")) > 1)
        wait_for(lambda: read_progress(folder).step > 2000)
        assert main(["status", "results"]) == 0
        assert main(["report", "results", "--out", "report"]) == 0
    row = (
        r"a2c +CartPole-v1 +0 +[\d,]+ of 1,000,000,000 +return [\d.]+ at [\d,]+,000 +.*\d:\d\d:\d\d"
    )
    assert re.search(row, capsys.readouterr().out)
    assert "unfinished" in Path("report/report.md").read_text().lower()
