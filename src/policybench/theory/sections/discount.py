"""The section on the bias that comes from leaving the weight γ^t out of the gradient."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from policybench.reporting.page import Page
from policybench.reporting.style import BLUE, VERMILION
from policybench.theory.estimation.measurement import GradientMeasurement, angle
from policybench.theory.estimation.setting import EstimationSetting
from policybench.theory.moments import exact_moments
from policybench.theory.sections.drawing import panels, plot_biases, plot_non_negative
from policybench.theory.solver import FiniteHorizon

SAMPLED_GAMMAS = (0.7, 0.8, 0.9, 0.95, 1.0)


class _UpdateError(NamedTuple):
    """How far an expected update is from the gradient."""

    bias: float  # the distance between them, divided by the gradient's length
    degrees: float  # the angle between them


def add_discount(page: Page, main: EstimationSetting) -> None:
    error = _error_without_discount(main.policy)
    page.heading("Dropping γᵗ")
    page.equation(
        r"\sum_t\mathbb{E}\left[A_t\,\nabla\ln\pi(a_t|s_t)\right]\ \neq\ "
        r"\sum_t\gamma^t\,\mathbb{E}\left[A_t\,\nabla\ln\pi(a_t|s_t)\right]=\nabla J"
    )
    page.text(
        "The gradient of the discounted return weights step t by γᵗ. The algorithms leave that "
        f"weight out by default, as is usual. On {main.mdp.name}, at its own "
        f"γ = {main.mdp.gamma:g}, the expected update is then off by {error.bias:.0%} of the "
        "gradient's length. The learning rate can make up for a wrong length, but not for a wrong "
        f"direction, and the angle between the update and the gradient is {error.degrees:.1f}°."
    )
    page.figure(
        _figure(main),
        "discount-weight",
        "The error of the update at each discount, for the estimator that weights steps by G − V.",
    )


def _error_without_discount(policy: FiniteHorizon) -> _UpdateError:
    update = exact_moments(policy, policy.values, discounted=False).mean
    bias = np.linalg.norm(update - policy.gradient) / np.linalg.norm(policy.gradient)
    return _UpdateError(float(bias), angle(update, policy.gradient))


def _figure(main: EstimationSetting) -> Figure:
    def with_gamma(gamma: float) -> EstimationSetting:
        return main.with_mdp(replace(main.mdp, gamma=gamma))

    figure, (bias_axes, angle_axes) = panels(2)
    gammas = np.linspace(min(SAMPLED_GAMMAS), max(SAMPLED_GAMMAS), 31).tolist()
    exact = [_error_without_discount(with_gamma(gamma).policy) for gamma in gammas]
    bias_axes.plot(gammas, [error.bias for error in exact], color=VERMILION)
    angle_axes.plot(gammas, [error.degrees for error in exact], color=VERMILION)

    settings = [with_gamma(gamma) for gamma in SAMPLED_GAMMAS]
    for label, discounted, colour in (("without γᵗ", False, VERMILION), ("with γᵗ", True, BLUE)):
        sampled, angles = [], []
        for setting in settings:
            estimates = setting.estimators.with_baseline(setting.policy.values, discounted)
            found = setting.measure(estimates)
            sampled.append(found)
            angles.append(angle(found.mean, setting.policy.gradient))
        plot_biases(bias_axes, SAMPLED_GAMMAS, sampled, color=colour, label=label)
        margins = [_angle_margin(found) for found in sampled]
        plot_non_negative(angle_axes, SAMPLED_GAMMAS, angles, margins, color=colour)
    bias_axes.set(xlabel="Discount γ", ylabel="Bias")
    angle_axes.set(xlabel="Discount γ", ylabel="Angle to the gradient, in degrees")
    bias_axes.legend()
    return figure


def _angle_margin(found: GradientMeasurement) -> float:
    """Returns the largest angle by which sampling error can turn the mean, up to 90 degrees."""
    sine = found.sampling_error / float(np.linalg.norm(found.mean))
    return float(np.degrees(np.arcsin(min(sine, 1))))
