"""The part of a report that says what each idea, from REINFORCE onwards, bought in these runs."""

import math
from collections.abc import Sequence

import pandas as pd

from policybench.analysis.caveats import on_shortfalls
from policybench.analysis.ideas import IdeaEffect, idea_effects
from policybench.analysis.study import Study
from policybench.reporting.benchmark import tables
from policybench.reporting.formats import listed, listed_or_counted
from policybench.reporting.page import Page

MAX_NAMED = 5  # of the ideas without a verdict; the table has them all
CAPTION = (
    "The algorithm's normalised final IQM minus that of the one it builds on, on the anchored "
    "tasks that both ran for equally many steps, with a 95% interval where there are enough seeds. "
    "The two also differ in their settings, so a change need not come from the idea alone. The "
    "intervals are not adjusted for the number of comparisons."
)


def add_ideas(page: Page, study: Study) -> None:
    if not (effects := [*idea_effects(study)]):
        return
    page.heading("What each idea bought")
    page.text(_account(effects))
    rows = [
        [each.idea, each.algorithm, each.base, len(each.tasks), tables.with_interval(each.change)]
        for each in effects
    ]
    columns = ["Idea", "Algorithm", "Builds on", "Tasks", "Change"]
    names = dict.fromkeys(name for each in effects for name in (each.base, each.algorithm))
    remark = on_shortfalls(study, names, study.tasks)
    page.table(pd.DataFrame(rows, columns=columns), CAPTION + remark, "ideas")


def _account(effects: Sequence[IdeaEffect]) -> str:
    """It claims a gain or a loss only where the interval excludes 0."""
    changes = {f"{each.idea} ({each.algorithm})": each.change for each in effects}
    sentences = []
    if gains := [idea for idea, change in changes.items() if change.low > 0]:
        sentences.append(f"The final score rose with {listed(gains)}.")
    if losses := [idea for idea, change in changes.items() if change.high < 0]:
        sentences.append(f"The final score fell with {listed(losses)}.")
    if unclear := [idea for idea, change in changes.items() if change.low <= 0 <= change.high]:
        ideas = listed_or_counted(unclear, "of the ideas", MAX_NAMED)
        sentences.append(f"These runs show neither a gain nor a loss from {ideas}.")
    if untested := [idea for idea, change in changes.items() if math.isnan(change.low)]:
        ideas = listed_or_counted(untested, "of the ideas", MAX_NAMED)
        sentences.append(f"The seeds are too few to judge {ideas}.")
    return " ".join(sentences)
