"""An algorithm's loop over `run.iterations`, and the state that it carries between iterations."""

import functools
import gc
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator
from types import FrameType, GeneratorType
from typing import Any

import torch

from policybench.training.fast.objects import is_users_module
from policybench.training.state.errors import CannotRestore, CannotSave
from policybench.training.state.frames import live_variables, set_variables
from policybench.training.state.restoring import Restorer
from policybench.training.state.saving import Description, Originals, Saver


class Loop:
    def __init__(self, counter: Iterator[int]) -> None:
        self.superseded = False  # the algorithm has gone on to a second loop
        self._counter = weakref.ref(counter)
        self.originals = Originals()
        self._frames: list[FrameType] = []
        self._first_variables: list[dict[str, Any]] = []

    def start(
        self,
        holders: Iterable[Any],
        harness_roots: Callable[[], dict[str, Any]],
        is_harness: Callable[[Any], bool],
    ) -> None:
        """Number the objects that exist, before the first iteration has changed anything.

        `is_harness` is true for the objects that the run saves by itself.
        """
        self._frames = _frames_of_the_algorithm()
        self._positions = [frame.f_lasti for frame in self._frames]
        self._harness_roots = harness_roots
        self._is_harness = lambda value: is_harness(value) or value is self._counter()
        for holder in filter(_has_own_state_dict, holders):
            # Looking into a holder also finds what its `state_dict` forgets, so that is preferred.
            trial = Saver(Originals(), self._is_harness, adopting=True)
            trial.describe({"holder": holder})
            if trial.problems:
                self.originals.saved_by_state_dict.add(id(holder))
        every_variable = self._first_variables = [dict(frame.f_locals) for frame in self._frames]
        Saver(self.originals, self._is_harness, adopting=True).describe(self._roots(every_variable))

    def save(self) -> Description:
        if self.superseded or self._positions != [frame.f_lasti for frame in self._frames]:
            raise CannotSave("train loops over run.iterations more than once; use a single loop")
        if self._wrapper:
            raise CannotSave(
                f"the {self._wrapper} around run.iterations has a position that cannot be saved; "
                "use the number that run.iterations yields"
            )
        saver = Saver(self.originals, self._is_harness)
        description = saver.describe(self._roots(list(map(live_variables, self._frames))))
        if saver.problems:
            raise saver.problems[0]
        return description | {"outline": self.originals.outline()}

    def restore(self, description: Description) -> dict[str, Any]:
        """Returns the values of the harness's roots."""
        if description["outline"] != self.originals.outline():
            raise CannotRestore("train does not set up the same objects each time that it starts")
        try:
            roots = Restorer(self.originals, description).restore()
        except CannotRestore:
            raise
        except Exception as error:
            cause = f"its state could not be restored ({type(error).__name__}: {error})"
            raise CannotRestore(cause) from error
        for depth, frame in enumerate(self._frames):
            names = roots[f"variables at depth {depth}"]
            set_variables(frame, {name: roots[self._label(depth, name)] for name in names})
        return roots

    def replacement_of(self, original: object) -> tuple[str, Any] | None:
        """If no variable holds an object any more, the one that did, and what it holds now."""
        for frame, first in zip(self._frames, self._first_variables, strict=True):
            now = frame.f_locals
            if all(value is not original for value in now.values()):
                for name in (name for name, value in first.items() if value is original):
                    return name, now.get(name)
        return None

    def _roots(self, variables_by_depth: list[dict[str, Any]]) -> dict[str, Any]:
        roots: dict[str, Any] = {}
        for depth, variables in enumerate(variables_by_depth):
            roots |= {self._label(depth, name): value for name, value in variables.items()}
            roots[f"variables at depth {depth}"] = tuple(variables)
            module = self._frames[depth].f_globals["__name__"]
            roots[f"the module {module}"] = sys.modules.get(module)
        return roots | self._harness_roots()

    def _label(self, depth: int, name: str) -> str:
        """What a variable is called in a checkpoint and in messages."""
        if depth == 0:
            return name
        return f"{name} (of {self._frames[depth].f_code.co_name}, {depth} calls out)"

    @functools.cached_property
    def _wrapper(self) -> str | None:
        """The name of an `enumerate`, `zip` or the like around the loop, if there is one."""
        holders = gc.get_referrers(self._counter())
        # A zip keeps its iterators in a tuple.
        holders += [h for own in holders if type(own) is tuple for h in gc.get_referrers(own)]
        for kind in map(type, holders):
            is_iterator = hasattr(kind, "__next__") and kind is not GeneratorType
            if is_iterator and kind.__module__ in ("builtins", "itertools"):
                return kind.__name__
        return None


def _frames_of_the_algorithm() -> list[FrameType]:
    """The user's functions that are running, from the one with the loop out to `train`."""
    frames = []
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_qualname != "Run.execute":
        if is_users_module(frame.f_globals):
            frames.append(frame)
        frame = frame.f_back
    return frames if frame else frames[:1]


def _has_own_state_dict(holder: Any) -> bool:
    """PyTorch's own `state_dict` leaves out plain attributes, so it never stands in for them."""
    method = getattr(type(holder), "state_dict", None)
    is_pytorchs = method in (torch.nn.Module.state_dict, torch.optim.Optimizer.state_dict)
    return method is not None and hasattr(holder, "load_state_dict") and not is_pytorchs
