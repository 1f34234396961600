"""The sections that pass or fail: identities and unbiased estimators. And the counter-examples."""

import pandas as pd

from policybench.reporting.page import Page
from policybench.theory.checks.identities import TOLERANCE, estimator_errors, identity_errors
from policybench.theory.checks.mistakes import MISTAKES
from policybench.theory.checks.unbiased import PIECE, unbiased_estimates
from policybench.theory.estimation.setting import EstimationSetting
from policybench.theory.sections.drawing import number

RANDOM_MDPS = 12
TINY_MDPS = 3


def add_identities(page: Page) -> list[str]:
    """Returns the identities that do not hold."""
    errors = identity_errors(range(RANDOM_MDPS))
    failed = [statement for statement, error in errors.items() if not error < TOLERANCE]
    page.heading("Identities")
    page.equation(
        r"\nabla J=\sum_t\gamma^t\,\mathbb{E}_{s\sim b_t}\left[Q_t(s,a)\,\nabla\ln\pi(a|s)\right]"
        r"\ \longrightarrow\ \frac{1}{1-\gamma}\,\mathbb{E}_{s\sim\nu}"
        r"\left[Q(s,a)\,\nabla\ln\pi(a|s)\right]"
    )
    page.text(
        f"{len(errors) - len(failed)} of {len(errors)} identities hold to {TOLERANCE:g} on "
        f"{RANDOM_MDPS} random MDPs. Objectives and gradients are checked against automatic "
        "differentiation of the objective's definition. Here bₜ is the distribution of the state "
        "at step t, and P the policy's transition matrix."
    )
    rows = [(statement, _error(error)) for statement, error in errors.items()]
    page.table(pd.DataFrame(rows, columns=["Identity", "Largest difference"]))
    return failed


def add_estimators(page: Page, setting: EstimationSetting) -> tuple[list[str], list[str]]:
    """Returns the estimators that are biased, and those whose sampled mean misses the gradient."""
    errors = estimator_errors(range(TINY_MDPS))
    estimates = unbiased_estimates(setting.policy, setting.shipped.episodes, setting.seed)
    sampled = {name: setting.measure(values) for name, values in estimates}
    biased = [name for name, error in errors.items() if not error < TOLERANCE]
    missed = [name for name, found in sampled.items() if not found.unbiased]

    page.heading("The shipped estimators")
    page.equation(
        r"\hat g=\sum_t\gamma^t\,\Psi_t\,\nabla\ln\pi(a_t|s_t),\qquad\mathbb{E}\,\hat g=\nabla J"
        r"\quad\mathrm{for}\ \Psi\in\{G,\ Q,\ \delta,\ A^{(k)},\ A^{\mathrm{GAE}}\}"
    )
    page.text(
        f"Over every possible episode of {TINY_MDPS} tiny random MDPs, "
        f"{len(errors) - len(biased)} of {len(errors)} estimators have the exact gradient as their "
        f"expectation, to {TOLERANCE:g}. On {setting.mdp.name}, {len(sampled) - len(missed)} of "
        f"{len(sampled)} sampled means lie within sampling error of it."
    )
    rows = [
        {
            "Estimator": name,
            "Bias, all episodes": _error(errors[name]),
            "Error of the mean": f"{found.error:.3f}" + ("" if found.unbiased else " MISSES"),
            "Sampling error": f"{found.noise:.3f}",
            "Variance": f"{number(found.variance)} ± {found.variance_margin:.2g}",
        }
        for name, found in sampled.items()
    ]
    page.table(
        pd.DataFrame(rows),
        f"The critic is exact unless stated. “In pieces” cuts episodes every {PIECE} steps and "
        "bootstraps there, as short rollouts do. All rows use the same episodes, so copies of one "
        "formula agree.",
    )
    return biased, missed


def add_mistakes(page: Page) -> None:
    page.heading("Tempting mistakes")
    mistakes = [mistake() for mistake in MISTAKES]
    rows = [(m.claim, m.quantity, number(m.wrong), number(m.right)) for m in mistakes]
    columns = ["False claim", "Counter-example", "With the mistake", "Without it"]
    page.table(pd.DataFrame(rows, columns=columns))


def _error(error: float) -> str:
    # Rounding error differs between machines, and would make equal reports differ.
    if error < TOLERANCE:
        return f"< {TOLERANCE:g}"
    return f"{error:.1e} FAILS"
