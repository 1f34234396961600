"""Says at which steps a run is scored and its policy is kept, and holds the scores so far."""

from collections.abc import Collection
from typing import Any

from policybench.training.evaluation import EvaluationRow


class Scoreboard:
    """Its steps are the task's, as in the logs."""

    def __init__(self, budget: int, eval_every: int, policy_steps: Collection[int]) -> None:
        self._budget, self._eval_every, self.policy_steps = budget, eval_every, set(policy_steps)
        self.rows: list[EvaluationRow] = []
        self.seconds: list[float] = []  # the CPU time of training, at each row
        self.observation_scale: float | None = None  # in the last evaluation
        self.next_stop: int | None = 0  # the next step at which something is due
        self._last_stop = -1

    def is_scored(self, step: int) -> bool:
        return step % self._eval_every == 0 or step == self._budget

    def leave_stop(self, step: int) -> None:
        self._last_stop = step
        evaluation = min((step // self._eval_every + 1) * self._eval_every, self._budget)
        later = (stop for stop in (evaluation, *self.policy_steps) if step < stop <= self._budget)
        self.next_stop = min(later, default=None)

    def state_dict(self) -> dict[str, Any]:
        return {
            "rows": list(zip(self.rows, self.seconds, strict=True)),
            "observation_scale": self.observation_scale,
            "last_stop": self._last_stop,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """The state may come from a shorter run, which was scored at more steps."""
        kept = [(row, seconds) for row, seconds in state["rows"] if self.is_scored(row["step"])]
        self.rows, self.seconds = [row for row, _ in kept], [seconds for _, seconds in kept]
        self.observation_scale = state["observation_scale"]
        self.leave_stop(state["last_stop"])
