"""How the policy is updated: TRPO's bound, PPO's clip, and the two uses of entropy."""

from functools import partial

import numpy as np
from scipy.special import softmax

from policybench.reporting.page import Page
from policybench.reporting.style import BLACK, BLUE, GREEN, GREY, VERMILION
from policybench.theory import trust_region
from policybench.theory.entropy import resting_logits
from policybench.theory.estimation.estimators import clipped_objective
from policybench.theory.estimation.shipped import ppo
from policybench.theory.examples import fork
from policybench.theory.sections.drawing import number, panels
from policybench.theory.solver import InfiniteHorizon

RADIUS = 0.01
ITERATIONS = 60


def add_bound(page: Page, old: InfiniteHorizon) -> None:
    direction = trust_region.trust_region_update(old, RADIUS) - old.logits

    def gains(step: float) -> list[float]:
        logits = old.logits + step * direction
        return [
            InfiniteHorizon(old.mdp, logits).objective - old.objective,
            trust_region.surrogate(old, logits) - old.objective,
            trust_region.lower_bound(old, logits) - old.objective,
        ]

    peak = max(np.geomspace(1e-8, 10, 400), key=lambda step: gains(step)[2])
    figure, (wide, near) = panels(2)
    slack = []
    for axes, reach in ((wide, 20), (near, 3 * peak)):
        steps = np.append(0, np.geomspace(1e-4, 1, 150)) * reach
        true, surrogate, bound = np.array([gains(step) for step in steps]).T
        slack += list(true - bound)
        axes.plot(steps, true, color=BLACK, label="return J")
        axes.plot(steps, surrogate, color=BLUE, linestyle="--", label="surrogate L")
        axes.set_ylim(np.ptp(axes.get_ylim()) * -0.25, axes.get_ylim()[1])
        axes.plot(steps, bound, color=VERMILION, label="lower bound")
        axes.set(xlabel="Step, in trust-region updates", ylabel="Gain over the old policy")
        axes.locator_params("x", nbins=5)
    near.legend()

    page.heading("Trust regions")
    page.equation(
        r"J(\pi')\ \geq\ L_\pi(\pi')-C\,\max_s\,\mathrm{KL}(\pi\,\Vert\,\pi'),\qquad "
        r"C=4\epsilon\gamma/(1-\gamma)^2,\qquad\epsilon=\max\,|A|"
    )
    held = sum(gap >= -1e-9 * np.abs(old.q).max() for gap in slack)
    page.text(
        f"On {old.mdp.name}, with no horizon, the bound lies at or below the return at {held} of "
        f"{len(slack)} points along an update. With C = "
        f"{number(trust_region.penalty_coefficient(old))}, it peaks at {peak:.2g} of the step that "
        f"a trust region of KL {RADIUS} takes. That whole step gains {number(gains(1)[0])}; the "
        f"surrogate predicts {number(gains(1)[1])}, and the bound is {number(gains(1)[2])}."
    )
    page.figure(figure, "lower-bound", "Along the trust-region update; on the right, enlarged.")


def add_improvement(page: Page, start: InfiniteHorizon) -> None:
    updates: dict[str, trust_region.Update] = {
        "penalty": trust_region.penalty_update,
        "trust region": partial(trust_region.trust_region_update, radius=RADIUS),
    }
    figure, (returns, steps) = panels(2)
    findings = []
    for (label, update), colour in zip(updates.items(), (VERMILION, BLUE), strict=True):
        policies = trust_region.improve(start, update, ITERATIONS)
        objectives = np.array([policy.objective for policy in policies])
        gains = np.diff(objectives)
        rounding = 1e-12 * np.abs(start.q).max()
        returns.plot(objectives, color=colour, label=label)
        steps.plot(
            np.arange(ITERATIONS) + 1, np.where(gains > rounding, gains, np.nan), color=colour
        )
        findings.append(
            f"In {ITERATIONS} updates the {label} gains {number(gains.sum())}, and "
            f"{(gains < -rounding).sum()} of them lower the return."
        )
    returns.set(xlabel="Update", ylabel="Return J")
    steps.set(xlabel="Update", ylabel="Gain of each update", yscale="log")
    returns.legend()

    page.heading("Monotonic improvement", 3)
    page.equation(
        r"\max_{\pi'}\ L_\pi(\pi')-C\,\max_s\,\mathrm{KL}\qquad\mathrm{against}\qquad "
        rf"\max_{{\pi'}}\ L_\pi(\pi')\quad\mathrm{{with}}\ \max_s\,\mathrm{{KL}}\leq{RADIUS}"
    )
    page.text(" ".join(findings))
    page.figure(
        figure,
        "improvement",
        "Both problems are solved over all policies, with exact advantages; a step with a KL "
        "below 1e-13 is not taken. TRPO itself limits the mean KL, and works from samples.",
    )


