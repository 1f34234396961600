"""Puts the theory report together."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from policybench.errors import UsageError
from policybench.reporting.page import Page
from policybench.reporting.style import theme
from policybench.theory.estimation.measurement import CONFIDENCE
from policybench.theory.estimation.setting import EstimationSetting
from policybench.theory.overestimation import OverestimationStudy
from policybench.theory.sections import baselines, bias, checks, updates
from policybench.theory.sections.overestimation import add_overestimation
from policybench.theory.solver import InfiniteHorizon


@dataclass(frozen=True)
class TheoryFindings:
    index: Path
    failed: list[str]  # identities and estimators that are wrong, by exact computation
    missed: list[str]  # estimators whose sampled mean is further off than sampling error


def write_theory_report(
    setting: EstimationSetting, study: OverestimationStudy | None, out: Path
) -> TheoryFindings:
    policy = setting.policy
    if np.abs(policy.gradient).max() <= 1e-9 * np.abs(policy.q).max():
        raise UsageError(
            f"in {setting.mdp.name} no action changes the return within the horizon, so there is "
            "no gradient to estimate; vary the rewards or raise the horizon"
        )
    page = Page("Policy-gradient theory against exact answers")
    with theme():
        _add_method(page, setting)
        failed = checks.add_identities(page)
        biased, missed = checks.add_estimators(page, setting)
        baselines.add_ladder(page, setting)
        baselines.add_parabola(page, setting)
        baselines.add_shift(page, setting)
        bias.add_discount(page, setting)
        bias.add_critics(page, setting)
        endless = InfiniteHorizon(setting.mdp, policy.logits)
        updates.add_bound(page, endless)
        updates.add_improvement(page, endless)
        updates.add_clipping(page)
        updates.add_entropy(page)
        add_overestimation(page, study)
        checks.add_mistakes(page)
    return TheoryFindings(page.write(out), failed + biased, missed)


def _add_method(page: Page, setting: EstimationSetting) -> None:
    mdp = setting.mdp
    page.text(
        "On a small finite MDP the true gradient is known, so the estimators in algorithms/ can be "
        f"held against it. The main MDP here is {mdp.name}: {len(mdp.start)} states, "
        f"{mdp.rewards.shape[1]} actions, γ = {mdp.gamma:g}, at most {mdp.horizon} steps. The "
        "policy is a softmax with one standard normal logit per state and action. Each sampled "
        f"value uses {setting.episodes:,} episodes, from seed {setting.seed}."
    )
    if not setting.representative:
        page.text(
            f"Do not trust the sampled values for {mdp.name}, or their error bars: the sampled "
            "variance of reward-to-go is off the exact one by more than a factor of 2. Rare "
            "events dominate it, so it needs more episodes. The exact values hold."
        )
    page.bullets(
        [
            "Bias is the distance from the mean estimate to the gradient, over the gradient's "
            f"length. Its sampling error is a {CONFIDENCE:.2%} bound.",
            "Variance is that of one episode's estimate, summed over the logits, over the "
            "gradient's squared length: the episodes it takes for the noise to shrink to the size "
            "of the gradient. Its intervals are 95%.",
            "In figures of finite MDPs, lines are exact and points are sampled.",
        ]
    )
