"""Reads the logs of Stable-Baselines3 and CleanRL."""

import json
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from policybench.analysis.readers.score_tables import refuse_oversize
from policybench.errors import UsageError
from policybench.storage.records import Status
from policybench.storage.run_results import NO_CURVE, Floats, RunResult, untimed_curve

BINS = 20
CLEANRL_RUN = re.compile(r"(?P<task>.+?)__(?P<name>.+)__(?P<seed>[0-9]+)__[0-9]+")
CLEANRL_RETURN = "charts/episodic_return"
TASK = re.compile(r"[A-Za-z][A-Za-z0-9]*-v[0-9]+")
SEED = re.compile(r"(?:^|[-_ ])(?:(?:seed|run|s)[-_= ]?)?([0-9]+)$", re.IGNORECASE)
LOG_FOLDERS = {"eval", "evaluation", "log", "logs", "monitor", "train"}

Key = tuple[str, str, int]


def is_log(path: Path) -> bool:
    return path.name.endswith(("evaluations.npz", "monitor.csv")) or "tfevents" in path.name


def read_logs(paths: Iterable[Path]) -> list[RunResult]:
    """One run for each set of files. Evaluations are preferred to training episodes."""
    sb3: dict[Key, list[Path]] = defaultdict(list)
    events: dict[Path, list[Path]] = defaultdict(list)
    for path in paths:
        if "tfevents" in path.name:
            events[path.resolve().parent].append(path)
        else:
            sb3[_sb3_key(path)].append(path)
    # Stable-Baselines3 writes TensorBoard logs too, of the runs that its other files describe.
    cleanrl = [folder for folder in events if CLEANRL_RUN.fullmatch(folder.name) or not sb3]
    runs = [_cleanrl_run(folder, events[folder]) for folder in cleanrl]
    return runs + [_sb3_run(key, files) for key, files in sb3.items()]


@contextmanager
def _reading(path: Path, kind: str) -> Iterator[None]:
    try:
        refuse_oversize(path)
        yield
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    except (ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile):
        raise UsageError(f"{path} is damaged, or is not {kind}; move it away") from None


def _sb3_key(path: Path) -> Key:
    """These files name neither algorithm nor seed, so the folders above them must."""
    folders = [parent.name for parent in path.resolve().parents][:4]
    folders = [name for name in folders if name and name.lower() not in LOG_FOLDERS]
    tasks = [match[0] for name in folders if (match := TASK.search(name))]
    task = _monitored_task(path.parent) or next(iter(tasks), None)
    seeds = [int(match[1]) for name in folders[:2] if (match := SEED.search(name))]
    names = (TASK.sub("", SEED.sub("", name)).strip("-_ ") for name in folders)
    algorithm = next(filter(None, names), "")
    if task is None:
        raise UsageError(
            f"{path} does not name its task; put it in folders named ALGORITHM/TASK/SEED, "
            "such as ppo/CartPole-v1/0"
        )
    label = algorithm if "sb3" in algorithm.lower() else f"{algorithm} (SB3)".strip()
    return label, task, next(iter(seeds), 0)


def _monitored_task(folder: Path) -> str | None:
    for path in sorted(folder.glob("*monitor.csv"))[:1]:
        with _reading(path, "a monitor file"), path.open(encoding="utf-8-sig") as file:
            task = dict(json.loads(file.readline().removeprefix("#"))).get("env_id")
            return None if task in (None, "None") else str(task)
    return None


def _sb3_run(key: Key, files: list[Path]) -> RunResult:
    evaluations = [path for path in files if path.suffix == ".npz"]
    if len(evaluations) > 1 or (not evaluations and len({path.parent for path in files}) > 1):
        raise UsageError(
            f"{(evaluations or files)[0]} and {(evaluations or files)[-1]} both read as {key[0]} "
            f"on {key[1]}, seed {key[2]}; put each run in folders named ALGORITHM/TASK/SEED"
        )
    if not evaluations:
        episodes = pd.concat([_monitor(path) for path in files]).sort_values("t", kind="stable")
        return _binned(key, episodes["l"].cumsum().to_numpy(), episodes["r"].to_numpy())
    with _reading(evaluations[0], "an evaluations.npz"), np.load(evaluations[0]) as arrays:
        curve = untimed_curve(arrays["timesteps"], arrays["results"].mean(axis=1))
        if not np.isfinite(curve[:, 1]).all() or (np.diff(curve[:, 0]) <= 0).any():
            raise UsageError("holds a return that is not finite, or steps that do not rise")
        return RunResult(*key, int(curve[-1, 0]), curve)


def _monitor(path: Path) -> pd.DataFrame:
    """Episodes with their clock time, which orders those of parallel environments."""
    with _reading(path, "a monitor file"), path.open(encoding="utf-8-sig") as file:
        started = json.loads(file.readline().removeprefix("#"))["t_start"]
        cells = pd.read_csv(file)[["r", "l", "t"]]
        episodes: pd.DataFrame = cells.apply(pd.to_numeric, errors="coerce").astype(float)
        if len(bad := np.flatnonzero(~np.isfinite(episodes.to_numpy()).all(axis=1))):
            raise UsageError(f"row {bad[0] + 3} lacks a finite r, l or t; mend or delete it")
        return episodes.assign(t=episodes["t"] + started)


def _cleanrl_run(folder: Path, files: list[Path]) -> RunResult:
    if not (name := CLEANRL_RUN.fullmatch(folder.name)):
        raise UsageError(f"{folder} is not named TASK__NAME__SEED__TIME, as CleanRL names its runs")
    try:
        from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
    except ImportError:
        raise UsageError("install policybench with its tensorboard extra to read this") from None
    episodes = []
    for path in files:
        with _reading(path, "a TensorBoard log"):
            log = EventAccumulator(str(path), {"scalars": 0}, purge_orphaned_data=False).Reload()
            if CLEANRL_RETURN in log.Tags()["scalars"]:
                episodes += [(event.step, event.value) for event in log.Scalars(CLEANRL_RETURN)]
    steps, returns = np.reshape(episodes, (-1, 2)).T
    return _binned((f"{name['name']} (CleanRL)", name["task"], int(name["seed"])), steps, returns)


def _binned(key: Key, steps: Floats, returns: Floats) -> RunResult:
    """The mean return of the episodes that end in each of BINS equal stretches of the run."""
    if not len(steps) or not np.isfinite(returns).all():
        text = "failed, its log holds no episodes or a return that is not finite"
        return RunResult(*key, 0, NO_CURVE, Status.CUT_SHORT, text, returns="training")
    ends = np.ceil(steps.max() * np.arange(1, BINS + 1) / BINS)
    means = pd.Series(returns).groupby(ends[np.searchsorted(ends, steps)]).mean()
    curve = untimed_curve(np.asarray(means.index), np.asarray(means))
    return RunResult(*key, int(ends[-1]), curve, returns="training")
