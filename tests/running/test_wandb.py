"""Real wandb, offline or against a server of our own (see conftest.py)."""

import json
import socket
from pathlib import Path

import pandas as pd
import pytest
import service_events
from service_helpers import GOOD_KEY, bench_here, offline_exit_code, offline_records, write_suite

from policybench.cli import main
from policybench.paths import ALGORITHMS, PACKAGE
from policybench.running.messages import Execution
from policybench.running.mirror import needs_mirroring
from policybench.running.wandb_login import login_problem
from policybench.storage.run_folders import OUTPUTS, find_runs

TRAIN = [
    "train",
    "a2c",
    "--task",
    "CartPole-v1",
    "--steps",
    "600",
    "--eval-every",
    "200",
    "--eval-episodes",
    "1",
]


def test_an_offline_run_holds_the_metrics_and_a_failure_changes_nothing(policybench, tmp_path):
    policybench(*TRAIN, "--out", "mirrored", "--wandb", "offline")
    records = offline_records(tmp_path / "mirrored")
    history = pd.DataFrame(
        {
            item.key or item.nested_key[0]: json.loads(item.value_json)
            for item in record.history.item
        }
        for record in records
        if record.HasField("history")
    )
    for table, column, name in (
        ("evaluations", "return", "evaluation"),
        ("metrics", "entropy", "train"),
    ):
        local = pd.read_csv(tmp_path / f"mirrored/{table}.csv", float_precision="round_trip")
        mirrored = history[["env_step", f"{name}/{column}"]].dropna()
        assert mirrored.to_numpy().tolist() == local[["step", column]].to_numpy().tolist()
    run = next(record.run for record in records if record.HasField("run"))
    assert run.run_group == "a2c/CartPole-v1" and run.host != socket.gethostname()
    assert {item.key: item.value_json for item in run.config.update}["steps"] == "600"

    (tmp_path / "broken").mkdir()
    (tmp_path / "broken/wandb.py").write_text("raise SystemExit('no wandb today')")
    done = policybench(
        *TRAIN, "--out", "alone", "--wandb", "offline", PYTHONPATH=str(tmp_path / "broken")
    )
    assert "wandb did not get the whole run" in done.stderr
    for name in OUTPUTS:
        assert (tmp_path / "alone" / name).read_bytes() == (
            tmp_path / "mirrored" / name
        ).read_bytes()


def test_failed_and_dead_runs_show_as_failed(service_folder):
    write_suite("raise_error", "die")
    assert bench_here("--wandb", "offline") == 1
    assert [offline_exit_code(run.folder) for run in find_runs(Path("runs"))] == [1, 1]
    assert not list(Path("runs").rglob("mirrored.json"))


def test_an_interrupted_run_does_not_show_as_finished(service_folder):
    train = ["train", service_events.__file__, "--task", "CartPole-v1", "--set", "event=interrupt"]
    assert main([*train, "--no-compile", "--out", "run", "--wandb", "offline"]) == 130
    assert offline_exit_code(Path("run")) == 255


@pytest.mark.parametrize(
    ("command", "variables", "cause"),
    [
        (TRAIN, {}, "needs a login: run `wandb login`"),
        (["bench"], {"WANDB_API_KEY": "b" * 40}, "does not accept the login"),
        (
            ["tune", "quick", "--out", "best.toml"],
            {"WANDB_API_KEY": GOOD_KEY, "WANDB_PROJECT": "a/b"},
            "Invalid project name",
        ),
    ],
    ids=["no key", "wrong key", "bad project"],
)
def test_online_is_refused_before_anything_is_written(
    in_scratch_folder, monkeypatch, capsys, command, variables, cause
):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert main([*command, "--wandb", "online"]) == 2
    assert cause in capsys.readouterr().err and not list(Path().iterdir())


def test_a_server_that_does_not_answer_is_no_reason_to_refuse(wandb_server, monkeypatch, caplog):
    wandb_server.available = False
    monkeypatch.setenv("WANDB_API_KEY", GOOD_KEY)
    monkeypatch.setenv("WANDB_HTTP_TIMEOUT", "1")
    assert login_problem(Execution(wandb="online")) is None
    assert "does not answer" in caplog.text


def test_a_run_whose_upload_was_refused_does_not_count_as_mirrored(
    in_scratch_folder, wandb_server, monkeypatch, capsys
):
    wandb_server.accepts_rows = False
    monkeypatch.setenv("WANDB_API_KEY", GOOD_KEY)
    assert main([*TRAIN, "--no-compile", "--out", "run", "--wandb", "online"]) == 0
    assert "wandb did not get the whole run" in capsys.readouterr().err
    assert needs_mirroring(Path("run"), Execution(wandb="online"))


def test_complete_runs_with_long_names_are_mirrored_once(
    service_folder, wandb_server, monkeypatch, tmp_path
):
    files = [f"{'long_' * 30}{ending}.py" for ending in ("one", "two")]
    for file in files:
        Path(file).write_text((ALGORITHMS / "a2c.py").read_text())
    write_suite(None)
    assert bench_here("--algorithms", *files) == 0
    records = [(run.folder / "run.json").read_bytes() for run in find_runs(Path("runs"))]

    monkeypatch.setenv("WANDB_API_KEY", GOOD_KEY)
    for _ in range(2):
        assert bench_here("--algorithms", *files, "--wandb", "online") == 0
    first, second = wandb_server.runs.values()
    assert all(first[name] != second[name] for name in ("groupName", "displayName", "jobType"))
    assert first["displayName"].endswith("CartPole-v1 seed 0") and first["exit_code"] == 0

    runs = find_runs(Path("runs"))
    assert [(run.folder / "run.json").read_bytes() for run in runs] == records
    scores = pd.DataFrame(first["history"])[["env_step", "evaluation/return"]].dropna()
    stored = pd.read_csv(runs[0].folder / "evaluations.csv")
    assert scores.to_numpy().tolist() == stored.to_numpy().tolist()
    for private in (tmp_path, PACKAGE):
        assert str(private).encode() not in wandb_server.received
