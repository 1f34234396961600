"""The section on where PPO's clipped objective has no gradient."""

import numpy as np

from policybench.reporting.page import Page
from policybench.reporting.style import BLUE, GREY, VERMILION
from policybench.theory.estimation.clipping import CLIP, clip_curve
from policybench.theory.sections.drawing import panels
from policybench.theory.sections.formatting import number

RATIOS = np.linspace(0.501, 1.499, 500)  # none lies on an edge of the clip range, which is a kink


def add_clipping(page: Page) -> None:
    figure, (objective_axes, slope_axes) = panels(2)
    findings = []
    rule_holds: list[bool] = []  # at each point: is the slope zero exactly if the clip is active?
    for advantage, colour in ((1.0, BLUE), (-1.0, VERMILION)):
        curve, label = clip_curve(RATIOS, advantage), f"A = {number(advantage)}"
        objective_axes.plot(RATIOS, curve.objectives, color=colour, label=label)
        slope_axes.plot(RATIOS, curve.slopes, color=colour)
        is_flat, is_clipped = curve.slopes == 0, curve.objectives < RATIOS * advantage
        rule_holds.extend(is_flat == is_clipped)
        flat = RATIOS[is_flat]
        where = f"at ratios from {flat.min():.2f} to {flat.max():.2f}" if len(flat) else "nowhere"
        findings.append(f"For {label} the gradient is zero {where}.")
    for axes, label in ((objective_axes, "Objective"), (slope_axes, "Derivative by the ratio")):
        axes.axvspan(1 - CLIP, 1 + CLIP, color=GREY, alpha=0.4, linewidth=0)
        axes.set(xlabel="Ratio r", ylabel=label)
    objective_axes.legend()

    page.heading("PPO's clip")
    page.equation(r"L=\min\left(rA,\ \mathrm{clip}(r,1-\epsilon,1+\epsilon)\,A\right)")
    page.text(
        "Here r is the ratio of an action's new probability to its old one, and A is its "
        f"advantage. {' '.join(findings)} The gradient should be zero where the clipped term is "
        "the smaller of the two, and nowhere else. That holds at "
        f"{np.count_nonzero(rule_holds)} of {len(rule_holds)} points."
    )
    page.figure(
        figure,
        "clip",
        f"The objective of algorithms/ppo.py for one step. The clip range, ε = {CLIP}, is shaded.",
    )
