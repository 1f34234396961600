"""Executes one job in its folder: from the start, or from where it stopped."""

import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Event
from typing import Any

from filelock import Timeout

from policybench.errors import TrainingError, UsageError
from policybench.running import checkpoints, sources, store
from policybench.running.jobs import SETUP, Execution, Job, Outcome
from policybench.running.loading import load_algorithm, make_config
from policybench.running.mirror import Mirror
from policybench.running.outputs import write_tables
from policybench.running.policy_files import save_policy
from policybench.running.task_checks import allow_local_tasks
from policybench.running.versions import hardware
from policybench.training.environments import ReplayMismatch
from policybench.training.run import Keeper, Run, Setup

REPORT_SECONDS = 0.5


def execute(
    job: Job, folder: Path, execution: Execution, stop: Event, on_step: Callable[[int], None]
) -> Outcome:
    """Trains until the budget is spent or `stop` is set."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with store.lock(folder):
            require_same_run(job, folder)
            if store.is_complete(folder):
                return Outcome("complete")
            return _Session(job, folder, execution, stop, on_step).outcome()
    except Timeout:
        return Outcome("busy")
    except OSError as error:
        return Outcome("failed", f"cannot write to {folder}: {error.strerror or error}")


def require_same_run(job: Job, folder: Path) -> None:
    found = store.read_record(folder)
    if found and (found["experiment"], found["seed"]) != (job.experiment, job.seed):
        differing = [key for key, value in job.record().items() if found.get(key) != value]
        raise UsageError(
            f"{folder} holds a different run (it differs in "
            f"{', '.join(key for key in differing if key not in ('experiment', 'context'))}); "
            "choose another folder"
        )


class _Stopped(BaseException):
    """Not an Exception, so that an algorithm cannot catch it by accident."""


class _Session(Keeper):
    def __init__(
        self,
        job: Job,
        folder: Path,
        execution: Execution,
        stop: Event,
        on_step: Callable[[int], None],
    ) -> None:
        self._job, self._folder, self._execution = job, folder, execution
        self._stop, self._on_step = stop, on_step
        self._notes: list[str] = []
        self._run: Run | None = None
        self._mirror: Mirror | None = None
        self._saved_at = self._reported_at = time.monotonic()
        self._origins = {"cpu_seconds": time.process_time(), "wall_seconds": time.monotonic()}

    def outcome(self) -> Outcome:
        for draft in self._folder.glob(".*.draft"):  # left by a kill in mid-write
            draft.unlink()
        self._write_record("running")
        if self._execution.wandb != "off":
            with suppress(OSError):
                self._mirror = Mirror(self._execution.wandb, self._job.record(), self._folder)
        status, error = "complete", None
        try:
            self._train_and_save()
        except _Stopped:
            status = "interrupted"
        except Exception as failure:
            status, error = "failed", self._explain(failure)
        if status != "complete":
            with suppress(OSError):
                self._write_record(status, error)
        if self._execution.wandb != "off" and not self._finish_mirror(status):
            self._note(f"wandb did not get the whole run; see {self._folder / 'wandb.log'}")
        return Outcome(status, error, tuple(self._notes))

    def _train_and_save(self) -> None:
        try:
            run = self._train()
        except (checkpoints.UnusableCheckpoint, ReplayMismatch) as error:
            self._note(f"started again from step 0, because {error}")
            (self._folder / store.CHECKPOINT).unlink()
            run = self._train()
        assert run.actor is not None
        write_tables(self._folder, run)
        save_policy(self._folder, run.actor.policy, run.task)
        self._write_record("complete")
        (self._folder / store.CHECKPOINT).unlink(missing_ok=True)

    def _train(self) -> Run:
        job = self._job
        if sources.code_of(job.sources, job.task_source) != job.code:
            raise TrainingError("the harness or the task's code changed after this run was planned")
        allow_local_tasks(job.task)
        module = load_algorithm(job.sources)
        setup = Setup(seed=job.seed, **{name: getattr(job, name) for name in SETUP})
        self._run = Run(setup, self)
        self._run.execute(module.train, make_config(module, job.settings, job.label))
        return self._run

    def before_first_iteration(self, run: Run) -> None:
        if saved := checkpoints.load(self._folder, self._job):
            run.load_state_dict(saved["run"])
            self._origins = {name: at - saved[name] for name, at in self._origins.items()}
            self._log(f"resumed at step {run.step}")
        self._on_step(run.step)

    def between_iterations(self, run: Run) -> None:
        now, stopping = time.monotonic(), self._stop.is_set()
        if now - self._reported_at > REPORT_SECONDS:
            self._reported_at = now
            self._on_step(run.step)
            self._send_to_mirror()
        if run.step < run.steps:
            if stopping or now - self._saved_at >= self._execution.checkpoint_seconds:
                self._checkpoint(run)
            if stopping:
                raise _Stopped

    def _checkpoint(self, run: Run) -> None:
        try:
            checkpoints.save(self._folder, self._job, {"run": run.state_dict(), **self._elapsed()})
            write_tables(self._folder, run)
            self._write_record("running")
        except OSError as error:
            self._note(f"could not save a checkpoint ({error.strerror or error})")
        self._saved_at = time.monotonic()

    def _elapsed(self) -> dict[str, float]:
        now = {"cpu_seconds": time.process_time(), "wall_seconds": time.monotonic()}
        return {name: now[name] - origin for name, origin in self._origins.items()}

    def _write_record(self, status: str, error: str | None = None) -> None:
        run = self._run
        timing: dict[str, Any] = self._elapsed() | {
            "training_cpu_seconds": run.training_seconds if run else 0.0,
            "evaluations": run.evaluation_times if run else [],
        }
        progress = {"status": status, "error": error, "step": run.step if run else 0}
        facts = {
            "time_limit": run and run.task.time_limit,
            "hardware": hardware(),
            "timing": timing,
        }
        store.write_record(self._folder, progress | self._job.record() | facts)

    def _explain(self, failure: Exception) -> str:
        self._log(traceback.format_exc())
        if self._run:
            with suppress(OSError):
                write_tables(self._folder, self._run)
        if isinstance(failure, TrainingError | UsageError):
            return str(failure)
        return f"at step {self._run.step if self._run else 0}: {type(failure).__name__}: {failure}"

    def _send_to_mirror(self) -> None:
        if self._mirror and self._run:
            self._mirror.send_new("train", self._run.metrics.rows)
            self._mirror.send_new("evaluation", self._run.evaluations)

    def _finish_mirror(self, status: str) -> bool:
        self._send_to_mirror()
        patience = 3 if status == "interrupted" else 60
        return self._mirror is not None and self._mirror.finish(patience)

    def _note(self, text: str) -> None:
        if text not in self._notes:
            self._notes.append(text)
            self._log(text)

    def _log(self, text: str) -> None:
        with suppress(OSError), (self._folder / store.LOG).open("a", encoding="utf-8") as log:
            print(text, file=log)
