"""The section that compares the critics of DDPG and TD3 with the returns that they predict."""

import math
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

from policybench.reporting.escaping import for_figure
from policybench.reporting.page import Page
from policybench.reporting.style import BLACK, in_order, short_numbers, styles
from policybench.theory.overestimation import REFERENCE, OverestimationStudy
from policybench.theory.sections.drawing import panels
from policybench.theory.sections.formatting import number, with_minus_sign

FIGURE_COLUMNS = 3
LINEAR_RANGE = 30  # the figure's scale is linear within ± this value, and logarithmic beyond it


class SeedInterval(NamedTuple):
    """A mean over seeds, with its 95% t interval."""

    mean: float
    low: float
    high: float

    @classmethod
    def of(cls, per_seed: "pd.Series[float]") -> "SeedInterval":
        mean = per_seed.mean()
        margin = stats.t.ppf(0.975, len(per_seed) - 1) * stats.sem(per_seed)
        return cls(mean, low=mean - margin, high=mean + margin)

    def describe(self, *, above_zero: str, below_zero: str, includes_zero: str) -> str:
        """Returns whichever of the three phrases fits this interval."""
        if self.low > 0:
            return above_zero
        if self.high < 0:
            return below_zero
        return includes_zero

    def __str__(self) -> str:
        return with_minus_sign(f"{self.mean:+.1f} [{self.low:+.1f}, {self.high:+.1f}]")


def add_overestimation(page: Page, study: OverestimationStudy | None) -> None:
    page.heading("Overestimation in DDPG and TD3")
    page.equation(
        r"\mathrm{bias}=\mathbb{E}_s\left[\,Q_\theta(s,\mu(s))-\sum_t\gamma^t r_t\,\right]"
    )
    if study is None:
        page.text("This section needs training runs, and none were given. To make them:")
        page.code(
            "policybench bench overestimation\n"
            "policybench theory --study results/runs/overestimation"
        )
        return
    values = study.values.assign(bias=study.values.value_estimate - study.values.value_monte_carlo)
    names = in_order(values["algorithm"])
    steps = sorted(set(values["step"]))
    third = len(steps) // 3
    first_third, last_third, last_step = steps[:third], steps[-third:], steps[-1]
    early_bias = _means_by_seed(values, "bias", first_third)
    late_bias = _means_by_seed(values, "bias", last_third)
    final_bias = _means_by_seed(values, "bias", [last_step])

    page.text(
        "Fujimoto et al. (2018) find that DDPG's critic overestimates the return, and that TD3's "
        "changes reduce this. In this section, bias is the critic's estimate minus the true "
        f"return. The biases below are from {values['task'].iloc[0]}, averaged over the last third "
        f"of {last_step:,} steps, with 95% t intervals over {len(late_bias)} seeds."
    )
    page.bullets(_finding(name, late_bias) for name in names)
    page.text(_caveat_on_the_start(values, early_bias))
    page.text(
        "A single evaluation at which a policy fails can outweigh the rest of the last third, so "
        "the last evaluation is also shown alone. This view was added after the first results were "
        "seen, so it is a hint and not a test."
    )
    page.bullets(_final_finding(name, final_bias) for name in names)
    page.figure(
        _curves(values, names),
        "overestimation",
        "Each value is a mean over the states of fresh episodes of the deterministic policy. The "
        "Monte Carlo return serves as the true value. It includes the rewards after the time "
        "limit, as the critic's estimate does. TD3's estimate is that of its first critic. Thick "
        "lines are means over seeds, and thin lines are single seeds. The scale is logarithmic "
        f"beyond ±{LINEAR_RANGE}.",
    )
    columns = {
        "Bias, first third": early_bias,
        "Bias, last third": late_bias,
        "Bias, last evaluation": final_bias,
        "Episode return, last third": _means_by_seed(values, "return", last_third),
    }
    table = {"Algorithm": names}
    for title, by_seed in columns.items():
        table[title] = [str(SeedInterval.of(by_seed[name])) for name in names]
    page.table(pd.DataFrame(table), _table_caption(study))
    if study.results.notes:
        page.text(" ".join(study.results.notes))


def _means_by_seed(values: pd.DataFrame, column: str, steps: list[int]) -> pd.DataFrame:
    """Returns a column's mean over these steps, with seeds as rows and algorithms as columns."""
    chosen = values[values["step"].isin(steps)]
    return chosen.pivot_table(column, index="seed", columns="algorithm")


