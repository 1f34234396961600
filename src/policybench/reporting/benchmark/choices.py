"""What a user chooses to show in a report, in a small file or by options."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from policybench.analysis.results import Results, tabulate, without_notes_on
from policybench.errors import UsageError, unknown
from policybench.files import read_toml
from policybench.validation import Count, Table, validate


class Choices(Table):
    """docs/figures.md explains each key."""

    algorithms: tuple[str, ...] = ()
    tasks: tuple[str, ...] = ()
    published: tuple[str, ...] = ()
    until: Count | None = None
    smoothing: Annotated[int, Field(ge=0)] = 0
    remarks: tuple[Annotated[str, Field(min_length=1)], ...] = ()
    names: dict[str, Annotated[str, Field(min_length=1)]] = Field(default_factory=dict)
    colours: dict[str, str] = Field(default_factory=dict)

    def as_toml(self) -> str:
        """The file that makes the same choices."""
        lines = []
        for key, value in self.model_dump(exclude_defaults=True).items():
            if isinstance(value, dict):
                lines += [f"\n[{key}]", *(f"{_toml(k)} = {_toml(v)}" for k, v in value.items())]
            else:
                lines.append(f"{key} = {_toml(value)}")
        return "\n".join(lines).lstrip() + "\n"


def read_choices(file: Path | None, options: Mapping[str, Any]) -> Choices:
    """An option takes the place of the file's key. Names and colours are added to the file's."""
    table = validate(Choices, read_toml(file), str(file)).model_dump() if file else {}
    for key, value in options.items():
        if value is not None:
            table[key] = table.get(key, {}) | dict(value) if key in ("names", "colours") else value
    return validate(Choices, table, "the options")


def select(results: Results, choices: Choices) -> Results:
    """Only the chosen algorithms and tasks."""
    runs = results.as_runs()
    for kind, names in (("algorithm", choices.algorithms), ("task", choices.tasks)):
        present = list(dict.fromkeys(getattr(run, kind) for run in runs))
        for name in names:
            if name not in present:
                raise unknown(kind, name, present)
        if len(set(names)) < len(names):
            raise UsageError(f"one {kind} is chosen twice")
        runs = [run for run in runs if not names or getattr(run, kind) in names]
    if len(runs) == len(results.runs):
        return results
    return tabulate(runs, without_notes_on(results.as_runs(), results.notes))


def with_claims_named_as_ours(results: Results) -> Results:
    """A claim's id, such as tianshou-ppo-hopper, would read as if the source had made its runs."""
    runs, taken = [], set()
    for (label, task), own in results.by_cell.items():
        record = own[0].provenance
        if record and record.suite == "reproduce":
            source, found, _ = label.partition(f"-{record.algorithm}-")
            name = f"{Path(record.algorithm).stem} (policybench, {source} settings)"
            label = name if found and (name, task) not in taken else f"{label} (policybench)"
            taken.add((name, task))
        runs += [replace(run, algorithm=label) for run in own]
    return tabulate(runs, results.notes) if taken else results


def _toml(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
