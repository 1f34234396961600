"""A run's budget of steps, and whether it has influenced the run.

While it has not, the run is also the beginning of any longer one, and can be extended to that.
"""

from pathlib import Path
from types import FrameType
from typing import Any


class Budget:
    """An algorithm counts its actions. Logs count the task's steps, with each action's repeats."""

    def __init__(self, task_steps: int, action_repeat: int) -> None:
        self.task_steps, self.action_repeat = task_steps, action_repeat
        self.actions = task_steps // action_repeat
        self.dependence: str | None = None  # how the algorithm's own code has used the budget
        self.has_cut_an_iteration = False  # whether a collector has fitted its steps to the budget
        self._longest_iteration = 0
        self._iteration_start = 0

    def task_steps_of(self, actions: int) -> int:
        """Steps that are too few for one more action count as taken."""
        return self.task_steps if actions >= self.actions else actions * self.action_repeat

    def note_use(self, use: str, frame: FrameType) -> None:
        if self.dependence is None:
            file = Path(frame.f_code.co_filename).name
            self.dependence = f"line {frame.f_lineno} of {file} {use}"

    def note_iteration_end(self, actions: int) -> None:
        self._longest_iteration = max(self._longest_iteration, actions - self._iteration_start)
        self._iteration_start = actions

    @property
    def is_nearly_spent(self) -> bool:
        """Whether the next iteration may be the last, which can take 1.5 times the usual steps."""
        return self.actions - self._iteration_start <= 2 * self._longest_iteration

    def state_dict(self) -> dict[str, Any]:
        names = ("dependence", "_longest_iteration", "_iteration_start")
        return {name: getattr(self, name) for name in names}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
