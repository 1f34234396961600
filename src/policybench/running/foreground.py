"""`policybench train`: trains one job in this process, where a debugger can stop it."""

from pathlib import Path

from policybench.errors import UsageError
from policybench.experiments.jobs import Job
from policybench.running.execution import execute
from policybench.running.messages import Ending, Execution
from policybench.running.progress import Display, say_failed, say_stopped
from policybench.running.signals import stop_requests
from policybench.storage.records import RECORD, read_record
from policybench.storage.run_folders import CHECKPOINT, OUTPUTS, folder_of, prepare_experiments

DEFAULT_RESULTS = Path("results/runs/train")


def train_in_foreground(job: Job, out: Path | None, execution: Execution) -> int:
    """Train into `out`, or else into the default results folder. Returns the exit code."""
    if out is None:
        folder = folder_of(job, DEFAULT_RESULTS)
        prepare_experiments([job], DEFAULT_RESULTS)
    else:
        folder = out
        _refuse_other_files(folder)
    display = Display([job], workers=1)
    with stop_requests() as stop, display.bar:
        outcome = execute(
            job, folder, execution, stop, lambda progress: display.show(job, progress)
        )
        display.show(job, outcome)
    if outcome.ending == Ending.BUSY:
        raise UsageError(f"another process is training in {folder}")
    if outcome.ending == Ending.INTERRUPTED:
        say_stopped()
        return 130
    if outcome.ending == Ending.FAILED:
        say_failed(job, outcome, folder)
        return 1
    step, score = (folder / "evaluations.csv").read_text().splitlines()[-1].split(",")[:2]
    print(f"return {float(score):.1f} at step {step}; the run is in {folder}")
    return 0


def _refuse_other_files(folder: Path) -> None:
    if folder.is_file():
        raise UsageError(f"{folder} is a file; --out names a folder")
    if read_record(folder) is None:
        for name in (RECORD, CHECKPOINT, *OUTPUTS):
            if (folder / name).exists():
                raise UsageError(f"{folder} already holds a {name}; choose another folder")
