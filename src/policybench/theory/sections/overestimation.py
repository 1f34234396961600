"""How far the critics of DDPG and TD3 are from the returns that their policies really get."""

import math
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

from policybench.reporting.escaping import for_figure
from policybench.reporting.page import Page
from policybench.reporting.style import BLACK, in_order, short_numbers, styles
from policybench.theory.overestimation import REFERENCE, OverestimationStudy
from policybench.theory.sections.drawing import number, panels

LINEAR_RANGE = 30


class SeedInterval(NamedTuple):
    """The mean over seeds with its 95% t interval."""

    mean: float
    low: float
    high: float

    @classmethod
    def of(cls, seeds: "pd.Series[float]") -> "SeedInterval":
        margin = stats.t.ppf(0.975, len(seeds) - 1) * stats.sem(seeds)
        return cls(seeds.mean(), seeds.mean() - margin, seeds.mean() + margin)

    def verdict(self, above: str, below: str, unclear: str) -> str:
        return above if self.low > 0 else below if self.high < 0 else unclear

    def __str__(self) -> str:
        return f"{self.mean:+.1f} [{self.low:+.1f}, {self.high:+.1f}]".replace("-", "−")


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
    names, budget = in_order(values["algorithm"]), values["step"].max()
    steps = sorted(set(values["step"]))
    third = len(steps) // 3

    def by_seed(column: str, window: list[int]) -> pd.DataFrame:
        return values[values["step"].isin(window)].pivot_table(column, "seed", "algorithm")

    early, late = by_seed("bias", steps[:third]), by_seed("bias", steps[-third:])
    page.text(
        "Fujimoto et al. (2018) find that DDPG overestimates, and that TD3's changes hold this "
        f"back. Here, on {values['task'].iloc[0]}, in the last third of {budget:,} steps, with "
        f"95% t intervals over {len(late)} seeds:"
    )
    page.bullets(_finding(name, late) for name in names)
    page.text(_start_caveat(values, early))
    final = by_seed("bias", steps[-1:])
    signs = [
        f"{name} {SeedInterval.of(final[name]).verdict('above', 'below', 'not clearly off')} "
        f"({(final[name] > 0).sum()} of {len(final)} seeds above)"
        for name in names
    ]
    page.text(
        "One evaluation at which a policy fails can outweigh the rest of the last third. At the "
        f"last evaluation alone, the critics against the true value are: {'; '.join(signs)}. This "
        "view was added after the first results were seen, so it is a hint and not a test."
    )
    page.figure(
        _curves(values, names),
        "overestimation",
        "Means over the states of fresh episodes of the deterministic policy, whose return is "
        "followed past the time limit. TD3's estimate is that of its first critic. Thick lines "
        "are means over seeds, and thin lines single seeds. The scale is logarithmic beyond "
        f"±{LINEAR_RANGE}.",
    )
    columns = {
        "Bias, first third": early,
        "Bias, last third": late,
        "Bias, last evaluation": final,
        "Episode return, last third": by_seed("return", steps[-third:]),
    }
    table = {
        title: [str(SeedInterval.of(seeds[name])) for name in names]
        for title, seeds in columns.items()
    }
    page.table(pd.DataFrame({"Algorithm": names, **table}), _provenance(study))
    if study.results.notes:
        page.text(" ".join(study.results.notes))


def _finding(name: str, late: pd.DataFrame) -> str:
    own = SeedInterval.of(late[name])
    sign = own.verdict("overestimates", "underestimates", "has no bias that these seeds can show")
    if name == REFERENCE:
        return f"{name} {sign}: {own}."
    gap = SeedInterval.of(late[name] - late[REFERENCE])
    relation = gap.verdict(
        f"above {REFERENCE}'s, as the textbook expects",
        f"below {REFERENCE}'s, against the textbook",
        f"not told apart from {REFERENCE}'s",
    )
    return f"{name} {sign}: {own}. Its bias is {relation}; paired by seed, the difference is {gap}."


def _start_caveat(values: pd.DataFrame, early: pd.DataFrame) -> str:
    first = values[values["step"] == values["step"].min()]
    high = sum(SeedInterval.of(early[name]).low > 0 for name in early)
    return (
        f"At the first evaluation the critics say {first['value_estimate'].mean():z.0f} on average "
        f"and the true value is {first['value_monte_carlo'].mean():.0f}; {high} of "
        f"{early.shape[1]} algorithms overestimate in the first third. A new critic starts near 0 "
        "and moves only as fast as its target network, which TD3's delay slows too. So a bias here "
        "mixes that lag with the bias from maximising over errors, which the textbook is about."
    ).replace(" -", " −")


def _curves(values: pd.DataFrame, names: list[str]) -> Figure:
    rows = math.ceil((len(names) + 1) / 3)
    figure, all_axes = panels(3, rows)
    together, chosen = all_axes[len(names)], styles(names)
    for axes, name in zip(all_axes, names, strict=False):
        own, colour = values[values["algorithm"] == name], chosen[name]["color"]
        for column, label, shade, line in (
            ("value_estimate", "critic", colour, "-"),
            ("value_monte_carlo", "Monte Carlo", BLACK, ":"),
        ):
            seeds = own.pivot_table(column, "step", "seed")
            axes.plot(seeds, color=shade, linewidth=0.4, alpha=0.35)
            axes.plot(seeds.mean(axis=1), color=shade, linestyle=line, linewidth=1.6, label=label)
        axes.set(title=for_figure(name), ylabel="Value")
        axes.sharey(all_axes[0])
        together.plot(own.groupby("step")["bias"].mean(), color=colour)
    together.axhline(0, color=BLACK, linewidth=0.6)
    together.set(title="critic − Monte Carlo", ylabel="Bias")
    all_axes[0].legend()
    for axes in all_axes:
        axes.set_xlabel("Step")
        axes.xaxis.set_major_formatter(short_numbers())
        axes.set_yscale("symlog", linthresh=LINEAR_RANGE, linscale=2)
        axes.set_yticks([-1000, -100, -LINEAR_RANGE, -10, 0, 10, LINEAR_RANGE, 100, 1000])
        axes.yaxis.set_major_formatter(lambda value, _: number(value))
        axes.autoscale(axis="y")
    for axes in all_axes[len(names) + 1 :]:
        axes.remove()
    return figure


def _provenance(study: OverestimationStudy) -> str:
    runs = study.results.runs
    record = runs.loc[runs["algorithm"] == REFERENCE, "provenance"].iloc[0]
    keys = ("hidden_sizes", "learning_rate", "batch_size", "tau", "gamma")
    settings = ", ".join(f"{key} = {record.config[key]}" for key in keys)
    return f"Means with 95% t intervals. {REFERENCE} ran with {settings}; code {record.code}."
