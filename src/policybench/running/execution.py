"""Trains one job in its folder: from the start, or from where it stopped."""

import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Event
from typing import Any

from filelock import Timeout

from policybench.errors import TrainingError, UsageError
from policybench.experiments.changes import InputCheck, changed_installation, in_brief
from policybench.experiments.jobs import SETUP, Job
from policybench.experiments.loading import load_algorithm, make_config
from policybench.running.hardware import this_machine
from policybench.running.input_tracking import InputTracker
from policybench.running.messages import Advice, Ending, Execution, JobOutcome, Progress
from policybench.running.mirror import Mirror, mirror_complete_run
from policybench.storage import checkpoints, run_folders
from policybench.storage.policy_files import save_policy
from policybench.storage.records import (
    LOCAL_FIELDS,
    RunRecord,
    Status,
    Timing,
    description_of,
    read_record,
    write_record,
)
from policybench.storage.run_tables import write_tables
from policybench.training.environments import ReplayMismatch
from policybench.training.evaluation import note_on_cuts
from policybench.training.run import Keeper, Run, Setup
from policybench.training.simulators.remote import cpu_seconds
from policybench.training.state import CannotRestore, CannotSave

REPORT_SECONDS = 0.5


def execute(
    job: Job, folder: Path, execution: Execution, stop: Event, report: Callable[[Progress], None]
) -> JobOutcome:
    """Train until the budget is spent or `stop` is set, and `report` the progress on the way."""
    folder = folder.absolute()  # the algorithm or the task may change the working directory
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with run_folders.lock(folder):
            _refuse_another_run(job, folder)
            if run_folders.is_complete(folder):
                notes = mirror_complete_run(job, folder, execution)
                return JobOutcome(Ending.COMPLETE, notes=notes)
            return _Attempt(job, folder, execution, stop, report).carry_out()
    except Timeout:
        return JobOutcome(Ending.BUSY)
    except OSError as error:
        return JobOutcome(Ending.FAILED, f"cannot write to {folder}: {error.strerror or error}")


def _refuse_another_run(job: Job, folder: Path) -> None:
    found = read_record(folder)
    if found and (found.experiment, found.seed) != (job.experiment, job.seed):
        differing = [
            name
            for name, value in description_of(job).items()
            if getattr(found, name) != value
            and name not in ("experiment", "context", *LOCAL_FIELDS)
        ]
    elif found and run_folders.is_complete(folder):
        differing = InputCheck(follow_search_path=True).changes(found.inputs, job.folders)
    else:
        return
    if differing or found.experiment != job.experiment:
        raise UsageError(
            f"{folder} holds a different run (it differs in {in_brief(differing)}); "
            "choose another folder"
        )


class _Stopped(BaseException):
    """Unwinds the algorithm's loop. It is no Exception, so that the algorithm cannot catch it."""


