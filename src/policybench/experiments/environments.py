"""Named environments: the `[environments.NAME]` tables of a suite or a claims file."""

import json
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

import gymnasium
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from policybench.errors import UsageError, unknown
from policybench.experiments.jobs import RETURN, SUCCESS_KEYS, Scoring
from policybench.experiments.task_checks import REPEATING_WRAPPERS, open_task
from policybench.files import read_toml
from policybench.training.evaluation import CUT_EPISODES
from policybench.training.simulators import recipes
from policybench.training.simulators.building import build_task
from policybench.training.simulators.definitions import (
    InfoValue,
    Reduction,
    TaskDefinition,
    WrapperUse,
)
from policybench.validation import Count, Table, validate

_TAKEN_COLUMNS = ("algorithm", "task", "seed", "step", RETURN, "cpu_seconds", CUT_EPISODES)


def _storable(arguments: dict[str, Any]) -> dict[str, Any]:
    try:
        json.dumps(arguments)
    except TypeError:
        raise ValueError("a date or a time cannot be an argument; put it in quotes") from None
    return arguments


Arguments = Annotated[dict[str, Any], AfterValidator(_storable)]


class WrapperTable(BaseModel):
    """A wrapper's name, or a table of its name and its arguments."""

    model_config = ConfigDict(frozen=True)

    name: str
    arguments: Arguments

    @model_validator(mode="before")
    @classmethod
    def _split(cls, given: Any) -> Any:
        table = dict(given) if isinstance(given, dict) else {"name": given}
        if "name" not in table:
            raise ValueError('needs a name, as in { name = "FrameStackObservation", ... }')
        return {"name": table.pop("name"), "arguments": table}

    def use(self) -> WrapperUse:
        return WrapperUse(self.name.removeprefix("gymnasium.wrappers."), self.arguments)


class InfoTable(Table):
    """A key of `info`, or a table that also says how to measure it.

    The defaults follow the conventions for `cost`, for success, and for MuJoCo's `reward_*` terms.
    """

    key: Annotated[str, Field(min_length=1)]
    name: str | None = None
    over: Reduction | None = None
    missing: float | None = None
    better: Literal["higher", "lower"] | None = None

    @model_validator(mode="before")
    @classmethod
    def _plain_key(cls, given: Any) -> Any:
        return {"key": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _check_column(self) -> Self:
        column = self.column
        if column in _TAKEN_COLUMNS or not (column[0].isalnum() and column.isprintable()):
            raise ValueError(f"{column!r} cannot name a column; give the value another `name`")
        return self

    @property
    def column(self) -> str:
        return self.name or self.key

    @property
    def lower_is_better(self) -> bool:
        return self.better == "lower" if self.better else "cost" in (self.key, self.name)

    def value(self) -> InfoValue:
        is_per_step = self.key == "cost" or self.key.startswith("reward_")
        over = self.over or ("sum" if is_per_step else "last")
        if self.missing is not None:
            return InfoValue(self.column, self.key, over, self.missing, is_rare=True)
        absence_means_zero = over == "sum" or self.key in SUCCESS_KEYS
        return InfoValue(self.column, self.key, over, 0.0 if absence_means_zero else None)


class AnchorTable(Table):
    random: float
    reference: float
    source: str = ""


class NamedEnvironment(NamedTuple):
    definition: TaskDefinition  # all that can change a run
    scoring: Scoring  # all that only reports use


class EnvironmentTable(Table):
    id: str | None = None  # by default, the environment's name
    kwargs: Arguments = Field(default_factory=dict)
    action_repeat: Count = 1
    wrappers: tuple[WrapperTable, ...] = ()
    info: tuple[InfoTable, ...] = ()
    eval_kwargs: Arguments = Field(default_factory=dict)
    eval_wrappers: tuple[WrapperTable, ...] | None = None
    metric: str = RETURN
    anchors: AnchorTable | None = None

    @model_validator(mode="after")
    def _check_scoring(self) -> Self:
        columns = [each.column for each in self.info]
        for column, count in Counter(columns).items():
            if count > 1:
                raise ValueError(f"info has {column!r} twice; give one of them another `name`")
        if self.metric not in (RETURN, *columns):
            error = unknown("metric", self.metric, [RETURN, *columns])
            raise ValueError(f"{error}; a metric must be listed under `info`")
        if anchors := self.anchors:
            lower_is_better = self.metric in self._lower_is_better
            gain = anchors.reference - anchors.random
            if (-gain if lower_is_better else gain) <= 0:
                order = "less" if lower_is_better else "greater"
                raise ValueError(f"anchors: reference must be {order} than random")
        return self

    @property
    def _lower_is_better(self) -> tuple[str, ...]:
        return tuple(each.column for each in self.info if each.lower_is_better)

    def named(self, name: str) -> NamedEnvironment:
        eval_wrappers = tuple(each.use() for each in self.eval_wrappers or ())
        definition = TaskDefinition(
            id=self.id or name,
            kwargs=self.kwargs,
            action_repeat=self.action_repeat,
            wrappers=tuple(each.use() for each in self.wrappers),
            info=tuple(each.value() for each in self.info),
            eval_kwargs=self.eval_kwargs,
            eval_wrappers=None if self.eval_wrappers is None else eval_wrappers,
        )
        scoring = Scoring(
            metric=self.metric,
            lower_is_better=self._lower_is_better,
            same_returns_as=definition.id if _keeps_the_returns(definition) else None,
            **(self.anchors.model_dump() if self.anchors else {}),
        )
        return NamedEnvironment(definition, scoring)


EnvironmentTables = dict[str, EnvironmentTable]


def _keeps_the_returns(definition: TaskDefinition) -> bool:
    """Whether the scored variant has the dynamics, rewards and episodes of its plain id."""
    scored = definition.for_evaluation()
    names = [wrapper.name for wrapper in scored.wrappers]
    only_observe = all(":" not in name and name.endswith("Observation") for name in names)
    return not scored.kwargs and only_observe and REPEATING_WRAPPERS.isdisjoint(names)


def environment_of(task: str, tables: Mapping[str, EnvironmentTable]) -> NamedEnvironment | None:
    """None for a task that is a plain Gymnasium id."""
    return tables[task].named(task) if task in tables else None


def load_environment(name: str, path: Path) -> NamedEnvironment:
    """One environment of any TOML file. The file's other keys are not looked at."""
    tables = validate(EnvironmentTables, read_toml(path).get("environments", {}), str(path))
    if name not in tables:
        raise UsageError(f"{path}: {unknown('environment', name, tables)}")
    return tables[name].named(name)


def make_env(
    task: str, environments: str | Path | None = None, evaluation: bool = False, **kwargs: Any
) -> gymnasium.Env[Any, Any]:
    """A Gymnasium environment, given its id or its name in a suite file.

    With `evaluation`, it is the variant that is scored. Further arguments go to `gymnasium.make`.
    """
    named = load_environment(task, Path(environments)) if environments else None
    definition = open_task(task, named.definition if named else None).definition
    if evaluation:
        definition = definition.for_evaluation()
    return build_task(recipes.import_task(recipes.recipe_for(definition)), definition, **kwargs)