def _finding(name: str, late_bias: pd.DataFrame) -> str:
    bias = SeedInterval.of(late_bias[name])
    verdict = bias.describe(
        above_zero="overestimates",
        below_zero="underestimates",
        includes_zero="has no bias that these seeds can show",
    )
    finding = f"{name} {verdict}: {bias}."
    if name == REFERENCE:
        return finding
    difference = SeedInterval.of(late_bias[name] - late_bias[REFERENCE])
    comparison = difference.describe(
        above_zero=f"is above {REFERENCE}'s, as expected",
        below_zero=f"is below {REFERENCE}'s, which is the opposite of what is expected",
        includes_zero=f"cannot be told apart from {REFERENCE}'s",
    )
    return f"{finding} Its bias {comparison}; paired by seed, the difference is {difference}."


def _final_finding(name: str, final_bias: pd.DataFrame) -> str:
    per_seed = final_bias[name]
    verdict = SeedInterval.of(per_seed).describe(
        above_zero="overestimates", below_zero="underestimates", includes_zero="has no clear bias"
    )
    too_high = per_seed[per_seed > 0]
    return (
        f"At the last evaluation, {name} {verdict}. Its critic is too high in {len(too_high)} of "
        f"{len(per_seed)} seeds."
    )


def _caveat_on_the_start(values: pd.DataFrame, early_bias: pd.DataFrame) -> str:
    first = values[values["step"] == values["step"].min()]
    estimate = with_minus_sign(f"{first['value_estimate'].mean():z.0f}")
    true_value = with_minus_sign(f"{first['value_monte_carlo'].mean():.0f}")
    names = early_bias.columns
    overestimating = [name for name in names if SeedInterval.of(early_bias[name]).low > 0]
    return (
        f"At the first evaluation the critics estimate {estimate} on average, and the true value "
        f"is {true_value}. In the first third, {len(overestimating)} of {len(names)} algorithms "
        "overestimate. A new critic starts near 0 and approaches the true value only as fast as "
        "its target network moves, and TD3's delay slows that network further. A bias measured "
        "here therefore mixes two causes. One is this lag. The other, which Fujimoto et al. "
        "describe, is that the policy seeks out the actions that the critic happens to overrate."
    )


def _curves(values: pd.DataFrame, names: list[str]) -> Figure:
    """Returns a figure with a panel for each algorithm, and a last one with all their biases."""
    used = len(names) + 1
    figure, all_axes = panels(FIGURE_COLUMNS, rows=math.ceil(used / FIGURE_COLUMNS))
    *algorithm_axes, bias_axes = all_axes[:used]
    style_of = styles(names)
    for axes, name in zip(algorithm_axes, names, strict=True):
        own, colour = values[values["algorithm"] == name], style_of[name]["color"]
        for column, label, shade, line in (
            ("value_estimate", "critic", colour, "-"),
            ("value_monte_carlo", "Monte Carlo", BLACK, ":"),
        ):
            seeds = own.pivot_table(column, index="step", columns="seed")
            axes.plot(seeds, color=shade, linewidth=0.4, alpha=0.35)
            axes.plot(seeds.mean(axis=1), color=shade, linestyle=line, linewidth=1.6, label=label)
        axes.set(title=for_figure(name), ylabel="Value")
        axes.sharey(all_axes[0])
        bias_axes.plot(own.groupby("step")["bias"].mean(), color=colour)
    bias_axes.axhline(0, color=BLACK, linewidth=0.6)
    bias_axes.set(title="critic − Monte Carlo", ylabel="Bias")
    all_axes[0].legend()
    for axes in all_axes:
        axes.set_xlabel("Step")
        axes.xaxis.set_major_formatter(short_numbers())
        axes.set_yscale("symlog", linthresh=LINEAR_RANGE, linscale=2)
        axes.set_yticks([-1000, -100, -LINEAR_RANGE, -10, 0, 10, LINEAR_RANGE, 100, 1000])
        axes.yaxis.set_major_formatter(lambda value, _: number(value))
        axes.autoscale(axis="y")
    for axes in all_axes[used:]:
        axes.remove()
    return figure


def _table_caption(study: OverestimationStudy) -> str:
    runs = study.results.runs
    record = runs.loc[runs["algorithm"] == REFERENCE, "provenance"].iloc[0]
    keys = ("hidden_sizes", "learning_rate", "batch_size", "tau", "gamma")
    settings = ", ".join(f"{key} = {record.config[key]}" for key in keys)
    return (
        f"Each cell is a mean over seeds, with its 95% t interval. {REFERENCE} ran with "
        f"{settings}. The fingerprint of its code is {record.code}."
    )
