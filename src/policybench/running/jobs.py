"""One run, fully described: enough to identify it, and to execute it on any machine."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from policybench.files import safe_name
from policybench.running.sources import Sources

SETUP = ("task", "steps", "eval_every", "eval_episodes", "eval_actions", "compiled", "device")
_IDENTITY = (*SETUP, "config", "code", "versions")
_DESCRIPTION = ("label", "algorithm", "suite", "seed", "task_source", "context")


@dataclass(frozen=True)
class Job:
    label: str  # the name in reports
    algorithm: str  # a built-in name, or the absolute path of a file
    suite: str
    task: str
    seed: int
    steps: int
    eval_every: int
    eval_episodes: int
    eval_actions: str
    compiled: bool
    device: str
    config: dict[str, Any]  # every option, resolved
    settings: dict[str, Any]  # those that were set
    code: str
    versions: dict[str, str | None]
    task_source: list[str]  # see sources.task_sources
    context: dict[str, Any]
    sources: Sources = field(repr=False)

    @cached_property
    def experiment(self) -> str:
        """Equal for runs that differ in their seed alone."""
        identity = json.dumps([getattr(self, name) for name in _IDENTITY], sort_keys=True)
        return hashlib.sha256(identity.encode()).hexdigest()[:12]

    @property
    def name(self) -> str:
        return f"{self.label} on {self.task}, seed {self.seed}"

    def folder(self, results: Path) -> Path:
        cell = results / safe_name(self.label) / safe_name(self.task)
        return cell / self.experiment / f"seed-{self.seed}"

    def record(self) -> dict[str, Any]:
        names = ("experiment", *_DESCRIPTION, *_IDENTITY)
        return {name: getattr(self, name) for name in names}


@dataclass(frozen=True)
class Execution:
    """How jobs are executed. Nothing here changes a result."""

    checkpoint_seconds: float = 60
    wandb: str = "off"


@dataclass(frozen=True)
class Outcome:
    status: str  # complete, failed, interrupted, or busy: another runner has it
    error: str | None = None
    notes: tuple[str, ...] = ()
