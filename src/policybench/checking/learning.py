"""The checks that train on a probe and compare what was learnt with the known answer.

A cause is named only if the result is the one that this very mistake would give.
"""

from collections.abc import Callable, Mapping

from policybench.checking import probes
from policybench.checking.results import Failed, Skipped
from policybench.checking.subject import Subject, lean_in, values_in
from policybench.errors import TrainingError
from policybench.training.run import Run

STEPS = 3000
VALUE_TOLERANCE = 0.15
CLEAR_LEAN = 0.2  # a lean this far from 0.5 counts as a preference

NO_DISCOUNT = "the discount is missing"
TRUNCATION = "truncation is taken as terminal: only `terminated` may stop the bootstrap"
UNEXPLAINED = (
    "No known mistake gives this result, and lower learning rates did not help. The algorithm may "
    "need other settings to learn the probe in time; see --set"
)
Learn = Callable[[type[probes.Probe]], Run]


class LearningChecks:
    def __init__(self, subject: Subject, discrete: bool) -> None:
        self._subject, self._discrete = subject, discrete
        self._finds_the_best_action = False

    def best_action(self) -> str | None:
        remark = self._with_a_second_try(self._best_action)
        self._finds_the_best_action = True
        return remark

    def discounting(self) -> str | None:
        self._require_gamma()
        return self._with_a_second_try(self._discounting)

    def truncation(self) -> str | None:
        self._require_gamma()
        if not getattr(self._subject.config(), "bootstrap_time_limits", True):
            raise Skipped("bootstrap_time_limits is off")
        return self._with_a_second_try(self._truncation)

    def _with_a_second_try(self, check: Callable[[Learn], None]) -> str | None:
        """A correct algorithm may be unstable at the probes' high learning rates."""
        first_failure = None
        try:
            check(lambda probe: self._train(probe, STEPS, gentle=False))
            return None
        except Failed as failure:
            first_failure = failure
        except TrainingError:  # it diverged
            pass
        try:
            check(lambda probe: self._train(probe, 2 * STEPS, gentle=True))
        except Failed as failure:
            explained = [each for each in (failure, first_failure) if each and each.cause]
            raise explained[0] if explained else Failed(f"{failure.found}. {UNEXPLAINED}") from None
        return "at lower learning rates"

    def _train(self, probe: type[probes.Probe], steps: int, gentle: bool) -> Run:
        return self._subject.train(probes.task_id(probe, self._discrete), steps, gentle=gentle)

    def _best_action(self, learn: Learn) -> None:
        run = learn(probes.BestAction)
        high, low = lean_in(run, 0), lean_in(run, 1)
        if high > 0.5 + CLEAR_LEAN and low < 0.5 - CLEAR_LEAN:
            return
        cause = None
        if high < 0.5 - CLEAR_LEAN and low > 0.5 + CLEAR_LEAN:
            cause = "the sign of the advantage or of the policy loss is flipped"
        elif _weights_of(run) == _weights_of(self._train(probes.BestAction, 1, gentle=False)):
            cause = "no optimiser changes the policy that acts"
        raise Failed(f"it leans {high:.2f} where 1 is best and {low:.2f} where 0 is", cause)

    def _discounting(self, learn: Learn) -> None:
        run = learn(probes.Chain)
        if values_in(run, 0):
            endless = 1 / (1 - probes.GAMMA)
            _expect_value(run, 1, 1, {endless: "a terminal state is bootstrapped from"})
            twice = "the discount is applied twice"
            _expect_value(run, 0, probes.GAMMA, {1: NO_DISCOUNT, probes.GAMMA**2: twice})
        elif (lean := lean_in(learn(probes.Patience), 0)) >= 0.5:
            found = "it waits two steps for 1.2 rather than take 1 at γ = 0.5"
            raise Failed(found, self._if_it_is_a_choice(lean, NO_DISCOUNT))

    def _truncation(self, learn: Learn) -> None:
        run = learn(probes.TimeLimit)
        if values_in(run, 0):
            _expect_value(run, 0, 1 / (1 - probes.GAMMA), {1: TRUNCATION})
        elif (lean := lean_in(learn(probes.StayOrLeave), 0)) <= 0.5:
            found = "it ends an episode that pays more if it goes on"
            raise Failed(found, self._if_it_is_a_choice(lean, TRUNCATION))

    def _if_it_is_a_choice(self, lean: float, cause: str) -> str | None:
        """A wrong action shows wrong returns only if the algorithm can pursue its returns."""
        return cause if self._finds_the_best_action and abs(lean - 0.5) > CLEAR_LEAN else None

    def _require_gamma(self) -> None:
        if "gamma" not in self._subject.options:
            raise Skipped("Config has no gamma")


def _expect_value(run: Run, state: int, true: float, mistakes: Mapping[float, str]) -> None:
    """`mistakes` has the value that each known mistake leads to."""
    values = values_in(run, state)
    if all(abs(value - true) < VALUE_TOLERANCE for value in values):
        return
    worst = max(values, key=lambda value: abs(value - true))
    fitting = (
        cause
        for wrong, cause in mistakes.items()
        if all(abs(value - wrong) < VALUE_TOLERANCE / 2 for value in values)
    )
    found = f"a critic gives {worst:.2f} for a state worth {true:.2f}"
    raise Failed(found, next(fitting, None))


def _weights_of(run: Run) -> list[object]:
    assert run.actor is not None
    return [weight.tolist() for weight in run.actor.policy.parameters()]
