import json
import socket
import struct

import pandas as pd
from wandb.proto.wandb_internal_pb2 import Record

from policybench.storage.run_folders import OUTPUTS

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


def read_records(path):
    """An offline run is a LevelDB log, here small enough to lie in its first 32 KiB block."""
    data, position = path.read_bytes(), 7
    assert len(data) < 32768
    while position < len(data):
        [length] = struct.unpack_from("<H", data, position + 4)
        position += 7 + length
        yield Record.FromString(data[position - length : position])


def test_an_offline_run_holds_the_metrics_and_a_failure_changes_nothing(policybench, tmp_path):
    policybench(*TRAIN, "--out", "mirrored", "--wandb", "offline")
    [file] = (tmp_path / "mirrored").glob("wandb/offline-run-*/*.wandb")
    records = list(read_records(file))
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
