"""What a Dask worker does for us. Each run gets its own process: a worker's tasks are threads."""

import multiprocessing.connection
import os
import pickle
import shutil
import subprocess
import sys
from collections.abc import Sequence

from policybench.errors import UsageError
from policybench.paths import cache_folder
from policybench.running import ONE_THREAD, sources, store, versions
from policybench.running.jobs import Execution, Job, Outcome

_processes: dict[str, subprocess.Popen[bytes]] = {}


def key(job: Job) -> str:
    return f"{job.experiment}-{job.seed}"


def refusal(jobs: Sequence[Job]) -> str | None:
    """Why this worker would not compute what the jobs describe."""
    for job in jobs:
        for library, wanted in job.versions.items():
            if (found := versions.installed(library)) != wanted:
                return f"it has {library} {found}, not {wanted}"
        try:
            if sources.code_of(job.sources, job.task_source) != job.code:
                return "it has other code for policybench or the task"
        except UsageError as error:
            return str(error)
        if job.compiled and not shutil.which(os.environ.get("CXX", "c++").split()[0]):
            return "it has no C++ compiler; install one, or use --no-compile"
    return None


def run(job: Job, execution: Execution) -> tuple[Outcome, dict[str, bytes]]:
    """Checkpoints stay in the cache folder, for any worker that shares it and gets the job."""
    folder = cache_folder() / "runs" / key(job)
    answer, answer_end = multiprocessing.Pipe(duplex=False)
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, str(answer_end.fileno())],
        stdin=subprocess.PIPE,
        pass_fds=[answer_end.fileno()],
        env=os.environ | ONE_THREAD,
    ) as process:
        assert process.stdin
        answer_end.close()
        _processes[key(job)] = process
        pickle.dump((job, folder, execution), process.stdin)
        process.stdin.flush()
        try:
            outcome: Outcome = answer.recv()
        except EOFError:
            outcome = Outcome("failed", f"its process died with exit code {process.wait()}")
        finally:
            _processes.pop(key(job), None)
    if outcome.status in ("busy", "interrupted"):
        return Outcome("interrupted"), {}
    names = (*store.OUTPUTS, store.LOG, store.RECORD)
    files = {name: (folder / name).read_bytes() for name in names if (folder / name).exists()}
    if execution.wandb != "offline":  # else the folder holds the run that wandb has yet to sync
        shutil.rmtree(folder, ignore_errors=True)
    return outcome, files


def stop(keys: Sequence[str]) -> None:
    for name in keys:
        if process := _processes.get(name):
            process.terminate()


def _serve(answer_descriptor: int) -> None:
    from policybench.running.worker import work

    job, folder, execution = pickle.load(sys.stdin.buffer)
    answer = multiprocessing.connection.Connection(answer_descriptor, readable=False)
    # The worker holds our input open for as long as it lives.
    answer.send(work(job, folder, execution, lambda step: None, lambda: os.read(0, 1)))


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
