"""What records and plans say about a task: how it is defined, and how it is to be scored."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from policybench.analysis.results import Results
from policybench.experiments.jobs import RunDescription, Scoring
from policybench.files import without_paths
from policybench.training.simulators.definitions import TaskDefinition, WrapperUse


@dataclass(frozen=True)
class TaskFacts:
    """Both fields are None for a task that is a plain Gymnasium id."""

    environment: TaskDefinition | None = None
    scoring: Scoring | None = None

    @classmethod
    def of(cls, run: RunDescription) -> Self:
        return cls(run.environment, run.context.scoring)

    @property
    def info_names(self) -> list[str]:
        """The columns that its runs record besides the return."""
        return [value.name for value in self.environment.info] if self.environment else []


# For each task, the distinct facts that its runs give. A score table gives none.
FactsByTask = Mapping[str, list[TaskFacts]]


def facts_by_task(results: Results) -> dict[str, list[TaskFacts]]:
    facts: dict[str, list[TaskFacts]] = defaultdict(list)
    for task, record in zip(results.runs["task"], results.runs["provenance"], strict=True):
        known = facts[task]
        if record and TaskFacts.of(record) not in known:
            known.append(TaskFacts.of(record))
    return dict(facts)


def distinct_definitions(task: str, facts: Iterable[TaskFacts]) -> list[str]:
    """Each different way in which these facts define the task, in words."""
    definitions = (each.environment or TaskDefinition(task) for each in facts)
    return list(dict.fromkeys(map(describe_definition, definitions)))


def describe_definition(definition: TaskDefinition) -> str:
    """A phrase such as "Ant-v5 with ctrl_cost_weight=0.1; an action repeat of 2".

    Paths are cut as in a baseline, so a run and its stored copy get the same phrase.
    """
    parts = []
    if definition.kwargs:
        parts.append(_arguments(definition.kwargs))
    if definition.action_repeat > 1:
        parts.append(f"an action repeat of {definition.action_repeat}")
    if definition.wrappers:
        parts.append(_wrappers(definition.wrappers))
    if definition.eval_kwargs:
        parts.append(f"{_arguments(definition.eval_kwargs)} in evaluation")
    if definition.eval_wrappers is not None:
        parts.append(f"{_wrappers(definition.eval_wrappers)} in evaluation")
    for value in definition.info:
        missing = "" if value.missing is None else f", or {value.missing:g} if it is absent"
        measure = "last value" if value.over == "last" else value.over
        parts.append(f"{value.name} as an episode's {measure} of info[{value.key!r}]{missing}")
    return f"{definition.id} with {'; '.join(parts)}" if parts else definition.id


def _arguments(arguments: dict[str, Any]) -> str:
    shown = sorted(without_paths(arguments).items())
    return ", ".join(f"{name}={json.dumps(value, sort_keys=True)}" for name, value in shown)


def _wrappers(wrappers: tuple[WrapperUse, ...]) -> str:
    calls = [f"{wrapper.name}({_arguments(wrapper.arguments)})" for wrapper in wrappers]
    return f"the wrappers {', '.join(calls)}" if calls else "no wrappers"
