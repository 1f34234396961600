"""Calls an algorithm's update: as written, or by replaying a record of it."""

import functools
import logging
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from policybench.errors import TrainingError
from policybench.training.fast.guards import Guard, unchanged
from policybench.training.fast.program import Program
from policybench.training.fast.tracing import Trace

Update = Callable[..., Mapping[str, Tensor]]
# Programs hold their memory, so an update whose shapes keep changing must not keep them all.
MAX_PROGRAMS = 8
OFTEN = 100


def _flushing_denormals(call: Callable[..., dict[str, float]]) -> Callable[..., dict[str, float]]:
    """Adam's moments for dead units decay into denormal numbers, which slow some CPUs tenfold."""

    @functools.wraps(call)
    def wrapped(*arguments: Any, **named: Any) -> dict[str, float]:
        torch.set_flush_denormal(True)
        try:
            return call(*arguments, **named)
        finally:
            torch.set_flush_denormal(False)

    return wrapped


def _stacked(values: Mapping[str, Tensor]) -> Tensor:
    scalars = [torch.as_tensor(value).detach().float().reshape(()) for value in values.values()]
    return torch.stack(scalars) if scalars else torch.zeros(0)


def plain_update(function: Update) -> Callable[..., dict[str, float]]:
    @_flushing_denormals
    def call(*arguments: Any, **named: Any) -> dict[str, float]:
        arguments, named = tree_map_only(float, torch.tensor, (arguments, named))
        values = function(*arguments, **named)
        return dict(zip(values, _stacked(values).tolist(), strict=True))

    return call


class _Recording:
    """The update for one set of shapes, with its own copy of the arguments."""

    def __init__(self, function: Update, arguments: tuple[Any, ...], named: dict[str, Any]):
        self._function = function
        self._arguments, self._named = tree_map_only((Tensor, float), _own, (arguments, named))
        self._inputs = list(_leaves((*self._arguments, *self._named.values())))
        self.calls, self.next_check = 0, 2
        self.trace = self.record()

    def load(self, leaves: list[Any]) -> None:
        for place, value in zip(self._inputs, leaves, strict=True):
            if isinstance(value, Tensor):
                place.copy_(value)
            elif isinstance(value, float):
                place.fill_(value)

    def record(self) -> Trace:
        def call() -> Tensor:
            values = self._function(*self._arguments, **self._named)
            self.names = list(values)
            return _stacked(values)

        return Trace(call)

    @functools.cached_property
    def program(self) -> Program:
        return Program(self.trace)


class CompiledUpdate:
    """Every result comes from a replay, so it is the same whenever the recording was made."""

    def __init__(self, function: Update) -> None:
        self._function = function
        self._recordings: dict[tuple[Any, ...], _Recording] = {}
        self._plain: Callable[..., dict[str, float]] | None = None
        self._guard: Guard | None = None
        self._recorded_with: list[Any] = []
        self._times_recorded = 0
        self.recording_now = False
        # Set while recording, by what the update read and a guard cannot see: the run's step.
        self.also_reads: Callable[[], Any] | None = None

    @_flushing_denormals
    def __call__(self, *arguments: Any, **named: Any) -> dict[str, float]:
        if self._plain is not None:
            return self._plain(*arguments, **named)
        self._forget_outdated()
        leaves = list(_leaves((*arguments, *named.values())))
        key = (*map(_kind, leaves), *named)
        recording = self._recordings.get(key) or self._record(key, arguments, named)
        if self._plain is not None:  # recording it was this call
            return dict(zip(recording.names, recording.trace.result.tolist(), strict=True))
        recording.load(leaves)
        recording.calls += 1
        if recording.calls == recording.next_check:
            recording.next_check *= 4
            self._verify(recording)
        recording.program.run()
        return dict(zip(recording.names, recording.program.result.tolist(), strict=True))

    def _python_values(self) -> list[Any]:
        self._guard = self._guard or Guard(self._function)
        return [*self._guard.read(), self.also_reads and self.also_reads()]

    def _forget_outdated(self) -> None:
        if self._recordings and not unchanged(self._recorded_with, self._python_values()):
            self._recordings = {}

    def _record(
        self, key: tuple[Any, ...], arguments: tuple[Any, ...], named: dict[str, Any]
    ) -> _Recording:
        before = self._python_values()
        self.recording_now = True
        try:
            recording = _Recording(self._function, arguments, named)
        finally:
            self.recording_now = False
        self._recorded_with = self._python_values()
        obstacle = recording.trace.obstacle
        if not unchanged(before[:-1], self._recorded_with[:-1]):
            obstacle = "a Python value that it changes"
        if obstacle:
            self._warn(f"uses {obstacle}, which cannot be replayed, so it runs in plain PyTorch")
            self._plain, self._recordings = plain_update(self._function), {}
            return recording
        recording.trace.undo()
        self._times_recorded += 1
        if self._times_recorded == OFTEN:
            self._warn("keeps being recorded anew, which is slow; pass what changes as a tensor")
        if len(self._recordings) == MAX_PROGRAMS:
            self._verify(self._recordings.pop(next(iter(self._recordings))))
        self._recordings[key] = recording
        return recording

    def _warn(self, text: str) -> None:
        logging.getLogger(__name__).warning("%s %s", self._function.__name__, text)

    def verify(self) -> None:
        """Fail if the function no longer does what was recorded, for a reason no guard saw."""
        self._forget_outdated()
        for recording in self._recordings.values():
            self._verify(recording)

    def _verify(self, recording: _Recording) -> None:
        again = recording.record()
        again.undo()
        if again.signature() != recording.program.signature:
            raise TrainingError(
                f"{self._function.__name__} reads an attribute, or draws a number, that has "
                "changed since it was recorded; pass it as an argument, or use --no-compile"
            )


def _own(value: Tensor | float) -> Tensor:
    return torch.as_tensor(value).clone(memory_format=torch.contiguous_format)


def _leaves(values: Any) -> Iterator[Any]:
    """Like PyTorch's `tree_leaves`, at a tenth of the cost per call."""
    for value in values:
        if type(value) is Tensor:
            yield value
        elif isinstance(value, tuple | list):
            yield from _leaves(value)
        elif isinstance(value, dict):
            yield from _leaves(value.values())
        else:
            yield value


def _kind(value: Any) -> Any:
    """Tensors and floats are inputs to a program; any other argument selects its own program."""
    if isinstance(value, Tensor):
        if value.requires_grad:
            raise TrainingError("an update's argument needs a gradient; compute it in the update")
        return value.shape, value.dtype
    if isinstance(value, np.ndarray):
        raise TrainingError("an update's argument is a NumPy array; pass run.tensor(array)")
    return float if isinstance(value, float) else value
