import json
import resource
import shutil
from pathlib import Path

import numpy as np
import pytest

from policybench.analysis.reading import load_results, read_results
from policybench.analysis.results import tabulate
from policybench.errors import UsageError
from policybench.storage.baselines import write_baseline
from policybench.storage.records import Status
from policybench.storage.run_results import RunResult

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "baseline-format-1"


def store(results, folder, beside=None):
    write_baseline(results.as_runs(), results.notes, folder, beside)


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
        ("baseline.json", '"format": 1', '"format": 4', "upgrade policybench"),
    ],
)
def test_an_edited_or_newer_baseline_is_refused(tmp_path, name, old, new, message):
    path = shutil.copytree(FORMAT_1, tmp_path / "stored") / name
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(UsageError, match=message):
        read_results([path.parent])
