"""Reports on values from `info` and on extra columns, through the commands."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from result_helpers import TOLL_TABLE, run_suite

from policybench import load_results
from policybench.cli import main
from policybench.errors import UsageError
from policybench.storage.run_folders import lock

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

SUITE = f"""
algorithms = ["a2c"]
tasks = ["toll", "CartPole-v1"]
seeds = 2
steps = 200
evaluations = 2
eval_episodes = 2
eval_actions = "sampled"
{TOLL_TABLE}
metric = "cost"
anchors = {{ random = 5, reference = 1 }}
"""


@pytest.fixture(scope="module")
def benched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bench")
    done = run_suite(folder, SUITE, "--out", "report")
    assert done.returncode == 0, done.stderr
    return folder


def report(*arguments, code=0):
    assert main(["report", *map(str, arguments), "--out", "out"]) == code


def test_bench_scores_each_task_by_its_own_metric(benched):
    runs = pd.read_csv(benched / "report/runs.csv").set_index(["task", "seed"])
    scores = load_results(benched / "runs").set_index(["task", "seed", "step"])
    assert runs.loc["toll", 1][["scored_by", "better"]].tolist() == ["cost", "lower"]
    assert runs["final_score"]["toll", 1] == scores["cost"]["toll", 1, 200] > 0
    assert runs["final_score"]["CartPole-v1", 1] == scores["return"]["CartPole-v1", 1, 200]
    normalised = [
        *(5 - runs["final_score"]["toll"]) / 4,
        *(runs["final_score"]["CartPole-v1"] - 22.11) / (500 - 22.11),
    ]
    summary = pd.read_csv(benched / "report/summary.csv", index_col="metric")
    assert summary["estimate"]["mean"] == pytest.approx(sum(normalised) / 4)
    page = (benched / "report/report.md").read_text()
    assert "| CartPole-v1: return | toll: cost (lower is better) |" in page
    assert "The task toll is toll:Toll-v0 with scale=2.0; cost as an episode's sum" in page
    assert "figures/metrics-a2c.png" in page


def test_bench_follows_a_new_metric_and_names_the_longer_runs_that_it_hides(benched, tmp_path):
    changed = SUITE.partition('metric = "cost"')[0] + 'metric = "success"'
    results = ["--results", shutil.copytree(benched / "runs", tmp_path / "runs")]
    done = run_suite(benched, changed, *results, "--tasks", "toll", "--out", tmp_path / "a")
    assert "2 of 2 runs are already done" in done.stderr
    assert "toll: success" in done.stdout
    pilot = run_suite(benched, changed, *results, "--steps", "100", "--out", tmp_path / "a")
    note = "hides 2 complete runs of a2c on toll with 200 steps, in runs/a2c/toll/"
    assert note in pilot.stdout
    report(tmp_path / "runs")
    assert note in (tmp_path / "out/report.md").read_text()


def test_a_baseline_keeps_the_values_and_guards_them(benched, tmp_path):
    assert main(["baseline", str(benched / "runs"), "--out", "stored"]) == 0
    scores = load_results(benched / "runs")
    assert list(scores.columns[-2:]) == ["cost", "success"] and 0 in set(scores["step"])
    assert load_results("stored").equals(scores)
    assert json.loads((tmp_path / "stored/baseline.json").read_text())["format"] == 3
    report("stored")
    for name in ("tasks.csv", "summary.csv", "methods.tex"):
        assert (tmp_path / "out" / name).read_text() == (benched / "report" / name).read_text()
    table = pd.read_csv("stored/scores.csv", dtype=str)
    table.loc[len(table) - 1, "cost"] = "77"
    table.to_csv("stored/scores.csv", index=False)
    with pytest.raises(UsageError, match="was edited"):
        load_results("stored")


def test_runs_without_the_metric_are_named_and_a_misspelt_one_is_refused(benched, capsys):
    report(benched / "runs", "--metric", "success")
    printed = capsys.readouterr().out
    assert "a2c on CartPole-v1, seeds 0, 1, is in no score" in printed
    assert "n/a, 2 without success" in printed
    assert set(pd.read_csv("out/summary.csv")["tasks"]) == {"toll"}
    report(benched / "runs", "--metric", "sucess", code=2)
    assert "the nearest is 'success'" in capsys.readouterr().err


def test_sources_that_define_a_task_differently_get_a_note_and_no_anchor(benched, capsys):
    changed = shutil.copytree(benched / "runs/a2c/CartPole-v1", "changed")
    for path in list(Path(changed).rglob("run.json")):
        record = json.loads(path.read_text()) | {"label": "other"}
        record["environment"] = {"id": "CartPole-v1", "kwargs": {"file": "/home/me/$x^$.xml"}}
        record["start_from"], record["context"]["scoring"] = "abc123", {}
        path.write_text(json.dumps(record))
    report(benched / "runs/a2c/CartPole-v1", changed)
    assert "define CartPole-v1 in different ways" in capsys.readouterr().out
    assert pd.read_csv("out/summary.csv").empty
    methods = Path("out/methods.tex").read_text()
    assert r"\$x\textasciicircum{}\$.xml" in methods and "home" not in methods
    assert "All seeds of other on CartPole-v1 start from one saved policy" in methods


def test_a_lower_column_of_a_score_table_wins_and_stays_positive():
    rows = [
        f"{name},CartPole-v1,{seed},10,{returns},{error}"
        for name, returns, error in (("fast", 500, 8), ("safe", 100, 2))
        for seed in range(5)
    ]
    Path("t.csv").write_text("\n".join(["algorithm,task,seed,step,return,error", *rows]))
    report("t.csv", "--metric", "error", "--better", "lower")
    assert pd.read_csv("out/summary.csv").empty  # CartPole's anchors are those of its return
    Path("a.toml").write_text('[tasks.CartPole-v1]\nmetric = "error"\nrandom = 10\nreference = 0')
    report("t.csv", "--metric", "error", "--anchors", "a.toml")
    assert pd.read_csv("out/tasks.csv")["estimate"].tolist() == [8, 8, 2, 2]
    summary = pd.read_csv("out/summary.csv").query("metric == 'iqm'")
    assert summary["estimate"].tolist() == pytest.approx([0.2, 0.8])
    assert pd.read_csv("out/improvement.csv", index_col="algorithm")["estimate"]["safe"] == 1


def test_unfinished_runs_are_drawn_and_never_scored(benched, capsys):
    folders = sorted(Path(shutil.copytree(benched / "runs/a2c/toll", "live")).glob("*/seed-*"))
    for folder in folders:
        record = json.loads((folder / "run.json").read_text()) | {"status": "running", "step": 0}
        record["timing"]["evaluations"] = []
        (folder / "run.json").write_text(json.dumps(record))
        (folder / "progress.json").write_text('{"step": 150, "seconds_left": 1}')
        (folder / "episodes.csv").unlink()
    for name in ("evaluations.csv", "metrics.csv"):  # this seed has only just started
        (folders[1] / name).unlink()
    with lock(folders[0]):
        report("live")
    printed = capsys.readouterr().out
    assert "seed 0, is in no score: running at step 150 of 200" in printed
    assert "seed 1, is in no score: interrupted" in printed
    figures = {path.stem for path in Path("out/figures").iterdir()}
    assert figures == {"curves-so-far-toll", "metrics-a2c"}
    assert pd.read_csv("out/runs.csv")["final_score"].isna().all()
    assert pd.read_csv("out/tasks.csv").empty and load_results("live").empty
    assert main(["baseline", "live", "--out", "stored"]) == 0
    assert pd.read_csv("stored/scores.csv").empty
    assert main(["compare", str(benched / "runs/a2c/toll"), "live"]) == 3
