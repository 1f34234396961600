"""Reads an MDP that is written out state by state, as in a user's TOML file."""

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

StateProbabilities = dict[str, Annotated[float, Field(ge=0, le=1)]]


class ActionOutcome(Table):
    """The reward for one action in one state, and the states that it can lead to."""

    reward: float = Field(default=0, ge=-1e9, le=1e9)
    next: StateProbabilities


class MDPDescription(Table):
    """An MDP whose states and actions have names. `build` turns it into tables."""

    format: Literal[1] = 1
    gamma: float = Field(gt=0, lt=1)
    horizon: int = Field(ge=1, le=MAX_HORIZON)
    start: StateProbabilities
    terminal: list[str] = Field(default_factory=list)
    states: dict[str, dict[str, ActionOutcome]] = Field(min_length=1)  # by state, then by action

    @property
    def state_names(self) -> list[str]:
        """The states in the order of their numbers. Terminal states come last, once each."""
        return [*self.states, *dict.fromkeys(self.terminal)]

    @property
    def action_names(self) -> list[str]:
        """The actions in the order of their numbers, which is their order in the first state."""
        first_state = next(iter(self.states.values()))
        return list(first_state)

    def build(self, name: str) -> MDP:
        outcomes = [self._outcomes(state) for state in self.state_names]
        transitions = [[self._as_vector(outcome.next) for outcome in row] for row in outcomes]
        rewards = [[outcome.reward for outcome in row] for row in outcomes]
        return MDP(
            name,
            transitions=np.array(transitions),
            rewards=np.array(rewards, dtype=float),
            start=self._as_vector(self.start),
            terminal=np.isin(self.state_names, self.terminal),
            gamma=self.gamma,
            horizon=self.horizon,
        )

    def _outcomes(self, state: str) -> list[ActionOutcome]:
        """Returns each action's outcome. A terminal state pays nothing and leads to itself."""
        if state in self.terminal:
            return [ActionOutcome(next={state: 1}) for _ in self.action_names]
        return [self.states[state][action] for action in self.action_names]

    def _as_vector(self, probabilities: StateProbabilities) -> Array:
        vector = np.array([probabilities.get(state, 0.0) for state in self.state_names])
        return np.asarray(vector / vector.sum())  # a file's sum may be off by its rounding

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        states, actions = self.state_names, self.action_names
        if len(states) > MAX_STATES or not 2 <= len(actions) <= MAX_ACTIONS:
            raise ValueError(
                f"has {len(states)} states and {len(actions)} actions; "
                f"use at most {MAX_STATES} states and 2 to {MAX_ACTIONS} actions"
            )
        self._check_probabilities(self.start, "start")
        if self.start.keys() & self.terminal:
            raise ValueError("start names a terminal state; start in a state that has actions")
        for state, outcomes in self.states.items():
            if state in self.terminal:
                raise ValueError(f"{state!r} is terminal and has actions; remove one or the other")
            if outcomes.keys() != set(actions):
                raise ValueError(
                    f"state {state!r} needs the same actions as the first state: {actions}"
                )
            for action, outcome in outcomes.items():
                where = f"next of action {action!r} in state {state!r}"
                self._check_probabilities(outcome.next, where)
        return self

    def _check_probabilities(self, probabilities: StateProbabilities, where: str) -> None:
        for state in probabilities:
            if state not in self.state_names:
                raise ValueError(f"{where}: {unknown('state', state, self.state_names)}")
        total = sum(probabilities.values())
        if abs(total - 1) > 1e-6:
            raise ValueError(f"{where}: the probabilities add up to {total:.7g}; make that 1")


def read_mdp(path: Path) -> MDP:
    return validate(MDPDescription, read_toml(path), str(path)).build(path.name)