class _Attempt(Keeper):
    """One stretch of training, with the checkpoints, records and messages that go with it."""

    def __init__(
        self,
        job: Job,
        folder: Path,
        execution: Execution,
        stop: Event,
        report: Callable[[Progress], None],
    ) -> None:
        self._job, self._folder, self._execution = job, folder, execution
        self._stop, self._report = stop, report
        self._notes: list[str] = []
        self._advice: list[Advice] = []
        self._has_saved = False
        self._run: Run | None = None
        self._tracker = InputTracker(job)
        self._mirror = Mirror(job, folder, execution)
        self._saved_at = self._reported_at = time.monotonic()
        # When the run began, on each clock. Resuming moves these back by the time spent earlier.
        self._cpu_start, self._wall_start = cpu_seconds(), time.monotonic()

    def carry_out(self) -> JobOutcome:
        for draft in self._folder.glob(".*.draft"):  # left by a kill in the middle of a write
            draft.unlink()
        self._write_record(Status.RUNNING)
        self._mirror.start()
        ending, error = Ending.COMPLETE, None
        try:
            self._train_and_save()
        except _Stopped:
            ending = Ending.INTERRUPTED
        except Exception as failure:
            ending, error = Ending.FAILED, self._explain(failure)
            if self._stop.is_set():  # the signal may have ended a compiler or a simulator too
                ending, error = Ending.INTERRUPTED, None
        if ending != Ending.COMPLETE:
            with suppress(OSError):
                self._write_record(Status(ending), error)
        self._send_to_mirror()
        for note in self._mirror.finish(ending):
            self._note(note)
        return JobOutcome(ending, error, tuple(self._notes), tuple(self._advice))

    def _train_and_save(self) -> None:
        checkpoint = self._folder / run_folders.CHECKPOINT
        try:
            run = self._train()
        except (checkpoints.UnusableCheckpoint, ReplayMismatch, CannotRestore) as error:
            self._note(f"started again from step 0, because {error}")
            checkpoint.unlink()
            run = self._train()
        assert run.actor is not None
        write_tables(self._folder, run)
        save_policy(self._folder, run.actor.policy, run.task, run.environments.statistics())
        if note := note_on_cuts(run.environments, run.evaluations):
            self._note(note)
        self._write_record(Status.COMPLETE)
        checkpoint.unlink(missing_ok=True)

    def _train(self) -> Run:
        job = self._job
        if changes := in_brief(changed_installation(job)):
            raise TrainingError(f"after the run was planned, there were changes to {changes}")
        setup = Setup(seed=job.seed, **{name: getattr(job, name) for name in SETUP})
        with self._tracker.tracking():
            module = load_algorithm(job.sources)
            self._run = Run(setup, self)
            self._run.execute(module.train, make_config(module, job.settings, job.label))
        return self._run

    def before_first_iteration(self, run: Run) -> None:
        if saved := checkpoints.load(self._folder, self._job):
            self._tracker.resume(saved["inputs"])
            run.load_state_dict(saved["run"])
            self._cpu_start -= saved["cpu_seconds"]
            self._wall_start -= saved["wall_seconds"]
            self._log(f"resumed at step {run.step}")
            for fallback in run.fallbacks:
                self.note(fallback)
        else:
            self._state_of(run)  # names anything that cannot be saved, before time is spent
        self._report(run.step)

    def note(self, text: str) -> None:
        if (advice := Advice(text)) not in self._advice:
            self._advice.append(advice)
            self._log(text)
            self._report(advice)

    def between_iterations(self, run: Run) -> None:
        now, stopping = time.monotonic(), self._stop.is_set()
        if now - self._reported_at > REPORT_SECONDS:
            self._reported_at = now
            self._report(run.step)
            self._send_to_mirror()
        if run.step < run.steps:
            if stopping or now - self._saved_at >= self._execution.checkpoint_seconds:
                self._checkpoint(run)
            if stopping:
                raise _Stopped

    def _checkpoint(self, run: Run) -> None:
        timing = self._timing()
        spent = {"cpu_seconds": timing.cpu_seconds, "wall_seconds": timing.wall_seconds}
        try:
            if state := self._state_of(run):
                content = {"run": state, "inputs": self._tracker.save(), **spent}
                checkpoints.save(self._folder, self._job, content, try_loading=not self._has_saved)
                self._has_saved = True
            write_tables(self._folder, run)
            self._write_record(Status.RUNNING)
        except checkpoints.UnusableCheckpoint as error:
            self._note(f"could not save a checkpoint, because {error}")
        except OSError as error:
            self._note(f"could not save a checkpoint ({error.strerror or error})")
        self._saved_at = time.monotonic()

    def _state_of(self, run: Run) -> dict[str, Any] | None:
        """None if some of it cannot be saved. An earlier checkpoint is still right, and is kept."""
        try:
            return run.state_dict()
        except CannotSave as error:
            self.note(f"an interrupted run will have to train again, because {error}.")
            return None

    def _timing(self) -> Timing:
        run = self._run
        return Timing(
            cpu_seconds=cpu_seconds() - self._cpu_start,
            wall_seconds=time.monotonic() - self._wall_start,
            training_cpu_seconds=run.training_seconds if run else 0.0,
            evaluations=run.evaluation_times if run else [],
        )

    def _write_record(self, status: Status, error: str | None = None) -> None:
        run, inputs = self._run, self._tracker.inputs()
        record = RunRecord(
            status=status,
            error=error,
            step=run.step if run else 0,
            time_limit=run.task.time_limit if run else None,
            fallbacks=run.fallbacks if run else [],
            hardware=this_machine(),
            timing=self._timing(),
            inputs=inputs,
            data=inputs.shared_digest,
            **description_of(self._job),
        )
        write_record(self._folder, record)

    def _explain(self, failure: Exception) -> str:
        """Keep the traceback and the tables so far, and return the cause in one line."""
        self._log(traceback.format_exc())
        if self._run:
            with suppress(OSError):
                write_tables(self._folder, self._run)
        if isinstance(failure, TrainingError | UsageError):
            return str(failure)
        return f"at step {self._run.step if self._run else 0}: {type(failure).__name__}: {failure}"

    def _send_to_mirror(self) -> None:
        if self._run:
            self._mirror.send_new(self._run.metrics.rows, self._run.evaluations)

    def _note(self, text: str) -> None:
        """Log something that the user should also hear when the run ends."""
        if text not in self._notes:
            self._notes.append(text)
            self._log(text)

    def _log(self, text: str) -> None:
        with suppress(OSError), (self._folder / run_folders.LOG).open("a", encoding="utf-8") as log:
            print(text, file=log)
