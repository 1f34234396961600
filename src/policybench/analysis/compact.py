"""The compact form of a set of results, small enough to commit.

baseline.json lists the experiments with their provenance and runs. scores.csv has a row for each
evaluation, with returns at full precision, so runs that are equal bit for bit can be told.
"""

import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pandas as pd

from policybench.analysis.results import CURVE_COLUMNS, RUN_KEY, Results, Run
from policybench.errors import UsageError
from policybench.files import write_together

FORMAT = 1
INDEX = "baseline.json"
SCORES = "scores.csv"
SCORE_COLUMNS = ["experiment", "seed", *CURVE_COLUMNS]
# Only these keys of run.json are kept: one added later cannot leak something private unnoticed.
SHARED_KEYS = (
    "format", "experiment", "label", "algorithm", "suite", "task", "steps", "eval_every",
    "eval_episodes", "eval_actions", "config", "compiled", "device", "code", "versions",
    "time_limit", "hardware", "context",
)  # fmt: skip
TIMING_KEYS = ("cpu_seconds", "training_cpu_seconds", "wall_seconds")


def write_compact(results: Results, folder: Path, beside: Mapping[str, str] | None = None) -> None:
    """Store results in `folder`, in place of an earlier baseline but of nothing else.

    `beside` has the texts of further files, by name, that must not part from these results.
    """
    _refuse_other_files(folder)
    experiments: dict[str, dict[str, Any]] = {}
    numbers = []
    for run in results.runs.to_dict("records"):
        record = {key: run["record"][key] for key in SHARED_KEYS if key in run["record"]}
        shared = {key: run[key] for key in ("algorithm", "task", "returns")}
        shared["record"] = _without_paths(record)
        new = {"experiment": len(experiments), **shared, "runs": []}
        experiment = experiments.setdefault(json.dumps(shared, sort_keys=True), new)
        timing = run["record"].get("timing", {})
        experiment["runs"].append(
            {key: run[key] for key in ("seed", "status", "steps")}
            | {key: round(timing[key], 3) for key in TIMING_KEYS if key in timing}
        )
        numbers.append(experiment["experiment"])
    scores = results.scores.merge(results.runs[RUN_KEY].assign(experiment=numbers))[SCORE_COLUMNS]
    head = json.dumps({"format": FORMAT, "checksum": _checksum(scores), "notes": results.notes})
    lines = ",\n".join(json.dumps(experiment) for experiment in experiments.values())
    index = f'{head[:-1]}, "experiments": [\n{lines}\n]}}\n'
    table = scores.to_csv(index=False, lineterminator="\n")
    folder.mkdir(parents=True, exist_ok=True)
    write_together(folder, {INDEX: index, SCORES: table, **(beside or {})})


def read_compact(folder: Path) -> tuple[list[Run], list[str]]:
    try:
        index = _read_index(folder)
        scores = pd.read_csv(folder / SCORES, float_precision="round_trip")[SCORE_COLUMNS]
        if _checksum(scores) != index["checksum"]:
            raise ValueError
        rows = scores.groupby(["experiment", "seed"]).indices
        curves = scores[CURVE_COLUMNS].to_numpy(dtype=float)
        runs = [
            _run(experiment, run, curves[rows.get((experiment["experiment"], run["seed"]), [])])
            for experiment in index["experiments"]
            for run in experiment["runs"]
        ]
        return runs, list(index["notes"])
    except (OSError, ValueError, KeyError, TypeError):
        raise UsageError(
            f"the baseline in {folder} is damaged or was edited; "
            f"restore {INDEX} and {SCORES}, or write it again with `policybench baseline`"
        ) from None


def _read_index(folder: Path) -> dict[str, Any]:
    index: dict[str, Any] = json.loads((folder / INDEX).read_bytes())
    if index["format"] > FORMAT:
        raise UsageError(f"{folder / INDEX} has format {index['format']}; upgrade policybench")
    return index


def _run(experiment: dict[str, Any], run: dict[str, Any], curve: Any) -> Run:
    timing = {key: run[key] for key in TIMING_KEYS if key in run}
    record = experiment["record"] and experiment["record"] | {"seed": run["seed"], "timing": timing}
    key = experiment["algorithm"], experiment["task"], run["seed"]
    return Run(*key, run["steps"], curve, run["status"], experiment["returns"], record)


def _refuse_other_files(folder: Path) -> None:
    if folder.is_file():
        raise UsageError(f"{folder} is a file, not a folder; choose another --out")
    if present := [name for name in (INDEX, SCORES) if (folder / name).exists()]:
        try:
            _read_index(folder)["experiments"]
        except (OSError, ValueError, KeyError, TypeError):
            raise UsageError(
                f"{folder / present[0]} is not from an earlier baseline; "
                "move it or choose another --out"
            ) from None


def _checksum(scores: pd.DataFrame) -> str:
    """Of the numbers, not the file, so that a checkout may change the line endings."""
    values = np.asarray(scores[SCORE_COLUMNS[:-1]], dtype="<f8") + 0.0  # -0.0 becomes 0.0
    return hashlib.sha256(values.tobytes()).hexdigest()[:16]


def _without_paths(value: Any) -> Any:
    """An absolute path, alone or after `key=`, is cut down to its last name."""
    if isinstance(value, dict):
        return {key: _without_paths(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_paths(item) for item in value]
    if isinstance(value, str) and (path := re.fullmatch(r"([\w-]+=)?((?:/|~/|\.\./).+)", value)):
        return f"{path[1] or ''}{PurePath(path[2]).name}"
    return value
