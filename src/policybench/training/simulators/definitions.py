"""A task as plain data: a Gymnasium id, and what a named environment adds to it."""

import json
from dataclasses import dataclass, field, replace
from typing import Any, Literal

Reduction = Literal["last", "sum", "mean", "max", "min"]


@dataclass(frozen=True)
class InfoValue:
    """A number from the `info` of the task's steps, which becomes a column of evaluations.csv."""

    name: str  # of the column
    key: str  # in `info`; "a.b" also stands for info["a"]["b"]
    over: Reduction = "last"  # how the steps of an episode give one value
    missing: float | None = None  # the value of an episode that never reports the key
    is_rare: bool = False  # whether a random policy may never see the key


@dataclass(frozen=True)
class WrapperUse:
    name: str  # a class in `gymnasium.wrappers`, or "module:Name"
    arguments: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class TaskDefinition:
    id: str
    kwargs: dict[str, Any] = field(default_factory=dict)  # for `gymnasium.make`
    action_repeat: int = 1
    wrappers: tuple[WrapperUse, ...] = ()  # from the inside out, all of them around the repeat
    info: tuple[InfoValue, ...] = ()
    eval_kwargs: dict[str, Any] = field(default_factory=dict)  # these replace single `kwargs`
    eval_wrappers: tuple[WrapperUse, ...] | None = None  # these replace all `wrappers`

    def __hash__(self) -> int:
        return hash(self.id)

    def for_evaluation(self) -> "TaskDefinition":
        """The variant that is scored. It equals this one if evaluation changes nothing."""
        wrappers = self.wrappers if self.eval_wrappers is None else self.eval_wrappers
        kwargs = self.kwargs | self.eval_kwargs
        return replace(self, kwargs=kwargs, wrappers=wrappers, eval_kwargs={}, eval_wrappers=None)

    @property
    def all_wrappers(self) -> tuple[WrapperUse, ...]:
        return (*self.wrappers, *(self.eval_wrappers or ()))

    @property
    def modules(self) -> list[str]:
        """The modules that the id and the wrappers name, which building the task imports."""
        names = (self.id, *(wrapper.name for wrapper in self.all_wrappers))
        return list(dict.fromkeys(name.partition(":")[0] for name in names if ":" in name))

    @property
    def entry_names(self) -> str:
        """A text with every name through which the definition can reach into those modules."""
        names = (self.id, *(wrapper.name for wrapper in self.all_wrappers))
        arguments = (self.kwargs, self.eval_kwargs, *(each.arguments for each in self.all_wrappers))
        texts = [json.dumps(each).replace(":", " ") for each in arguments if each]
        return " ".join([*(name.rpartition(":")[2] for name in names), *texts])
