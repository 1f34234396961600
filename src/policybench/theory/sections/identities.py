"""The section that shows whether each identity holds."""

from collections.abc import Mapping

import pandas as pd

from policybench.reporting.page import Page
from policybench.theory.checks.equalities import TOLERANCE, failures
from policybench.theory.checks.identities import RANDOM_MDPS
from policybench.theory.sections.formatting import exact_error


def add_identities(page: Page, errors: Mapping[str, float]) -> None:
    holding = len(errors) - len(failures(errors))
    page.heading("Identities")
    page.equation(
        r"\nabla J=\sum_t\gamma^t\,\mathbb{E}_{s\sim b_t}\left[Q_t(s,a)\,\nabla\ln\pi(a|s)\right]"
        r"\ \longrightarrow\ \frac{1}{1-\gamma}\,\mathbb{E}_{s\sim\nu}"
        r"\left[Q(s,a)\,\nabla\ln\pi(a|s)\right]"
    )
    page.text(
        "This is the policy gradient theorem for a finite horizon, and its limit as the horizon "
        f"grows. {holding} of {len(errors)} identities hold to within {TOLERANCE:g} on "
        f"{RANDOM_MDPS} random MDPs. Each solved objective and gradient is compared with the "
        "objective's definition, which is differentiated automatically."
    )
    page.bullets(
        [
            "bₜ is the distribution of the state at step t, and P is the matrix of transition "
            "probabilities under the policy. An expectation “over ν” draws its states from ν.",
            "G is the discounted return from a step onwards, δ is the TD error, A = Q − V is the "
            "advantage, and GAE(λ) is generalised advantage estimation.",
            "The differential Q is the expected undiscounted sum of the rewards, each minus the "
            "average reward.",
            "A prime marks a second policy π′. The surrogate L is defined under “Trust regions”.",
        ]
    )
    rows = [(statement, exact_error(error)) for statement, error in errors.items()]
    page.table(pd.DataFrame(rows, columns=["Identity", "Largest difference"]))
