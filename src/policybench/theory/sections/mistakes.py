"""The section that lists false claims, each with its counter-example."""

import pandas as pd

from policybench.reporting.page import Page
from policybench.theory.checks.mistakes import MISTAKES
from policybench.theory.sections.formatting import number


def add_mistakes(page: Page) -> None:
    examples = [counter_example() for counter_example in MISTAKES]
    rows = [
        {
            "False claim": example.claim,
            "Counter-example": example.quantity,
            "With the mistake": number(example.wrong),
            "Without it": number(example.right),
        }
        for example in examples
    ]
    page.heading("Tempting mistakes")
    page.text(
        "Each of these claims looks right but is false. Its counter-example is a quantity that is "
        "computed twice, once as the claim says and once without the mistake."
    )
    page.table(pd.DataFrame(rows))
