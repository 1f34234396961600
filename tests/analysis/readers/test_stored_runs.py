import json
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from policybench.analysis.anchors import load_anchors
from policybench.analysis.reading import load_results, read_results
from policybench.analysis.results import tabulate
from policybench.analysis.study import Study
from policybench.errors import UsageError
from policybench.paths import ALGORITHMS
from policybench.reporting.benchmark.methods import methods_paragraph
from policybench.storage.baselines import write_baseline
from policybench.storage.records import Status
from policybench.storage.run_folders import mark_current
from policybench.storage.run_results import RunResult

FORMAT_1 = Path(__file__).parents[2] / "fixtures" / "baseline-format-1"


def store(results, folder, beside=None):
    write_baseline(results.as_runs(), results.notes, folder, beside)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A real run, of a file named by its absolute path."""
    folder = tmp_path_factory.mktemp("private name")
    algorithm = shutil.copy(ALGORITHMS / "reinforce.py", folder / "mine.py")
    options = ["--task=CartPole-v1", "--steps=200", "--eval-every=100", "--eval-episodes=1"]
    command = [sys.executable, "-m", "policybench", "train", algorithm, *options]
    subprocess.run([*command, "--out", folder / "run"], check=True, capture_output=True)
    return folder / "run"


@pytest.fixture
def copy_run(trained, tmp_path):
    def copy(place, **changes):
        folder = shutil.copytree(trained, tmp_path / place)
        record = json.loads((folder / "run.json").read_text())
        (folder / "run.json").write_text(json.dumps(record | changes))
        return folder

    return copy


def test_a_run_is_read_with_its_cpu_times(trained):
    scores = load_results(trained)
    assert scores[["step", "return"]].equals(pd.read_csv(trained / "evaluations.csv").iloc[:, :2])
    times = json.loads((trained / "run.json").read_text())["timing"]["evaluations"]
    assert scores["cpu_seconds"].tolist() == pytest.approx(times, abs=0.001)
    assert scores.attrs["notes"] == []


def test_dead_and_damaged_runs_are_named_and_not_scored(copy_run, tmp_path):
    copy_run("good", seed=0)
    copy_run("failed", seed=1, status="failed", step=100)
    copy_run("killed", seed=2, status="running", step=100)
    (copy_run("cut", seed=3) / "evaluations.csv").write_text("step,return\n100,9\n")
    (copy_run("garbled", seed=4) / "run.json").write_text("{")
    for sources in ([tmp_path], sorted(tmp_path.iterdir())):
        results = read_results(sources)
        assert set(results.scores["seed"]) == {0}
        causes = ["failed at step 100 of 200", "interrupted at", "cut short", "garbled"]
        assert all(cause in note for cause, note in zip(causes, results.notes, strict=True))


def test_superseded_runs_are_skipped_and_stale_ones_named(copy_run, tmp_path):
    copy_run("old/seed-5", seed=5, experiment="old")
    copy_run("new/seed-0", seed=0, experiment="new", code="earlier code")
    with pytest.raises(UsageError, match="different experiments named mine on CartPole-v1"):
        read_results([tmp_path])
    mark_current(tmp_path / "new")
    results = read_results([tmp_path])
    assert results.runs["seed"].tolist() == [0]
    assert results.notes[0].startswith("Stale")


def test_a_baseline_keeps_scores_notes_and_provenance_but_no_paths(copy_run, tmp_path):
    sources = [copy_run("a", seed=0), copy_run("b", seed=1, status="failed", error="/private/x")]
    results = read_results(sources)
    store(results, tmp_path / "stored")
    stored = read_results([tmp_path / "stored"])
    assert stored.scores.equals(results.scores)
    assert stored.notes == results.notes
    first, second = (Study(one, load_anchors(), ["mine"]) for one in (results, stored))
    assert methods_paragraph(first) == methods_paragraph(second)
    assert stored.runs["provenance"][0].config == results.runs["provenance"][0].config
    assert "private" not in (tmp_path / "stored/baseline.json").read_text()


def test_a_baseline_keeps_every_bit_of_a_return(tmp_path):
    curve = np.column_stack([np.arange(500), np.random.default_rng(0).normal(size=(500, 2))])
    store(tabulate([RunResult("A", "T-v0", 0, 499, curve)]), tmp_path)
    assert load_results(tmp_path)["return"].tolist() == curve[:, 1].tolist()


def test_a_baseline_overwrites_only_a_baseline(tmp_path):
    results = read_results([FORMAT_1])
    (tmp_path / "scores.csv").write_text("mine")
    with pytest.raises(UsageError, match="not from an earlier baseline"):
        store(results, tmp_path)
    assert (tmp_path / "scores.csv").read_text() == "mine"
    for _ in range(2):
        store(results, tmp_path / "stored")
    assert load_results(tmp_path / "stored").equals(results.scores)


@pytest.mark.parametrize(
    ("evaluations", "beside"), [(2000, ""), (2, "x" * 20_000)], ids=["scores", "beside"]
)
def test_a_baseline_that_does_not_fit_on_the_disk_leaves_the_old_one(tmp_path, evaluations, beside):
    old = read_results([FORMAT_1])
    store(old, tmp_path, {"values.csv": "old"})
    curve = np.random.default_rng(0).random((evaluations, 3)).cumsum(0)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            store(tabulate([RunResult("A", "T-v0", 0, 1, curve)]), tmp_path, {"values.csv": beside})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert load_results(tmp_path).equals(old.scores)
    assert (tmp_path / "values.csv").read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("failed at step 3 of 2,000", Status.FAILED),
        ("failed, it stops at step 3 of 2,000", Status.CUT_SHORT),
        ("failed, its log holds no episodes or a return that is not finite", Status.CUT_SHORT),
        ("short of the training episodes that the metric needs", Status.CUT_SHORT),
        ("running at step 3 of 2,000", Status.RUNNING),
        ("interrupted at step 3 of 2,000", Status.INTERRUPTED),
        ("damaged, one of its files is missing or cut short", Status.DAMAGED),
    ],
)
def test_the_sentences_of_format_1_become_statuses(tmp_path, text, status):
    index = shutil.copytree(FORMAT_1, tmp_path / "old") / "baseline.json"
    content = json.loads(index.read_text())
    content["experiments"][0]["runs"].append({"seed": 2, "status": text, "steps": 2000})
    index.write_text(json.dumps(content))
    store(read_results([index.parent]), tmp_path / "new")
    for folder in ("old", "new"):
        run = read_results([tmp_path / folder]).as_runs()[2]
        assert (run.seed, run.status, run.status_text) == (2, status, text)


@pytest.mark.parametrize("fixture", ["baseline-format-1", "baseline-format-2"])
def test_every_format_still_opens(fixture):
    results = read_results([FORMAT_1.with_name(fixture)])
    assert results.finals()[["algorithm", "seed", "return"]].to_numpy().tolist() == [
        ["ppo", 0, 96], ["ppo", 1, 433], ["reinforce", 0, 88.5], ["reinforce", 1, 113.5],
    ]  # fmt: skip
    assert results.runs["provenance"][0].config["clip"] == 0.2


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("scores.csv", ",96.0,", ",97.0,", "damaged or was edited"),
        ("baseline.json", '"format": 1', '"format": 3', "upgrade policybench"),
    ],
)
def test_an_edited_or_newer_baseline_is_refused(tmp_path, name, old, new, message):
    path = shutil.copytree(FORMAT_1, tmp_path / "stored") / name
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(UsageError, match=message):
        read_results([path.parent])
