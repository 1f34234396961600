"""Finds the kept, shorter run from which a job can go on, or says why there is none."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from policybench.experiments.jobs import IDENTITY, Job
from policybench.files import replacing
from policybench.storage import run_folders
from policybench.storage.records import RECORD, RunRecord, Status, read_record
from policybench.storage.run_folders import policy_path

# The parts of an identity in which a run and its extension may differ.
_MAY_DIFFER = ("steps", "eval_every", "keep_policies")
_SHORTER_FOLDER = "steps-{}"  # where a run goes when it is extended in its own folder


@dataclass(frozen=True)
class ShorterRun:
    """A complete run that differs from a job only in its budget, and in when it was scored."""

    folder: Path
    record: RunRecord
    obstacle: str | None  # why the job cannot go on from it

    def explain(self) -> str:
        return f"the run of {self.record.steps:,} steps cannot be extended, because {self.obstacle}"

    def share_blocks(self, folder: Path) -> None:
        """Link the checkpoint's blocks into a folder, so that they are not written again."""
        with suppress(OSError):  # the file system may have no links
            for block in (self.folder / run_folders.BLOCKS).iterdir():
                (folder / run_folders.BLOCKS).mkdir(exist_ok=True)
                (folder / run_folders.BLOCKS / block.name).hardlink_to(block)

    def copy_policies(self, job: Job, folder: Path) -> None:
        for step in job.keep_policies:
            if step < self.record.steps:
                policy_path(folder, step).parent.mkdir(exist_ok=True)
                with replacing(policy_path(folder, step)) as file:
                    file.write(policy_path(self.folder, step).read_bytes())


def best_shorter_run(job: Job, folder: Path) -> ShorterRun | None:
    """The longest that the job in this folder can extend, or failing that, the longest of all."""
    places = moved_aside(folder)
    if folder.parent.name == job.experiment:  # in a results folder
        places += folder.parent.parent.glob(f"*/{folder.name}")
    elif folder.name == run_folders.name_in_cache(job.experiment, job.seed):
        places += folder.parent.glob(run_folders.name_in_cache("*", job.seed))
    found = [run for place in sorted(places) if (run := shorter_run_in(place, job))]
    return max(found, key=lambda run: (run.obstacle is None, run.record.steps), default=None)


def shorter_run_in(folder: Path, job: Job) -> ShorterRun | None:
    record = read_record(folder)
    if record is None or record.status != Status.COMPLETE or record.steps >= job.steps:
        return None
    shared = ("seed", *(name for name in IDENTITY if name not in _MAY_DIFFER))
    if any(getattr(record, name) != getattr(job, name) for name in shared):
        return None
    return ShorterRun(folder, record, _obstacle(record, job))


def _obstacle(record: RunRecord, job: Job) -> str | None:
    if record.budget_use:
        return record.budget_use
    if not record.kept:
        return "it kept no checkpoint (see --keep)"
    if job.eval_every % record.eval_every and job.eval_every < record.steps:
        return (
            f"it was scored every {record.eval_every:,} steps, and this run is every "
            f"{job.eval_every:,} (set eval_every to a multiple of {record.eval_every:,})"
        )
    if lacking := [
        s for s in job.keep_policies if s < record.steps and s not in record.keep_policies
    ]:
        return f"it did not keep its policy at step {lacking[0]:,}"
    return None


def ended_without_keep(folder: Path) -> bool:
    """Whether only the lack of its checkpoint keeps a complete run from being extended."""
    record = read_record(folder)
    return record is not None and not (record.kept or record.budget_use)


def moved_aside(folder: Path) -> list[Path]:
    """The folders of the shorter runs that were extended in this one."""
    return sorted(path.parent for path in folder.glob(f"{_SHORTER_FOLDER.format('*')}/{RECORD}"))


def move_aside(run: ShorterRun) -> None:
    """Move a run into a subfolder. Its record goes last, so that a kill leaves this to repeat."""
    target = run.folder / _SHORTER_FOLDER.format(run.record.steps)
    for path in run_folders.own_files(run.folder):
        moved = target / path.relative_to(run.folder)
        moved.parent.mkdir(parents=True, exist_ok=True)
        path.rename(moved)
    run_folders.remove_empty_folders(run.folder)
