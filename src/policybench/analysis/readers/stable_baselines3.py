"""Reads the logs of Stable-Baselines3: `EvalCallback`'s evaluations.npz, and `Monitor`'s CSVs."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from policybench.analysis.readers.file_checks import parsing
from policybench.analysis.readers.training_episodes import run_from_episodes
from policybench.analysis.results import RunKey
from policybench.errors import UsageError
from policybench.storage.run_results import RunResult, untimed_curve

TASK_IN_NAME = re.compile(r"[A-Za-z][A-Za-z0-9]*-v[0-9]+")
# A number at the end of a folder's name, as in "3", "Hopper-v5_3", "seed-3" or "ppo_run3".
SEED_IN_NAME = re.compile(r"(?:^|[-_ ])(?:(?:seed|run|s)[-_= ]?)?([0-9]+)$", re.IGNORECASE)
# Folders with these names say nothing about the run that they hold.
GENERIC_FOLDERS = {"eval", "evaluation", "log", "logs", "monitor", "train"}
FOLDERS_SEARCHED = 4  # how far above a log to look for the names of its algorithm and task
FOLDERS_SEARCHED_FOR_SEED = 2
FIRST_EPISODE_ROW = 3  # a monitor file starts with a line of JSON and a header


def read_logs(files: Iterable[Path]) -> list[RunResult]:
    """The runs that have Stable-Baselines3's logs among these files."""
    logs_of: dict[RunKey, list[Path]] = defaultdict(list)
    for path in files:
        if path.name.endswith(("evaluations.npz", "monitor.csv")):
            logs_of[_identify_run(path)].append(path)
    return [_read_run(key, logs) for key, logs in logs_of.items()]


def _identify_run(log: Path) -> RunKey:
    """The run that a log belongs to. A log names no algorithm or seed, so its folders must."""
    nearest_first = [parent.name for parent in log.resolve().parents[:FOLDERS_SEARCHED]]
    folders = [name for name in nearest_first if name and name.lower() not in GENERIC_FOLDERS]
    task = _task_in_monitor_file(log.parent) or _task_in(folders)
    if task is None:
        raise UsageError(
            f"{log} does not name its task; put it in folders named ALGORITHM/TASK/SEED, "
            "such as ppo/CartPole-v1/0"
        )
    algorithm = _algorithm_in(folders)
    if "sb3" not in algorithm.lower():
        algorithm = f"{algorithm} (SB3)".strip()
    return RunKey(algorithm, task, _seed_in(folders))


def _task_in_monitor_file(folder: Path) -> str | None:
    path = min(folder.glob("*monitor.csv"), default=None)
    if path is None:
        return None
    with parsing(path, "a monitor file"), path.open(encoding="utf-8-sig") as file:
        task = _read_first_line(file).get("env_id")
    return None if task in (None, "None") else str(task)


def _task_in(folders: list[str]) -> str | None:
    for name in folders:
        if match := TASK_IN_NAME.search(name):
            return match[0]
    return None


def _seed_in(folders: list[str]) -> int:
    for name in folders[:FOLDERS_SEARCHED_FOR_SEED]:
        if match := SEED_IN_NAME.search(name):
            return int(match[1])
    return 0


def _algorithm_in(folders: list[str]) -> str:
    """The first name of which something is left when the seed and the task are taken out."""
    for name in folders:
        if rest := TASK_IN_NAME.sub("", SEED_IN_NAME.sub("", name)).strip("-_ "):
            return rest
    return ""


def _read_run(key: RunKey, logs: list[Path]) -> RunResult:
    """A run's evaluations if it has any, and otherwise its training episodes."""
    evaluations = [path for path in logs if path.suffix == ".npz"]
    if len(evaluations) > 1:
        raise _two_runs_error(key, evaluations)
    if evaluations:
        return _read_evaluations(key, evaluations[0])
    # Parallel environments write a monitor file each, but all of them into one folder.
    if len({path.parent for path in logs}) > 1:
        raise _two_runs_error(key, logs)
    episodes = pd.concat([_read_monitor_file(path) for path in logs])
    episodes = episodes.sort_values("end_time", kind="stable")
    end_steps = episodes["length"].cumsum()
    return run_from_episodes(key, end_steps.to_numpy(), episodes["return"].to_numpy())


def _two_runs_error(key: RunKey, logs: list[Path]) -> UsageError:
    return UsageError(
        f"{logs[0]} and {logs[-1]} both read as {key.algorithm} on {key.task}, seed {key.seed}; "
        "put each run in folders named ALGORITHM/TASK/SEED"
    )


def _read_evaluations(key: RunKey, path: Path) -> RunResult:
    with parsing(path, "an evaluations.npz"), np.load(path) as arrays:
        steps = arrays["timesteps"].astype(float)
        returns = arrays["results"].mean(axis=1)  # each row has the episodes of one evaluation
        if not np.isfinite(returns).all() or (np.diff(steps) <= 0).any():
            raise UsageError("holds a return that is not finite, or steps that do not rise")
        return RunResult(*key, steps=int(steps[-1]), curve=untimed_curve(steps, returns))


def _read_monitor_file(path: Path) -> pd.DataFrame:
    """The return, length and end time of each episode. The times of all files share one clock."""
    with parsing(path, "a monitor file"), path.open(encoding="utf-8-sig") as file:
        start_time = _read_first_line(file)["t_start"]
        cells = pd.read_csv(file)[["r", "l", "t"]]
        numbers: pd.DataFrame = cells.apply(pd.to_numeric, errors="coerce").astype(float)
        bad_rows = np.flatnonzero(~np.isfinite(numbers.to_numpy()).all(axis=1))
        if len(bad_rows):
            row = FIRST_EPISODE_ROW + bad_rows[0]
            raise UsageError(f"row {row} lacks a finite r, l or t; correct or delete it")
        return pd.DataFrame(
            {"return": numbers["r"], "length": numbers["l"], "end_time": numbers["t"] + start_time}
        )


def _read_first_line(monitor_file: TextIO) -> dict[str, Any]:
    return dict(json.loads(monitor_file.readline().removeprefix("#")))
