"""What baselines do to the variance."""

import numpy as np
import pandas as pd

from policybench.reporting.escaping import for_figure
from policybench.reporting.page import Page
from policybench.reporting.style import BLACK, BLUE, GREEN, SKY, VERMILION
from policybench.theory.estimation.estimators import learned_optimal_baseline
from policybench.theory.estimation.setting import EstimationSetting
from policybench.theory.examples import bandit, chain, gridworld, random_mdp
from policybench.theory.sections.drawing import number, panels, plot_variances

RUNGS = ("whole trajectory", "reward-to-go", "baseline V", "baseline b*")
SHIFTS = (0, 1, 3, 10, 30, 100)  # times the largest reward in size


def add_ladder(page: Page, main: EstimationSetting) -> None:
    others = bandit(), chain(), gridworld(), random_mdp()
    settings = [main, *(main.on(mdp) for mdp in others if mdp.name != main.mdp.name)]
    figure, all_axes = panels(len(settings), sharey=True)
    rows, solved = [], []
    for axes, setting in zip(all_axes, settings, strict=True):
        policy, shipped = setting.policy, setting.shipped
        baselines = (0 * policy.values, policy.values, learned_optimal_baseline(policy))
        estimates = [shipped.whole_trajectory(), shipped.reward_to_go()]
        estimates += [shipped.with_baseline(baseline) for baseline in baselines[1:]]
        measured = [setting.measure(values) for values in estimates]
        exact = [setting.exact(baseline)[1] for baseline in baselines]
        solved.append(exact)

        variances, margins = np.array([(m.variance, m.variance_margin) for m in measured]).T
        axes.barh(RUNGS, variances, xerr=margins, color=SKY, error_kw={"elinewidth": 0.8})
        axes.plot(exact, RUNGS[1:], "|", color=VERMILION, markersize=22)
        axes.set(title=for_figure(setting.mdp.name), xlabel="Variance")
        cells = [f"{number(m.variance)} ± {m.variance_margin:.2g}" for m in measured]
        cells[1:] = [f"{cell} ({number(e)})" for cell, e in zip(cells[1:], exact, strict=True)]
        rows.append([setting.mdp.name, *cells])
        if setting is main:
            steps = ", ".join(
                f"{number(v)} ({rung})" for v, rung in zip(variances, RUNGS, strict=True)
            )
    all_axes[0].invert_yaxis()

    page.heading("Variance and baselines")
    page.equation(
        r"\Psi_t=\gamma^{-t}G_0\ \longrightarrow\ G_t\ \longrightarrow\ G_t-V(s_t)"
        r"\ \longrightarrow\ G_t-b^*(s_t)"
    )
    ratios = [with_v / with_best for _, with_v, with_best in solved if with_best > 1e-9]
    page.text(
        f"On {main.mdp.name} the variances are {steps}. The baseline b* minimises the variance of "
        "each step's term, which need not minimise that of their sum. On these MDPs, an "
        f"episode's variance with V is {min(ratios):.2f} to {max(ratios):.2f} times that with b*."
    )
    page.figure(figure, "variance", "Bars are sampled; the red marks are exact.")
    columns = ["MDP", *(rung[0].upper() + rung[1:] for rung in RUNGS)]
    page.table(pd.DataFrame(rows, columns=columns), "Sampled variance, with the exact in brackets.")


def add_parabola(page: Page, main: EstimationSetting) -> None:
    setting = main.on(bandit())
    policy = setting.policy
    value, best = policy.values[0, 0], policy.optimal_baseline(policy.q[0])[0]
    unit = np.array([[1.0, 0], [0, 0]])  # a baseline of 1 in the only state, at the only step

    def exact(baseline: float) -> float:
        return setting.exact(baseline * unit)[1]

    figure, (wide, near) = panels(2)
    for axes, reach in ((wide, best), (near, 2 * abs(value - best))):
        line, points = (np.linspace(best - reach, best + reach, count) for count in (61, 9))
        axes.plot(line, [exact(baseline) for baseline in line], color=BLUE)
        measured = [setting.measure(setting.shipped.with_baseline(b * unit)) for b in points]
        plot_variances(axes, points, measured, color=BLUE)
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
        f"On the bandit the variance is {number(exact(0))} with no baseline, "
        f"{number(exact(value))} at V = {number(value)} and {number(exact(best))} at "
        f"b* = {number(best)}. So V makes {share:.1%} of the reduction that is possible."
    )
    page.figure(figure, "baseline", "The variance against the baseline; on the right, enlarged.")


def add_shift(page: Page, main: EstimationSetting) -> None:
    constants = np.abs(main.mdp.rewards).max() * np.array(SHIFTS)
    settings = [main.on(main.mdp.shifted(constant)) for constant in constants]
    figure, (axes,) = panels(1)
    figure.set_figwidth(4.5)
    growth = []
    for label, share, colour in (("no baseline", 0, BLACK), ("baseline V", 1, BLUE)):
        baselines = [(setting, share * setting.policy.values) for setting in settings]
        exact = [setting.exact(baseline)[1] for setting, baseline in baselines]
        measured = [s.measure(s.shipped.with_baseline(baseline)) for s, baseline in baselines]
        axes.plot(SHIFTS, exact, color=colour, label=label)
        plot_variances(axes, SHIFTS, measured, color=colour)
        growth.append(number(exact[-1] / exact[0]))
    axes.set_xscale("symlog", linthresh=1, linscale=0.5)
    axes.set_xticks(SHIFTS, map(str, SHIFTS))
    axes.set(yscale="log", xlabel="Constant c, in units of the largest reward", ylabel="Variance")
    axes.legend()

    page.heading("A constant added to all rewards", 3)
    page.equation(r"r\to r+c:\qquad G_t\to G_t+c\sum_{l<T-t}\gamma^l,\qquad G_t-V_t\to G_t-V_t")
    page.text(
        f"Adding {number(constants[-1])} to every reward of {main.mdp.name} multiplies the "
        f"variance by {growth[0]} with no baseline, and by {growth[1]} with V."
    )
    page.figure(
        figure,
        "reward-shift",
        "Every episode runs to the horizon here, and terminal states pay c too. Otherwise c would "
        "reward long episodes and change the gradient.",
    )
