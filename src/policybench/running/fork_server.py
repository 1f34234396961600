"""The launcher's server. It forks a process for each job, and passes on what that reports."""

import importlib
import multiprocessing
import os
import signal
import sys
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import NamedTuple

from policybench.running.messages import Assignment, Ending, JobOutcome, Order, Progress


class _Child(NamedTuple):
    number: int  # of its assignment
    process: BaseProcess


class _Server:
    def __init__(self, launcher: Connection) -> None:
        self._launcher = launcher
        self._children: dict[Connection, _Child] = {}
        self._stopping = False

    def serve(self) -> None:
        """Returns when the launcher closes or dies."""
        while True:
            for ready in wait([self._launcher, *self._children]):
                assert isinstance(ready, Connection)
                if ready is not self._launcher:
                    self._pass_on(ready)
                    continue
                try:
                    message = self._launcher.recv()
                except (EOFError, OSError):
                    return  # the children notice that we are gone, and save
                if message is Order.KILL:
                    return self._kill_children()
                if message is Order.STOP:
                    self._stop_children()
                else:
                    self._fork(message)

    def _fork(self, assignment: Assignment) -> None:
        from policybench.running.worker import work

        our_end, child_end = multiprocessing.Pipe()

        def in_child() -> None:
            # While a child holds a copy of one of our connections, nobody could see us die.
            for inherited in (self._launcher, our_end, *self._children):
                inherited.close()
            work(assignment, child_end)

        process = multiprocessing.get_context("fork").Process(target=in_child)
        with child_end:
            process.start()
        self._children[our_end] = _Child(assignment.number, process)

    def _pass_on(self, connection: Connection) -> None:
        child = self._children[connection]
        try:
            progress: Progress = connection.recv()
        except (EOFError, OSError):
            progress = self._outcome_of_death(child.process)
        if isinstance(progress, JobOutcome):
            child.process.join()
            connection.close()
            del self._children[connection]
        with suppress(OSError):  # `serve` notices a launcher that has died
            self._launcher.send((child.number, progress))

    def _outcome_of_death(self, process: BaseProcess) -> JobOutcome:
        process.join()
        if self._stopping:
            return JobOutcome(Ending.INTERRUPTED)
        return JobOutcome(Ending.FAILED, f"its process died with exit code {process.exitcode}")

    def _stop_children(self) -> None:
        self._stopping = True
        for connection in self._children:
            with suppress(OSError):
                connection.send(Order.STOP)

    def _kill_children(self) -> None:
        for child in self._children.values():
            child.process.kill()
            child.process.join()


def _preload() -> None:
    """Import what every run needs. This also keeps later edits of the harness out of the runs."""
    from policybench.experiments import identity

    harness = identity.harness_sources()
    others = ("policybench.running.worker", "scipy.linalg", "gymnasium.envs.classic_control")
    for module in (*harness, *others):
        importlib.import_module(module.removesuffix(".__init__"))
    identity.fingerprint(harness, [])  # parses the harness once, instead of once in each run


if __name__ == "__main__":
    # Ctrl-C reaches the whole process group, and the launcher decides what follows from it.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    _preload()
    _Server(Connection(int(sys.argv[1]))).serve()
    os._exit(0)  # at once: a normal exit would wait for the children
