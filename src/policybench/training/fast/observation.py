"""Makes a real call of an update while watching it, to decide whether it can be replayed.

A replay repeats tensor operations and nothing else. So it equals a call if the call changed no
Python state, if all the state that it read is unchanged, and if no tensor's value steered it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from policybench.training.fast.arguments import Arguments, floats_as_tensors
from policybench.training.fast.lines import LineTracer, UsedNames, handles_exceptions
from policybench.training.fast.obstacles import Obstacle
from policybench.training.fast.outputs import Outputs
from policybench.training.fast.reach import Reach, Route
from policybench.training.fast.tracing import Trace

_layers = torch.nn.modules.module
# Every layer calls these hooks, though no name in the update leads to them.
_GLOBAL_HOOKS = (
    _layers._global_forward_hooks,
    _layers._global_forward_pre_hooks,
    _layers._global_backward_hooks,
    _layers._global_backward_pre_hooks,
)
_PASS_IT = "compute that outside the update, and pass it in as a tensor"


def state_of(function: Callable[..., Any], arguments: Arguments, names: UsedNames) -> Reach:
    """The Python state that a call can read, apart from its inputs."""
    classes = [part for part in arguments.form if isinstance(part, type)]
    return Reach(_roots(function, (*arguments.objects, *classes)), names)


def _roots(function: Callable[..., Any], arguments: Any) -> dict[str, Any]:
    return {
        "self" if hasattr(function, "__self__") else "the update": function,
        "its arguments": arguments,
        "global hooks": _GLOBAL_HOOKS,
    }


def _overlap(storage: torch.UntypedStorage, array: NDArray[Any]) -> bool:
    start, end = np.lib.array_utils.byte_bounds(array)
    return start < storage.data_ptr() + storage.nbytes() and storage.data_ptr() < end


class Observation:
    def __init__(self, function: Callable[..., Any], arguments: Arguments) -> None:
        self._function, self._arguments = function, arguments
        self._positional = floats_as_tensors(arguments.positional)
        self._named = {name: floats_as_tensors(value) for name, value in arguments.named.items()}
        self.names = UsedNames()
        self.trace = Trace()
        # Each object is found just before the first line that could touch it, and so as it was.
        everything = (*self._positional, *self._named.values())
        self.reach = Reach(_roots(function, everything), self.names)
        self._lines = LineTracer(self.names, self._extend_reach)
        self._had_gradients = torch.is_grad_enabled()

    def _extend_reach(self) -> None:
        with torch._C.DisableTorchFunction():  # our look at a tensor is no part of the update
            self.reach.extend()

    def call(self) -> Outputs:
        with self.trace.recording():
            with self._lines.tracing():
                returned = self._function(*self._positional, **self._named)
            self._outputs = Outputs(returned)
        return self._outputs

    @property
    def can_be_undone(self) -> bool:
        return not (self.trace.obstacle or self.reach.unwatchable or self.reach.first_change())

    @property
    def handles_exceptions(self) -> bool:
        return any(map(handles_exceptions, self._lines.executed))

    def place_of(self, route: Route) -> str | None:
        return self._lines.places.get(route.name)

    def obstacle(self) -> Obstacle | None:
        """What keeps the call that was made from being replayed, if anything does."""
        reach = self.reach
        reach.extend()  # its last line may have imported something
        if copying := self.names.methods & {"state_dict", "load_state_dict"}:
            remedy = "copy weights with soft_update(target, source, 1.0)"
            return Obstacle(f"calls {min(copying)}", remedy, self._lines.places.get(min(copying)))
        if self.trace.obstacle:
            return self.trace.obstacle
        for route in reach.unwatchable:
            cause = f"uses {route.text}, whose effect a replay cannot repeat"
            return Obstacle(cause, "do that outside, and pass in any result", self.place_of(route))
        if changed := reach.first_change():
            remedy = "change it outside the update, or keep it in a tensor that changes in place"
            return Obstacle(f"changes {changed.text}", remedy, self.place_of(changed))
        written = [tensor.untyped_storage() for tensor in self.trace.written.values()]
        for route, watch in reach.watches:
            if any(_overlap(storage, array) for array in watch.arrays for storage in written):
                cause = f"reads the array {route.text}, and writes to it through a tensor"
                return Obstacle(cause, "use only the tensor", self.place_of(route))
        if torch.is_grad_enabled() != self._had_gradients:
            return Obstacle("switches gradients on or off", "use `with torch.no_grad()`")
        if not self._outputs.is_plain_data:
            return Obstacle("returns an object", "return tensors and numbers")
        return self._anything_unaccounted_for()

    def _anything_unaccounted_for(self) -> Obstacle | None:
        """Checks the search itself: it must have found all the code and tensors that were used."""
        for code, place in self._lines.executed.items():
            if code not in self.reach.code:
                cause = f"runs {code.co_qualname} through a hook or a callback"
                return Obstacle(cause, "call that function directly", place)
        found = {storage.data_ptr() for storage in self.reach.storages} | self.trace.temporaries
        returned = {tensor.untyped_storage().data_ptr() for tensor in self._outputs.tensors}
        if (self.trace.used.keys() | returned) - found - {0}:
            return Obstacle("uses a tensor that a library keeps", _PASS_IT)
        known = {generator._cdata for generator in self.reach.generators}  # type: ignore[attr-defined]
        if any(generator._cdata not in known for generator in self.trace.generators):  # type: ignore[attr-defined]
            return Obstacle("makes a random generator", "make it once, outside the update")
        return None
