"""Turns Ctrl-C and SIGTERM into a request to save and stop."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, local

# How long a run may take to save before it is killed, and loses the work since its checkpoint.
GRACE_SECONDS = 20
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def stop_requests(impatient: bool = True) -> Iterator[Event]:
    """If `impatient`, a second Ctrl-C does not wait for the save."""
    stop = Event()

    def request(number: int, _: object) -> None:
        if impatient and stop.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        stop.set()

    before = {number: signal.signal(number, request) for number in STOP_SIGNALS}
    _handlers.append(request)
    try:
        yield stop
    finally:
        _handlers.remove(request)
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def stop_signals_blocked() -> Iterator[None]:
    """Hold back the signals in this thread. A process that it starts has them held back too."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


# A child that the algorithm forks, as for a pool, must still die of SIGTERM. Python forgets a
# signal that comes just after a fork, so SIGTERM waits until the child has dropped our handler.
_handlers: list[Callable[[int, object], None]] = []
_forking = local()


def _before_fork() -> None:
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])


def _after_fork() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _after_fork_in_child() -> None:
    if signal.getsignal(signal.SIGTERM) in _handlers:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
    _after_fork()


os.register_at_fork(
    before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child
)
