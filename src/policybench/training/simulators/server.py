"""A small process that forks a process for each copy of a task, and sees that it ends.

It has imported NumPy and Gymnasium but never a task, so each copy starts quickly and from a clean
state. It outlives a run that is killed, for just long enough to end the copies.
"""

import faulthandler
import gc
import importlib
import os
import signal
import sys
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle

from policybench.training.simulators import host

# How long a task's process may take to exit by itself before it is killed.
EXIT_SECONDS = 2.0


def serve(owner: Connection) -> Connection | None:
    """Carry out the owner's orders. An order is a verb and the number of a copy.

    The verbs are "start", "end" (which lets the copy exit by itself), "kill" and "quit".

    This returns in each forked process, with its connection to the run. In the server itself it
    returns None, once the owner has gone and every copy has ended.
    """
    parent = os.getppid()
    copies: dict[int, int] = {}  # the process id of each copy
    # `recv_handle` raises RuntimeError if the owner was interrupted in the middle of an order.
    with suppress(EOFError, ConnectionError, RuntimeError):
        # A process that the owner forked may keep the connection open after the owner has died.
        while os.getppid() == parent:
            if not owner.poll(1):
                continue
            verb, number = owner.recv()
            if verb == "quit":
                break
            if verb == "start":
                run = Connection(recv_handle(owner))
                copies[number] = os.fork()
                if copies[number] == 0:
                    owner.close()
                    return run
                run.close()
            else:
                patience = EXIT_SECONDS if verb == "end" else 0
                owner.send((number, _end(copies.pop(number), time.monotonic() + patience)))
    deadline = time.monotonic() + EXIT_SECONDS
    for process_id in copies.values():
        _end(process_id, deadline)
    return None


def _end(process_id: int, deadline: float) -> int:
    """End a copy's process and any that it started, such as a solver. Returns its exit code."""
    exited, status = os.waitpid(process_id, os.WNOHANG)
    while not exited and time.monotonic() < deadline:
        time.sleep(0.002)
        exited, status = os.waitpid(process_id, os.WNOHANG)
    if not exited:
        os.kill(process_id, signal.SIGKILL)
        _, status = os.waitpid(process_id, 0)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process_id, signal.SIGKILL)
    return os.waitstatus_to_exitcode(status)


def _detach(run: Connection) -> None:
    """Prepare a newly forked process for its task."""
    # In a session of its own, it leads a group that can be killed as one. Ctrl-C does not reach
    # it there, and a debugger can still read from the terminal.
    os.setsid()
    os.set_inheritable(run.fileno(), False)
    faulthandler.enable()  # prints a traceback if a simulator's native code crashes

    def in_child_of_task() -> None:
        run.close()  # or the run would not notice when the task's process dies
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # so that the task can stop its child

    os.register_at_fork(after_in_child=in_child_of_task)


def _main(descriptor: str, python_path: str, *libraries: str) -> None:
    # A scheduler signals every process of a job. The run needs its task until it has saved.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    # We were given the run's whole search path, which would break any other Python that a task
    # starts. This puts the user's own value back.
    del os.environ["PYTHONPATH"]
    if python_path:
        os.environ["PYTHONPATH"] = python_path
    for library in libraries:
        importlib.import_module(library)
    gc.freeze()  # so that the copies share this memory, and the collector never walks it
    if run := serve(Connection(int(descriptor))):
        _detach(run)
        host.main(run)
    else:
        os._exit(0)  # there is nothing to clean up, and unloading PyTorch is slow


if __name__ == "__main__":
    _main(*sys.argv[1:])