def add_clipping(page: Page) -> None:
    ratios, clip = np.linspace(0.501, 1.499, 500), ppo.Config.clip
    figure, (objectives, slopes) = panels(2)
    findings, agreeing = [], 0
    for advantage, colour in ((1.0, BLUE), (-1.0, VERMILION)):
        objective, slope = clipped_objective(ratios, advantage)
        label = f"A = {number(advantage)}"
        objectives.plot(ratios, objective, color=colour, label=label)
        slopes.plot(ratios, slope, color=colour)
        agreeing += ((slope == 0) == (objective < ratios * advantage)).sum()
        flat = ratios[slope == 0]
        where = f"from {flat.min():.2f} to {flat.max():.2f}" if len(flat) else "nowhere"
        findings.append(f"For {label} the gradient is zero {where}.")
    for axes, label in ((objectives, "Objective"), (slopes, "Derivative by the ratio")):
        axes.axvspan(1 - clip, 1 + clip, color=GREY, alpha=0.4, linewidth=0)
        axes.set(xlabel="Ratio r", ylabel=label)
    objectives.legend()

    page.heading("PPO's clip")
    page.equation(r"L=\min\left(rA,\ \mathrm{clip}(r,1-\epsilon,1+\epsilon)\,A\right)")
    page.text(
        f"{' '.join(findings)} It is zero just where the clipped term is the smaller one, at "
        f"{agreeing} of {2 * len(ratios)} points."
    )
    page.figure(figure, "clip", f"The shipped objective. The clip range, ε = {clip}, is shaded.")


def add_entropy(page: Page) -> None:
    mdp, temperatures = fork(), np.geomspace(0.01, 1, 200)
    figure, (choices, returns) = panels(2)
    findings = []
    for label, counted, colour in (("as a bonus", False, BLUE), ("in the return", True, GREEN)):
        logits = [resting_logits(mdp, temperature, counted) for temperature in temperatures]
        wide = np.array([softmax(table[0]) @ mdp.transitions[0, :, 1] for table in logits])
        earned = [InfiniteHorizon(mdp, table).objective for table in logits]
        choices.plot(temperatures, wide, color=colour, label=f"entropy {label}")
        returns.plot(temperatures, earned, color=colour)
        preferring = temperatures[wide > 0.5]
        verdict = f"from α = {preferring[0]:.2f}" if len(preferring) else "at no temperature shown"
        findings.append(
            f"With entropy {label}, the policy prefers the wide path {verdict}; at α = 1 it takes "
            f"it with probability {wide[-1]:.2f}."
        )
    choices.set(xscale="log", xlabel="Temperature α", ylabel="Probability of the wide path")
    returns.set(xscale="log", xlabel="Temperature α", ylabel="Return J, without entropy")
    choices.legend()

    page.heading("Entropy as a bonus (PPO) or in the return (SAC)")
    page.equation(
        r"\pi\propto e^{Q/\alpha}\quad\mathrm{with}\quad Q=r+\gamma\,\mathbb{E}\,Q'"
        r"\qquad\mathrm{against}\qquad "
        r"Q=r+\gamma\,\mathbb{E}\left[Q'+\alpha H(\pi(\cdot|s'))\right]"
    )
    page.text(
        "A bonus spreads the choice in the state at hand. Entropy in the return also draws the "
        f"policy to states where it can stay random. {' '.join(findings)}"
    )
    page.figure(
        figure,
        "entropy",
        "Where learning comes to rest on the fork. On its narrow path one action pays 1 and three "
        "pay −10; on its wide path all four pay 0.8.",
    )
