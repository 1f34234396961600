"""The two biases that practice accepts: no γ^t weight, and an inexact critic."""

from dataclasses import replace

import numpy as np
from matplotlib.ticker import NullFormatter

from policybench.reporting.page import Page
from policybench.reporting.style import BLUE, VERMILION
from policybench.theory.checks.unbiased import inexact_critic
from policybench.theory.estimation.measurement import angle
from policybench.theory.estimation.setting import EstimationSetting
from policybench.theory.moments import exact_moments
from policybench.theory.sections.drawing import number, panels, plot_biases, plot_variances

GAMMAS = (0.7, 0.8, 0.9, 0.95, 1.0)
LAMBDAS = (0, 0.2, 0.4, 0.6, 0.8, 0.9, 1)
BATCHES = (1, 10, 1000)  # episodes


def add_discount(page: Page, main: EstimationSetting) -> None:
    def dropped(setting: EstimationSetting) -> tuple[float, float]:
        """The exact bias and angle."""
        policy = setting.policy
        mean, gradient = (
            exact_moments(policy, policy.values, discounted=False).mean,
            policy.gradient,
        )
        bias = np.linalg.norm(mean - gradient) / np.linalg.norm(gradient)
        return float(bias), angle(mean, gradient)

    def with_discounts(gammas: list[float]) -> list[EstimationSetting]:
        return [main.on(replace(main.mdp, gamma=gamma)) for gamma in gammas]

    figure, (lengths, angles) = panels(2)
    line = np.linspace(GAMMAS[0], 1, 31).tolist()
    exact = np.array([dropped(setting) for setting in with_discounts(line)])
    lengths.plot(line, exact[:, 0], color=VERMILION)
    angles.plot(line, exact[:, 1], color=VERMILION)
    settings = with_discounts(list(GAMMAS))
    for label, discounted, colour in (("without γᵗ", False, VERMILION), ("with γᵗ", True, BLUE)):
        found = [s.measure(s.shipped.with_baseline(s.policy.values, discounted)) for s in settings]
        plot_biases(lengths, GAMMAS, found, color=colour, label=label)
        turns = [angle(m.mean, s.policy.gradient) for m, s in zip(found, settings, strict=True)]
        margins = np.degrees(np.arcsin([min(m.noise / np.linalg.norm(m.mean), 1) for m in found]))
        bars = [np.minimum(margins, turns), margins]
        angles.errorbar(GAMMAS, turns, bars, fmt="o", elinewidth=0.8, color=colour)
    lengths.set(xlabel="Discount γ", ylabel="Bias")
    angles.set(xlabel="Discount γ", ylabel="Angle to the gradient, in degrees")
    lengths.legend()

    page.heading("Dropping γᵗ")
    page.equation(
        r"\sum_t\mathbb{E}\left[A_t\,\nabla\ln\pi(a_t|s_t)\right]\ \neq\ "
        r"\sum_t\gamma^t\,\mathbb{E}\left[A_t\,\nabla\ln\pi(a_t|s_t)\right]=\nabla J"
    )
    bias, turn = dropped(main)
    page.text(
        f"The algorithms leave out γᵗ by default, as is usual. On {main.mdp.name}, at its own "
        f"γ = {main.mdp.gamma:g}, the expected update is then off by {bias:.0%} of the gradient's "
        f"length. A learning rate can make up for the length, but not for the angle: {turn:.1f}°."
    )
    page.figure(figure, "discount-weight", "The estimator is G − V.")


def add_critics(page: Page, setting: EstimationSetting) -> None:
    horizon, shipped = setting.mdp.horizon, setting.shipped
    steps = sorted({min(k, horizon) for k in (1, 2, 3, 5, 10, horizon)})
    line = np.linspace(0, 1, 51)
    critics = {
        "exact critic": setting.policy.values,
        "inexact critic": inexact_critic(setting.policy, setting.seed),
    }
    figure, (gae_bias, k_bias, gae_variance, k_variance) = panels(2, 2, sharex="col", sharey="row")
    findings = []
    for (label, critic), colour in zip(critics.items(), (BLUE, VERMILION), strict=True):
        biases, variances = np.array([setting.exact(critic, value) for value in line]).T
        gae_bias.plot(line, biases, color=colour, label=label)
        gae_variance.plot(line, variances, color=colour)
        by_lambda = [setting.measure(shipped.gae(critic, value)) for value in LAMBDAS]
        by_k = [setting.measure(shipped.k_step(critic, k)) for k in steps]
        plot_biases(gae_bias, LAMBDAS, by_lambda, color=colour)
        plot_variances(gae_variance, LAMBDAS, by_lambda, color=colour)
        plot_biases(k_bias, steps, by_k, color=colour)
        plot_variances(k_variance, steps, by_k, color=colour)
        best = [f"{line[np.argmin(biases**2 + variances / batch)]:g}" for batch in BATCHES]
        biased = [str(k) for k, found in zip(steps, by_k, strict=True) if not found.unbiased]
        findings.append(
            f"With the {label}, going from λ = 0 to 1 takes the bias from {biases[0]:.2f} to "
            f"{biases[-1]:.2f} and the variance from {number(variances[0])} to "
            f"{number(variances[-1])}; the variance is least at λ = {line[variances.argmin()]:g}. "
            f"For batches of {', '.join(map(str, BATCHES))} episodes, the mean squared error is "
            f"least at λ = {', '.join(best)}. Sampling finds a bias at "
            + (f"k = {', '.join(biased)}." if biased else "no k.")
        )
    gae_bias.set(title="GAE", ylabel="Bias")
    gae_bias.legend()
    k_bias.set(title="k-step")
    gae_variance.set(xlabel="λ", ylabel="Variance", ylim=(0, None))
    k_variance.set(xlabel="k", xscale="log", xticks=steps, xticklabels=steps)
    k_variance.xaxis.set_minor_formatter(NullFormatter())

    page.heading("Bias against variance: λ and k")
    page.equation(
        r"\delta_t=r_t+\gamma\hat V(s_{t+1})-\hat V(s_t),\qquad "
        r"A_t^{\mathrm{GAE}}=\sum_l(\gamma\lambda)^l\delta_{t+l},\qquad "
        r"A_t^{(k)}=\sum_{l<k}\gamma^l\delta_{t+l}"
    )
    page.bullets(findings)
    page.figure(
        figure,
        "lambda-and-k",
        f"On {setting.mdp.name}. The inexact critic adds a normal error to each state's value, "
        "with half the root mean square of V as its scale.",
    )
