"""Runs every check, with discrete and with continuous actions."""

from collections.abc import Callable, Iterator

from policybench.checking import probes
from policybench.checking.learning import LearningChecks
from policybench.checking.repeatability import RepeatabilityChecks
from policybench.checking.results import CheckResult, CheckStatus, Failed, Skipped
from policybench.checking.subject import Subject
from policybench.errors import TrainingError
from policybench.training.policies import UnsupportedActions


def _checks(subject: Subject, discrete: bool) -> dict[str, Callable[[], str | None]]:
    """Each check by its name. One that passes may return a remark."""
    learning, repeatability = (
        LearningChecks(subject, discrete),
        RepeatabilityChecks(subject, discrete),
    )
    return {
        "best action, within bounds": learning.best_action,
        "discounting": learning.discounting,
        "termination against truncation": learning.truncation,
        "determinism": repeatability.determinism,
        "evaluation leaves training alone": repeatability.evaluation,
        "resume": repeatability.resume,
        "compiled agrees with plain": repeatability.compiled,
    }


def check_algorithm(subject: Subject) -> Iterator[CheckResult]:
    supported = False
    for actions in ("discrete", "continuous"):
        for name, check in _checks(subject, discrete=actions == "discrete").items():
            try:
                remark = check()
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
                yield CheckResult(name, actions, CheckStatus.PASS, remark or "")
            supported = True
    if not supported:
        yield CheckResult(
            "all", "any", CheckStatus.FAIL, "the algorithm refuses both kinds of action"
        )
