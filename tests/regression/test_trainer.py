"""The trainer's messages, spelled out here because other commits send and read them."""

import json
import subprocess
import sys
from pathlib import Path

SUITE = """
algorithms = ["vpg"]
tasks = ["CartPole-v1"]
steps = 100
evaluations = 1
eval_episodes = 1
"""
KEY = ["vpg", "CartPole-v1"]


def test_it_answers_the_requests_of_format_1(tmp_path):
    (tmp_path / "tiny.toml").write_text(SUITE)
    requests = [
        {"do": "plan", "suite": "lost.toml", "algorithms": [], "tasks": None},
        {"do": "plan", "suite": "tiny.toml", "algorithms": [], "tasks": None},
        {"do": "train", "keys": [KEY], "offsets": [2], "results": "runs", "workers": 1},
        {"do": "time", "key": KEY},
    ]
    done = subprocess.run(
        [sys.executable, "-c", "from policybench.regression.trainer import serve; serve()"],
        cwd=tmp_path,
        input="".join(json.dumps(request) + "\n" for request in requests),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    replies = [json.loads(line) for line in done.stdout.splitlines()]
    assert [reply.pop("format") for reply in replies] == [1, 1, 1, 1]
    refused, planned, trained, timed = replies
    assert "lost.toml" in refused["error"]
    assert planned.keys() == {"runner", "cells", "suite_files"}
    [cell] = planned["cells"]
    [[folder]] = trained["folders"]
    record = json.loads(Path(tmp_path, folder, "run.json").read_text())
    assert "vpg.py" in {Path(file).name for file in cell.pop("files")}
    assert (cell.pop("environment"), cell.pop("scoring")) == (None, None)
    assert cell == {"key": KEY, "experiment": record["experiment"], "paths": [], "built_in": True}
    assert record["task_source"] == []  # the first release cannot read a record without it
    assert (record["seed"], record["status"]) == (2, "complete")
    assert timed.keys() == {"seconds", "cpu_seconds"}
