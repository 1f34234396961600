"""`policybench clean`: lists the stale runs in a folder, and removes them when told to."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from filelock import Timeout
from rich.filesize import decimal

from policybench.running.extension import moved_aside
from policybench.running.staleness import survey
from policybench.storage import run_folders
from policybench.storage.longer_runs import describe_hidden
from policybench.storage.records import Status, read_record
from policybench.storage.run_folders import StoredRun
from policybench.text_tables import print_table
from policybench.training.policy_data import digest


def clean(folder: Path, delete: bool, only_replaced: bool) -> None:
    runs, causes, hidden = survey(folder)
    shorter = [StoredRun(f, read_record(f), True) for run in runs for f in moved_aside(run.folder)]
    causes |= {run.folder: "it was extended" for run in shorter}
    runs, hidden_folders = [*shorter, *runs], {run.folder for run in hidden}
    in_use = _in_use(runs, causes)
    stale = [
        run
        for run in runs
        if run.folder in causes
        and run.folder not in in_use
        and run.folder.resolve().is_relative_to(folder.resolve())  # and not behind a link
        and not (only_replaced and (not run.superseded or run.folder in hidden_folders))
    ]
    sizes = {run.folder: _size_of(run.folder) for run in stale}
    experiments: dict[tuple[Path, str], list[StoredRun]] = defaultdict(list)
    for run in stale:
        is_seed = run.folder.name.startswith("seed-")
        experiments[run.folder.parent if is_seed else run.folder, causes[run.folder]].append(run)
    rows = [
        [place, len(own), _steps_of(own[0]), decimal(sum(sizes[r.folder] for r in own)), cause]
        for (place, cause), own in experiments.items()
    ]
    if rows:
        print_table(["folder", "runs", "steps", "size", "stale because of"], rows)
    for sentence in describe_hidden([run for run in hidden if run.folder not in sizes], Path()):
        print(f"Not listed: {sentence}")
    for place, use in in_use.items():
        print(f"Not listed: {place}, because {use}.")
    if delete:
        stale = [run for run in stale if _remove(run, folder)]
    total = decimal(sum(sizes[run.folder] for run in stale))
    summary = f"{len(stale)} stale run{'s' * (len(stale) != 1)}, {total}"
    print(f"Removed {summary}" if delete else summary + "; --delete removes them" * bool(stale))


def _in_use(runs: list[StoredRun], causes: dict[Path, str]) -> dict[Path, str]:
    """The stale runs that a current one still needs, each with the reason."""
    current = [run for run in runs if run.folder not in causes]
    first_policies = {run.record.start_from for run in current if run.record} - {None}
    unfinished = [run for run in current if run.status != Status.COMPLETE]
    extending = {(run.cell, run.folder.name) for run in unfinished}
    extending_in_place = {run.folder for run in unfinished}
    uses = {}
    for run in (run for run in runs if run.folder in causes):
        place = (run.cell, run.folder.name)
        is_base = place in extending or run.folder.parent in extending_in_place
        policies = (path for path in run_folders.own_files(run.folder) if _is_policy(path))
        if is_base and run.record and run.record.kept:
            uses[run.folder] = "the run that takes its place is unfinished"
        elif first_policies and first_policies & {digest(path.read_bytes()) for path in policies}:
            uses[run.folder] = "another run starts from its policy"
    return uses


def _is_policy(path: Path) -> bool:
    return path.suffix == ".pt" and path.name != run_folders.CHECKPOINT


def _steps_of(run: StoredRun) -> str:
    return f"{run.record.steps:,}" if run.record else "?"


def _size_of(folder: Path) -> int:
    return sum(path.lstat().st_size for path in run_folders.own_files(folder))


def _remove(run: StoredRun, root: Path) -> bool:
    """Remove our files of a run, and then any folders that are empty. A user's own files stay."""
    try:
        with run_folders.lock(run.folder):
            for path in run_folders.own_files(run.folder):
                path.unlink()
    except Timeout:  # it has just started to train again
        return False
    (run.folder / run_folders.LOCK).unlink(missing_ok=True)
    run_folders.remove_empty_folders(run.folder)
    with suppress(OSError):
        for folder in (run.folder, *run.folder.parents):
            if folder == root:
                break
            if [path.name for path in folder.iterdir()] == [run_folders.CURRENT]:
                (folder / run_folders.CURRENT).unlink()
            folder.rmdir()
    return True
