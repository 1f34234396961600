"""The section on how baselines change the variance of the gradient estimate."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from policybench.reporting.escaping import for_figure
from policybench.reporting.page import Page
from policybench.reporting.style import BLACK, BLUE, GREEN, SKY, VERMILION
from policybench.theory.estimation.critics import learned_optimal_baseline, no_baseline
from policybench.theory.estimation.measurement import ROUNDING, GradientMeasurement
from policybench.theory.estimation.setting import EstimationSetting
from policybench.theory.examples import bandit, chain, gridworld, random_mdp
from policybench.theory.mdp import Array
from policybench.theory.sections.drawing import ERROR_BAR_WIDTH, panels, plot_variances
from policybench.theory.sections.formatting import listed, number, sampled_variance

SHIFTS = (0, 1, 3, 10, 30, 100)  # constants added to the rewards, in units of the largest reward


@dataclass(frozen=True)
class _Variances:
    """The variances on one MDP, by the name of the estimator."""

    mdp_name: str
    sampled: dict[str, GradientMeasurement]
    exact: dict[str, float]  # the solver does not cover the whole-trajectory estimator


def add_baselines(page: Page, main: EstimationSetting) -> None:
    _add_four_estimators(page, main)
    _add_best_baseline(page, main.with_mdp(bandit()))
    _add_reward_shift(page, main)


def _add_four_estimators(page: Page, main: EstimationSetting) -> None:
    on_main = _variances(main)
    on_each_mdp = [on_main] + [
        _variances(main.with_mdp(mdp))
        for mdp in (bandit(), chain(), gridworld(), random_mdp())
        if mdp.name != main.mdp.name
    ]
    main_variances = [
        f"{number(found.variance)} ({name})" for name, found in on_main.sampled.items()
    ]
    ratios = [
        variances.exact["baseline V"] / variances.exact["baseline b*"]
        for variances in on_each_mdp
        if variances.exact["baseline b*"] > ROUNDING
    ]

    page.heading("Variance and baselines")
    page.equation(
        r"\Psi_t=\gamma^{-t}G_0\ \longrightarrow\ G_t\ \longrightarrow\ G_t-V(s_t)"
        r"\ \longrightarrow\ G_t-b^*(s_t)"
    )
    page.text(
        "These four weights all give an unbiased gradient, but with different variances. On "
        f"{main.mdp.name} the variances are {listed(main_variances)}. The baseline b* minimises "
        "the variance of each step's term, which need not minimise the variance of their sum over "
        f"an episode. On the MDPs below, the variance with V is {min(ratios):.2f} to "
        f"{max(ratios):.2f} times the variance with b*."
    )
    page.figure(
        _variance_bars(on_each_mdp), "variance", "The bars are sampled; the red marks are exact."
    )
    page.table(
        pd.DataFrame([_table_row(variances) for variances in on_each_mdp]),
        "Each cell gives the sampled variance, with the exact variance in brackets.",
    )


def _variances(setting: EstimationSetting) -> _Variances:
    policy, estimators = setting.policy, setting.estimators
    optimal = learned_optimal_baseline(policy)
    return _Variances(
        setting.mdp.name,
        sampled={
            "whole trajectory": setting.measure(estimators.whole_trajectory()),
            "reward-to-go": setting.measure(estimators.reward_to_go()),
            "baseline V": setting.measure(estimators.with_baseline(policy.values)),
            "baseline b*": setting.measure(estimators.with_baseline(optimal)),
        },
        exact={
            "reward-to-go": setting.solve(no_baseline(policy)).variance,
            "baseline V": setting.solve(policy.values).variance,
            "baseline b*": setting.solve(optimal).variance,
        },
    )


def _variance_bars(on_each_mdp: list[_Variances]) -> Figure:
    figure, all_axes = panels(len(on_each_mdp), sharey=True)
    for axes, variances in zip(all_axes, on_each_mdp, strict=True):
        sampled, exact = variances.sampled, variances.exact
        axes.barh(
            list(sampled),
            [found.variance for found in sampled.values()],
            xerr=[found.variance_margin for found in sampled.values()],
            color=SKY,
            error_kw={"elinewidth": ERROR_BAR_WIDTH},
        )
        axes.plot(list(exact.values()), list(exact), "|", color=VERMILION, markersize=22)
        axes.set(title=for_figure(variances.mdp_name), xlabel="Variance")
    all_axes[0].invert_yaxis()
    return figure


def _table_row(variances: _Variances) -> dict[str, str]:
    row = {"MDP": variances.mdp_name}
    for name, found in variances.sampled.items():
        column = name[0].upper() + name[1:]  # `capitalize` would turn V into v
        row[column] = sampled_variance(found)
        if name in variances.exact:
            row[column] += f" ({number(variances.exact[name])})"
    return row


def _add_best_baseline(page: Page, setting: EstimationSetting) -> None:
    """Plots the variance against the baseline, which on the bandit is a single number."""
    policy = setting.policy
    only_decision = (0, 0)  # the first step, in the first state
    value = policy.values[only_decision]
    best = policy.optimal_baseline(policy.q)[only_decision]

    def as_table(baseline: float) -> Array:
        table = no_baseline(policy)
        table[only_decision] = baseline
        return table

    def exact(baseline: float) -> float:
        return setting.solve(as_table(baseline)).variance

    def sampled(baseline: float) -> GradientMeasurement:
        return setting.measure(setting.estimators.with_baseline(as_table(baseline)))

    figure, (wide, enlarged) = panels(2)
    for axes, half_width in ((wide, best), (enlarged, 2 * abs(value - best))):
        line = np.linspace(best - half_width, best + half_width, 61)
        points = np.linspace(best - half_width, best + half_width, 9)
        axes.plot(line, [exact(baseline) for baseline in line], color=BLUE)
        plot_variances(axes, points, [sampled(baseline) for baseline in points], color=BLUE)
        axes.axvline(value, color=VERMILION, linestyle="--", label="V")
        axes.axvline(best, color=GREEN, label="b*")
        axes.set(xlabel="Baseline b", ylabel="Variance")
    wide.legend()

    page.heading("The best baseline", 3)
    page.equation(
        r"\mathrm{Var}(b)=\mathrm{Var}(b^*)+(b-b^*)^2\,\mathbb{E}\Vert\nabla\ln\pi\Vert^2,\qquad "
        r"b^*=\mathbb{E}\left[Q\,\Vert\nabla\ln\pi\Vert^2\right]/\ "
        r"\mathbb{E}\Vert\nabla\ln\pi\Vert^2"
    )
    share = (exact(0) - exact(value)) / (exact(0) - exact(best))
    page.text(
        "For a single step, the variance is a parabola in the baseline b, with its minimum at b*. "
        f"On the bandit the variance is {number(exact(0))} with no baseline, "
        f"{number(exact(value))} at V = {number(value)} and {number(exact(best))} at "
        f"b* = {number(best)}. So V achieves {share:.1%} of the largest possible reduction."
    )
    page.figure(
        figure,
        "baseline",
        "The variance on the bandit, against the baseline. The right panel enlarges the minimum.",
    )


def _add_reward_shift(page: Page, main: EstimationSetting) -> None:
    constants = np.abs(main.mdp.rewards).max() * np.array(SHIFTS)
    settings = [main.with_mdp(main.mdp.shifted(constant)) for constant in constants]
    figure, (axes,) = panels(1)
    figure.set_figwidth(4.5)

    def plot(baselines: list[Array], label: str, colour: str) -> float:
        """Plots the variance at each shift. Returns the factor by which the largest raises it."""
        exact, sampled = [], []
        for setting, baseline in zip(settings, baselines, strict=True):
            exact.append(setting.solve(baseline).variance)
            sampled.append(setting.measure(setting.estimators.with_baseline(baseline)))
        axes.plot(SHIFTS, exact, color=colour, label=label)
        plot_variances(axes, SHIFTS, sampled, color=colour)
        return exact[-1] / exact[0]

    policies = [setting.policy for setting in settings]
    growth_without = plot([no_baseline(policy) for policy in policies], "no baseline", BLACK)
    growth_with_v = plot([policy.values for policy in policies], "baseline V", BLUE)
    axes.set_xscale("symlog", linthresh=1, linscale=0.5)
    axes.set_xticks(SHIFTS, map(str, SHIFTS))
    axes.set(yscale="log", xlabel="Constant c, in units of the largest reward", ylabel="Variance")
    axes.legend()

    page.heading("A constant added to all rewards", 3)
    page.equation(r"r\to r+c:\qquad G_t\to G_t+c\sum_{l<T-t}\gamma^l,\qquad G_t-V_t\to G_t-V_t")
    page.text(
        "A constant c in the rewards leaves the gradient as it is, but it shifts every return. V "
        "shifts by the same amount, so subtracting V cancels the constant. Adding "
        f"{number(constants[-1])} to every reward of {main.mdp.name} multiplies the variance by "
        f"{number(growth_without)} with no baseline, and by {number(growth_with_v)} with V."
    )
    page.figure(
        figure,
        "reward-shift",
        "Every episode runs to the horizon here, and terminal states pay c too. Otherwise c would "
        "reward long episodes and change the gradient.",
    )
