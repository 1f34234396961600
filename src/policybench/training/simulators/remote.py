"""The run's handle on a copy of a task that lives in a process of its own."""

import itertools
import logging
import multiprocessing
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from multiprocessing.reduction import send_handle
from multiprocessing.util import Finalize
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np

from policybench.errors import TrainingError, UsageError
from policybench.training.inputs.journal import report
from policybench.training.inputs.watching import report_news
from policybench.training.simulators import server
from policybench.training.simulators.host import Host
from policybench.training.simulators.recipes import Recipe
from policybench.training.simulators.simulator import CopySettings, Simulator, StepResult
from policybench.training.simulators.wrappers import Statistics
from policybench.training.spaces import Array

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

CLOSE_SECONDS = 30  # how long a task's `close` may take
KEPT_SERVERS = 2  # one to examine a task, and one that has imported the task's libraries

_task_cpu_seconds = 0.0


def cpu_seconds() -> float:
    """The CPU time of this process and its tasks' processes. Use it for `time.process_time`."""
    return time.process_time() + _task_cpu_seconds


class TaskError(TrainingError):
    """A task failed in its own process. The traceback from there is attached as a note."""


@dataclass(frozen=True)
class Surroundings:
    """What a task's process starts with. Equal surroundings share a server."""

    folder: str
    search_path: tuple[str, ...]
    variables: tuple[tuple[str, str], ...]
    libraries: tuple[str, ...] = ()  # imported once by the server, to save each copy the time

    @classmethod
    def current(cls) -> "Surroundings":
        search_path = tuple(str(Path(entry).absolute()) for entry in sys.path)
        return cls(str(Path.cwd()), search_path, tuple(sorted(os.environ.items())))


class _ServerHandle:
    """Starts a server (server.py) and gives it orders. The server ends with this object."""

    def __init__(self, surroundings: Surroundings) -> None:
        self._numbers = itertools.count()
        self._connection, server_end = multiprocessing.Pipe()
        # Without a fixed hash seed, a task that loops over a set of strings would not repeat.
        variables = {"PYTHONHASHSEED": "0"} | dict(surroundings.variables)
        arguments = [str(server_end.fileno()), variables.get("PYTHONPATH", "")]
        with server_end:
            self.process = subprocess.Popen(
                # Output is unbuffered (-u), so that what a task printed survives a crash.
                [sys.executable, "-uPm", server.__name__, *arguments, *surroundings.libraries],
                cwd=surroundings.folder,
                env=variables | {"PYTHONPATH": os.pathsep.join(surroundings.search_path)},
                pass_fds=[server_end.fileno()],
                start_new_session=True,
            )
        # Unlike `atexit`, this also runs when a process forked by `multiprocessing` ends.
        Finalize(self, _stop_server, (self._connection, self.process), exitpriority=0)

    def start_copy(self, copy_end: Connection) -> int:
        number = next(self._numbers)
        with suppress(OSError):  # if the server has died, the first request to the copy fails
            self._connection.send(("start", number))
            send_handle(self._connection, copy_end.fileno(), self.process.pid)
        return number

    def end_copy(self, number: int, at_once: bool) -> int:
        """Wait until the copy's process is gone, and return its exit code."""
        try:
            self._connection.send(("kill" if at_once else "end", number))
            while True:  # Ctrl-C may have left the reply to an earlier order unread
                ended, code = self._connection.recv()
                if ended == number:
                    return int(code)
        except (EOFError, OSError):
            return self.process.wait()


def _stop_server(connection: Connection, process: "subprocess.Popen[bytes]") -> None:
    with suppress(OSError), connection:
        connection.send(("quit", 0))
    process.wait()


_servers: dict[Surroundings, _ServerHandle] = {}  # the most recently used comes last
os.register_at_fork(after_in_child=_servers.clear)


def _server_for(surroundings: Surroundings) -> _ServerHandle:
    handle = _servers.pop(surroundings, None)
    if handle is None or handle.process.poll() is not None:
        handle = _ServerHandle(surroundings)
    _servers[surroundings] = handle
    for old in list(_servers)[:-KEPT_SERVERS]:
        del _servers[old]  # it lives on while one of its copies does
    return handle


class RemoteSimulator:
    """Has the methods of `Simulator`, and carries each of them out in the copy's process.

    If `patience` is given, any answer that takes more seconds than that raises `TimeoutError`.
    """

    def __init__(
        self,
        recipe: Recipe,
        surroundings: Surroundings,
        settings: CopySettings,
        patience: float | None = None,
    ) -> None:
        self._patience = patience
        self._server = _server_for(surroundings)
        self._connection, copy_end = multiprocessing.Pipe()
        with copy_end:
            self._number = self._server.start_copy(copy_end)
        self._awaiting_answer = False
        self._cpu_seconds = 0.0
        try:
            self._request("start", recipe, settings)
        except BaseException:
            self.close()
            raise

    def reset(self) -> Array:
        observation: Array = self._request("on_simulator", Simulator.reset)
        return observation

    def step(self, action: Array) -> StepResult:
        """The action must have the type and shape of the action space."""
        observation, reward, score, terminated, truncated = self._request("step", action.tobytes())
        return np.frombuffer(observation, np.float32).copy(), reward, score, terminated, truncated

    def statistics(self) -> Statistics:
        statistics: Statistics = self._request("on_simulator", Simulator.statistics)
        return statistics

    def info_means(self) -> dict[str, float | None]:
        means: dict[str, float | None] = self._request("on_simulator", Simulator.info_means)
        return means

    def info_keys(self) -> dict[str, bool]:
        keys: dict[str, bool] = self._request("on_simulator", Simulator.info_keys)
        return keys

    def render(self) -> tuple[Any, float]:
        frame, rate = self._request("on_simulator", Simulator.render)
        return frame, rate

    def apply(
        self,
        function: Callable[Concatenate[Host, Arguments], Result],
        *arguments: Arguments.args,
        **_: Arguments.kwargs,
    ) -> Result:
        """Call one of our own functions in the copy's process, with positional arguments."""
        result: Result = self._request("apply", function, *arguments)
        return result

    def close(self) -> None:
        """Close the task and end its process. A task that fails to close does not fail the run."""
        if not self._connection.closed and not self._awaiting_answer:
            self._patience = CLOSE_SECONDS
            try:
                self._request("close")
            except (TaskError, UsageError, TimeoutError) as error:
                logging.warning("the task did not close cleanly: %s", error)
        if not self._connection.closed:
            self._end_process(at_once=self._awaiting_answer)

    def _request(self, method: str, *arguments: Any) -> Any:
        global _task_cpu_seconds
        self._awaiting_answer = True
        try:
            self._connection.send_bytes(pickle.dumps((method, arguments)))
            if self._patience is not None and not self._connection.poll(self._patience):
                raise TimeoutError(f"it gave no answer for {self._patience:.0f} seconds")
            result, failure, spent, news = pickle.loads(self._connection.recv_bytes())
        except (EOFError, ConnectionError):
            code = self._end_process(at_once=False)
            raise TaskError(f"the task's process died with exit code {code}") from None
        self._awaiting_answer = False
        _task_cpu_seconds += spent - self._cpu_seconds
        self._cpu_seconds = spent
        if news:
            report_news()  # the algorithm may have written what the task has just read
            report(*news)
        if failure:
            error = (UsageError if failure.is_usage_error else TaskError)(failure.message)
            error.add_note(f"In the task's process:\n{failure.traceback}")
            raise error
        return result

    def _end_process(self, at_once: bool) -> int:
        self._connection.close()
        return self._server.end_copy(self._number, at_once)
