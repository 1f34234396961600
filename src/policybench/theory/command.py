"""`policybench theory`: checks the request, writes the report, and prints the verdict."""

import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from policybench.errors import UsageError
from policybench.theory.examples import load_mdp, random_logits
from policybench.theory.overestimation import OverestimationStudy, read_study, store_study
from policybench.theory.solver import FiniteHorizon

MIN_EPISODES, MAX_EPISODES = 1000, 100_000
PASSED, FAILED, INCONCLUSIVE = 0, 1, 3  # exit codes


@dataclass(frozen=True)
class TheoryRequest:
    """The options of `policybench theory`, which docs/theory.md describes."""

    mdp: str
    episodes: int
    seed: int
    study: Path | None
    default_study: Path  # is read if it exists and `study` is not given
    store_study: Path | None
    out: Path


def check_theory(request: TheoryRequest) -> int:
    """Returns the exit code. Nothing is written until the MDP and the study have been accepted."""
    if not MIN_EPISODES <= request.episodes <= MAX_EPISODES:
        raise UsageError(f"--episodes needs a number from {MIN_EPISODES} to {MAX_EPISODES}")
    mdp = load_mdp(request.mdp)
    _require_a_gradient(FiniteHorizon(mdp, random_logits(mdp, request.seed)))
    study = _find_study(request)
    if request.store_study:
        if study is None:
            raise UsageError("--store-study needs the runs to store; name them with --study")
        store_study(study, request.store_study)

    # These load PyTorch. They are imported late so that bad input is refused without that wait.
    from policybench.theory.estimation.setting import EstimationSetting
    from policybench.theory.report import write_theory_report

    setting = EstimationSetting(mdp, request.episodes, request.seed)
    findings = write_theory_report(setting, study, request.out)
    print(f"Report: {findings.index}")
    if findings.failed:
        _print_problems("Failed against exact answers:", findings.failed)
        return FAILED
    if findings.missed or not setting.representative:
        _print_problems(
            "Inconclusive: the exact checks pass, but sampled values are far from the exact ones. "
            "A rare, large reward can cause that; try more --episodes.",
            findings.missed,
        )
        return INCONCLUSIVE
    print("Every identity holds, and no estimator that should be unbiased shows a bias.")
    return PASSED


def _require_a_gradient(policy: FiniteHorizon) -> None:
    """Refuses a gradient of zero, because the report divides by the gradient's length."""
    rounding = 1e-9 * np.abs(policy.q).max()
    if np.abs(policy.gradient).max() <= rounding:
        raise UsageError(
            f"in {policy.mdp.name} no action changes the return within the horizon, so there is "
            "no gradient to estimate; vary the rewards or raise the horizon"
        )


def _find_study(request: TheoryRequest) -> OverestimationStudy | None:
    if request.study:
        return read_study(request.study)
    if request.default_study.is_dir():
        return read_study(request.default_study)
    return None


def _print_problems(heading: str, names: list[str]) -> None:
    print(heading, *names, sep="\n  ", file=sys.stderr)
