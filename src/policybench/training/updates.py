"""What `@run.update` turns a function into: a call that is replayed if possible, and logged."""

from collections.abc import Callable
from types import MethodType
from typing import Any

import torch

from policybench.training.fast.update import Replayer, call_plain
from policybench.training.metrics import Metrics


class Update:
    def __init__(
        self, function: Callable[..., Any], replayer: Replayer | None, metrics: Metrics
    ) -> None:
        self._function, self._replayer, self._metrics = function, replayer, metrics

    def __call__(self, *positional: Any, **named: Any) -> Any:
        call = self._replayer.call if self._replayer else call_plain
        # Adam's moments for dead units decay into denormal numbers, which slow some CPUs tenfold.
        torch.set_flush_denormal(True)
        try:
            returned = call(self._function, positional, named)
        finally:
            torch.set_flush_denormal(False)
        self._metrics.add(returned.scalars)
        return returned.value

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        """Lets an update be a method, as a plain function can."""
        return self if instance is None else MethodType(self, instance)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Update":
        """A copy of an object shares its updates, as it would share plain functions."""
        return self
