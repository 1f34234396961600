"""An MDP written out state by state, as in a user's TOML file."""

from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from policybench.errors import unknown
from policybench.files import read_toml
from policybench.theory.mdp import MDP, Array
from policybench.validation import Table, validate

MAX_STATES = 64
MAX_ACTIONS = 8
MAX_HORIZON = 100

Distribution = dict[str, Annotated[float, Field(ge=0, le=1)]]


class ActionOutcome(Table):
    reward: float = Field(default=0, ge=-1e9, le=1e9)
    next: Distribution


class MDPDescription(Table):
    format: Literal[1] = 1
    gamma: float = Field(gt=0, lt=1)
    horizon: int = Field(ge=1, le=MAX_HORIZON)
    start: Distribution
    terminal: list[str] = Field(default_factory=list)
    states: dict[str, dict[str, ActionOutcome]] = Field(min_length=1)

    @property
    def names(self) -> list[str]:
        return [*self.states, *dict.fromkeys(self.terminal)]

    @property
    def actions(self) -> list[str]:
        return list(next(iter(self.states.values())))

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(self.names) > MAX_STATES or not 2 <= len(self.actions) <= MAX_ACTIONS:
            raise ValueError(
                f"has {len(self.names)} states and {len(self.actions)} actions; "
                f"use at most {MAX_STATES} states and 2 to {MAX_ACTIONS} actions"
            )
        self._check(self.start, "start")
        if self.start.keys() & self.terminal:
            raise ValueError("start names a terminal state; start where there is a choice")
        for state, outcomes in self.states.items():
            if state in self.terminal:
                raise ValueError(f"{state!r} is terminal and has actions; remove one or the other")
            if outcomes.keys() != set(self.actions):
                raise ValueError(f"state {state!r} needs the same actions as all: {self.actions}")
            for action, outcome in outcomes.items():
                self._check(outcome.next, f"next of action {action!r} in state {state!r}")
        return self

    def _check(self, distribution: Distribution, where: str) -> None:
        for state in distribution:
            if state not in self.names:
                raise ValueError(f"{where}: {unknown('state', state, self.names)}")
        total = sum(distribution.values())
        if abs(total - 1) > 1e-6:
            raise ValueError(f"{where}: the probabilities add up to {total:.7g}; make that 1")

    def _vector(self, distribution: Distribution) -> Array:
        vector = np.array([distribution.get(state, 0.0) for state in self.names])
        return np.asarray(vector / vector.sum())

    def build(self, name: str) -> MDP:
        outcomes = [
            [self.states[state][action] for action in self.actions] for state in self.states
        ] + [
            [ActionOutcome(next={end: 1})] * len(self.actions)
            for end in dict.fromkeys(self.terminal)
        ]
        return MDP(
            name,
            transitions=np.array([[self._vector(o.next) for o in row] for row in outcomes]),
            rewards=np.array([[o.reward for o in row] for row in outcomes], dtype=float),
            start=self._vector(self.start),
            terminal=np.isin(self.names, self.terminal),
            gamma=self.gamma,
            horizon=self.horizon,
        )


def read_mdp(path: Path) -> MDP:
    return validate(MDPDescription, read_toml(path), str(path)).build(path.name)
