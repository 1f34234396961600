"""Keeps track of what one run reads, over all its attempts."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

from pydantic import TypeAdapter

from policybench.experiments.changes import InputCheck, in_brief
from policybench.experiments.inputs import RunInputs, with_planned_reads
from policybench.experiments.jobs import Job
from policybench.experiments.task_checks import allow_local_tasks
from policybench.storage.checkpoints import UnusableCheckpoint
from policybench.training.inputs.journal import Journal, collecting
from policybench.training.inputs.watching import report_news, watching

_SAVED_TYPE = TypeAdapter(tuple[RunInputs, Journal])


class InputTracker:
    def __init__(self, job: Job) -> None:
        allow_local_tasks(job.task, job.environment)
        # A cluster's worker may lack the job's working directory, and then uses its own.
        self._job = replace(job, folders=(str(Path.cwd()), *job.folders[1:]))
        self._search_path = list(sys.path)  # before the algorithm can add to it
        self._journal = Journal()

    @contextmanager
    def tracking(self) -> Iterator[None]:
        own_watch = watching() if self._job.has_own_algorithm else nullcontext()
        with collecting(self._journal), own_watch:
            yield

    def inputs(self) -> RunInputs:
        report_news()
        journal = with_planned_reads(self._journal, self._job.journal)
        return self._job.inputs_in(journal, self._search_path)

    def save(self) -> str:
        """The text that a checkpoint keeps."""
        return _SAVED_TYPE.dump_json((self.inputs(), self._journal)).decode()

    def resume(self, saved: str) -> None:
        """Go on from a checkpoint, or refuse it if something that the run had read has changed."""
        inputs, earlier = _SAVED_TYPE.validate_json(saved)
        if changes := InputCheck(follow_search_path=True).changes(inputs, self._job.folders):
            raise UnusableCheckpoint(f"there were changes to {in_brief(changes)}")
        report_news()
        earlier.add(self._journal)
        vars(self._journal).update(vars(earlier))  # in place, as it is the open journal
