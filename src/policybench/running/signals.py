"""Turns Ctrl-C and SIGTERM into a request to save and stop."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event

# How long a run may take to save before it is killed, and loses the work since its checkpoint.
GRACE_SECONDS = 20
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def stop_requests(impatient: bool = True) -> Iterator[Event]:
    """If `impatient`, a second Ctrl-C does not wait for the save."""
    stop, owner = Event(), os.getpid()

    def request(number: int, _: object) -> None:
        if os.getpid() != owner and number == signal.SIGTERM:
            # A child that the algorithm forked, as for a pool, has inherited this handler.
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        if impatient and stop.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        stop.set()

    before = {number: signal.signal(number, request) for number in STOP_SIGNALS}
    try:
        yield stop
    finally:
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
