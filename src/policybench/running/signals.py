"""Turns Ctrl-C and SIGTERM into a request to save and stop."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event

# How long a run may take to save before it is killed, and loses the work since its checkpoint.
GRACE_SECONDS = 20


@contextmanager
def stop_requests(impatient: bool = True) -> Iterator[Event]:
    """If `impatient`, a second Ctrl-C does not wait for the save."""
    stop = Event()

    def request(number: int, _: object) -> None:
        if impatient and stop.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        stop.set()

    before = {number: signal.signal(number, request) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
