"""The checks. Each trains on a probe, and fails with what it found and the likely cause."""

from collections.abc import Callable, Iterator
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from policybench.checking import probes
from policybench.checking.subject import Snapshot, Subject, lean_in, outcome, values_in
from policybench.errors import TrainingError
from policybench.training.policies import UnsupportedActions
from policybench.training.run import Run

LEARNING_STEPS = 3000
COMPARING_STEPS = 600
VALUE_TOLERANCE = 0.15


class CheckStatus(StrEnum):
    PASS = "pass"
    FAIL = "FAIL"
    SKIP = "skip"


class CheckResult(NamedTuple):
    check: str
    actions: str
    status: CheckStatus
    detail: str


class Failed(Exception):
    """A check failed. The message says what it found, and the likely cause."""


class Skipped(Exception):
    """A check does not apply. The message says why."""


def check_algorithm(subject: Subject) -> Iterator[CheckResult]:
    supported = False
    for actions in ("discrete", "continuous"):
        for name, check in _Checks(subject, discrete=actions == "discrete").all().items():
            try:
                check()
            except UnsupportedActions:
                yield CheckResult(
                    "all", actions, CheckStatus.SKIP, "the algorithm refuses these actions"
                )
                break
            except Skipped as reason:
                yield CheckResult(name, actions, CheckStatus.SKIP, str(reason))
            except (Failed, TrainingError) as failure:
                yield CheckResult(name, actions, CheckStatus.FAIL, str(failure))
            except probes.OutOfBounds as failure:
                cause = "to_task was bypassed or overridden"
                yield CheckResult(
                    "action bounds", actions, CheckStatus.FAIL, f"{failure}. Likely cause: {cause}"
                )
            except Exception as error:
                yield CheckResult(
                    name, actions, CheckStatus.FAIL, f"crashed: {type(error).__name__}: {error}"
                )
            else:
                yield CheckResult(name, actions, CheckStatus.PASS, "")
            supported = True
    if not supported:
        yield CheckResult(
            "all", "any", CheckStatus.FAIL, "the algorithm refuses both kinds of action"
        )


def _expect(holds: bool, found: str, cause: str) -> None:
    if not holds:
        raise Failed(f"{found}. Likely cause: {cause}")


class _Checks:
    def __init__(self, subject: Subject, discrete: bool) -> None:
        self._subject, self._discrete = subject, discrete
        self._snapshot = Snapshot()

    def all(self) -> dict[str, Callable[[], None]]:
        return {
            "best action, within bounds": self.best_action,
            "discounting": self.discounting,
            "termination against truncation": self.truncation,
            "determinism": self.determinism,
            "evaluation leaves training alone": self.evaluation,
            "resume": self.resume,
            "compiled agrees with plain": self.compiled,
        }

    def best_action(self) -> None:
        run = self._learn(probes.BestAction)
        leans = lean_in(run, 0), lean_in(run, 1)
        _expect(
            leans[0] > 0.7 and leans[1] < 0.3,
            f"it leans {leans[0]:.2f} where 1 is best and {leans[1]:.2f} where 0 is",
            "the sign of the advantage or of the policy loss is flipped"
            if leans[0] < leans[1]
            else "the gradient does not reach the policy, or advantages do not match their actions",
        )

    def discounting(self) -> None:
        self._require_gamma()
        cause = "the discount is missing or misplaced, or a terminal state is bootstrapped from"
        run = self._learn(probes.Chain)
        if values_in(run, 0):
            self._expect_value(run, 0, probes.GAMMA, cause)
            self._expect_value(run, 1, 1, cause)
        else:
            lean = lean_in(self._learn(probes.Patience), 0)
            _expect(lean < 0.5, "it waits two steps for 1.2 rather than take 1 at γ = 0.5", cause)

    def truncation(self) -> None:
        self._require_gamma()
        if not getattr(self._subject.config(), "bootstrap_time_limits", True):
            raise Skipped("bootstrap_time_limits is off")
        cause = "truncation is taken as terminal: only `terminated` may stop the bootstrap"
        run = self._learn(probes.TimeLimit)
        if values_in(run, 0):
            self._expect_value(run, 0, 1 / (1 - probes.GAMMA), cause)
        else:
            lean = lean_in(self._learn(probes.StayOrLeave), 0)
            _expect(lean > 0.5, "it ends an episode that pays more if it goes on", cause)

    def determinism(self) -> None:
        _expect(
            self._repeats,
            "two runs with one seed differ",
            "an unseeded random stream; draw from run.sampling or run.noise",
        )
        _expect(
            outcome(self._wander(seed=1))[0] != outcome(self._reference)[0],
            "two seeds give the same policy",
            "the file sets a seed of its own",
        )

    def evaluation(self) -> None:
        self._require_determinism()
        often = self._wander(eval_every=50, eval_episodes=2, eval_actions="sampled")
        _expect(
            outcome(often) == outcome(self._reference),
            "evaluating more often changes the training",
            "acting changes the policy's state, or draws from a training stream",
        )

    def resume(self) -> None:
        self._require_determinism()
        if not self._snapshot.taken:
            raise Skipped(f"one iteration takes over {COMPARING_STEPS // 2} steps")
        _expect(
            outcome(self._wander(keeper=self._snapshot)) == outcome(self._reference),
            "a resumed run differs from an unbroken one",
            "state that outlives an iteration was not passed to run.iterations",
        )

    def compiled(self) -> None:
        if not self._subject.compiled:
            raise Skipped("updates are not compiled")
        self._require_determinism()
        # Early on, before rounding has had time to grow.
        first, second = (
            np.concatenate([np.ravel(part) for part in outcome(self._wander(140, compiled=c))[0]])
            for c in (True, False)
        )
        difference = float(np.median(np.abs(first - second)))
        _expect(
            difference < 1e-4,
            f"the weights differ by {difference:.1g}",
            "an update has an effect in Python, which a replay leaves out",
        )

    def _learn(self, probe: type[probes.Probe]) -> Run:
        return self._subject.train(probes.task_id(probe, self._discrete), LEARNING_STEPS)

    def _wander(self, steps: int = COMPARING_STEPS, **setup: Any) -> Run:
        task = probes.task_id(probes.Wander, self._discrete)
        return self._subject.train(task, steps, known_values=False, **setup)

    @cached_property
    def _reference(self) -> Run:
        return self._wander(keeper=self._snapshot)

    @cached_property
    def _repeats(self) -> bool:
        return outcome(self._reference) == outcome(self._wander())

    def _require_determinism(self) -> None:
        if not self._repeats:
            raise Skipped("needs determinism")

    def _require_gamma(self) -> None:
        if "gamma" not in self._subject.options:
            raise Skipped("Config has no gamma")

    def _expect_value(self, run: Run, state: int, true: float, cause: str) -> None:
        worst = max(values_in(run, state), key=lambda value: abs(value - true))
        found = f"a critic gives {worst:.2f} for a state worth {true:.2f}"
        _expect(abs(worst - true) < VALUE_TOLERANCE, found, cause)
