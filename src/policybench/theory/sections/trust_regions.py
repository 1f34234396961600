"""The section on TRPO's lower bound, and on how slowly a policy improves by maximising it."""

from functools import partial
from typing import NamedTuple

import numpy as np

from policybench.reporting.page import Page
from policybench.reporting.style import BLACK, BLUE, VERMILION
from policybench.theory import trust_region
from policybench.theory.estimation.setting import EstimationSetting
from policybench.theory.sections.drawing import panels
from policybench.theory.sections.formatting import number
from policybench.theory.solver import InfiniteHorizon

RADIUS = 0.01  # the largest KL divergence that a trust-region update allows in any state
UPDATES = 60


class _Gains(NamedTuple):
    """The return of a new policy and two predictions of it, each minus the old policy's return."""

    true: float
    surrogate: float
    bound: float


def add_trust_regions(page: Page, setting: EstimationSetting) -> None:
    policy = InfiniteHorizon(setting.mdp, setting.policy.logits)
    _add_lower_bound(page, policy)
    _add_improvement(page, policy)


def _add_lower_bound(page: Page, old: InfiniteHorizon) -> None:
    whole_update = trust_region.trust_region_update(old, RADIUS) - old.logits

    def gains(step: float) -> _Gains:
        """Returns the gains from moving the logits by this multiple of the whole update."""
        logits = old.logits + step * whole_update
        return _Gains(
            true=InfiniteHorizon(old.mdp, logits).objective - old.objective,
            surrogate=trust_region.surrogate(old, logits) - old.objective,
            bound=trust_region.lower_bound(old, logits) - old.objective,
        )

    peak = max(np.geomspace(1e-8, 10, 400), key=lambda step: gains(step).bound)
    figure, (wide, enlarged) = panels(2)
    plotted: list[_Gains] = []
    for axes, longest_step in ((wide, 20), (enlarged, 3 * peak)):
        steps = np.append(0, np.geomspace(1e-4, 1, 150)) * longest_step
        curve = [gains(step) for step in steps]
        plotted += curve
        axes.plot(steps, [point.true for point in curve], color=BLACK, label="return J")
        surrogates = [point.surrogate for point in curve]
        axes.plot(steps, surrogates, color=BLUE, linestyle="--", label="surrogate L")
        # The bound falls far below the other two curves, so fix the limits before drawing it.
        bottom, top = axes.get_ylim()
        axes.set_ylim(-0.25 * (top - bottom), top)
        axes.plot(steps, [point.bound for point in curve], color=VERMILION, label="lower bound")
        axes.set(xlabel="Step, in trust-region updates", ylabel="Gain over the old policy")
        axes.locator_params("x", nbins=5)
    enlarged.legend()

    rounding = 1e-9 * np.abs(old.q).max()
    holding = [point for point in plotted if point.true - point.bound >= -rounding]
    whole = gains(1)
    page.heading("Trust regions")
    page.equation(
        r"J(\pi')\ \geq\ L_\pi(\pi')-C\,\max_s\,\mathrm{KL}(\pi\,\Vert\,\pi'),\qquad "
        r"C=4\epsilon\gamma/(1-\gamma)^2,\qquad\epsilon=\max\,|A|"
    )
    page.text(
        "The surrogate L predicts the return of a new policy π′ from the advantages of the old "
        "policy π, in the states that the old policy visits. Subtracting a penalty on the KL "
        "divergence turns that prediction into a lower bound."
    )
    page.text(
        f"On {old.mdp.name}, with no horizon, the bound lies at or below the return at "
        f"{len(holding)} of {len(plotted)} points along the direction of an update. With C = "
        f"{number(trust_region.penalty_coefficient(old))}, the bound is highest at {peak:.2g} "
        f"times the step that a trust region with a KL of {RADIUS} allows. The whole of that step "
        f"raises the return by {number(whole.true)}. The surrogate predicts a gain of "
        f"{number(whole.surrogate)}, and the bound guarantees only {number(whole.bound)}."
    )
    page.figure(
        figure,
        "lower-bound",
        "The gain along the direction of the trust-region update. The right panel enlarges the "
        "peak of the bound.",
    )


def _add_improvement(page: Page, start: InfiniteHorizon) -> None:
    updates: dict[str, trust_region.Update] = {
        "penalty": trust_region.penalty_update,
        "trust region": partial(trust_region.trust_region_update, radius=RADIUS),
    }
    rounding = 1e-12 * np.abs(start.q).max()
    figure, (return_axes, gain_axes) = panels(2)
    findings = []
    for (label, update), colour in zip(updates.items(), (VERMILION, BLUE), strict=True):
        returns = [policy.objective for policy in trust_region.improve(start, update, UPDATES)]
        gains = np.diff(returns)
        positive_gains = np.where(gains > rounding, gains, np.nan)  # the scale is logarithmic
        return_axes.plot(returns, color=colour, label=label)
        gain_axes.plot(range(1, UPDATES + 1), positive_gains, color=colour)
        findings.append(
            f"With the {label}, {UPDATES} updates raise the return by {number(gains.sum())} in "
            f"total, and {np.count_nonzero(gains < -rounding)} of them lower it."
        )
    return_axes.set(xlabel="Update", ylabel="Return J")
    gain_axes.set(xlabel="Update", ylabel="Gain of each update", yscale="log")
    return_axes.legend()

    page.heading("Monotonic improvement", 3)
    page.equation(
        r"\max_{\pi'}\ L_\pi(\pi')-C\,\max_s\,\mathrm{KL}\qquad\mathrm{against}\qquad "
        rf"\max_{{\pi'}}\ L_\pi(\pi')\quad\mathrm{{with}}\ \max_s\,\mathrm{{KL}}\leq{RADIUS}"
    )
    page.text(
        "An update can maximise the lower bound, which penalises the KL divergence. Or it can "
        "maximise the surrogate within a trust region, which puts a limit on the KL divergence."
    )
    page.bullets(findings)
    page.figure(
        figure,
        "improvement",
        "Each update is the best among all policies, given the exact advantages. A penalty update "
        "whose KL would be below 1e-13 is not taken. TRPO itself differs: it limits the mean KL "
        "over the states instead of the largest, and it works from samples.",
    )
