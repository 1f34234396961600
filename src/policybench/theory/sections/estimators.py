"""The section that shows whether each shipped estimator is unbiased."""

import pandas as pd

from policybench.reporting.page import Page
from policybench.theory.checks.equalities import TOLERANCE
from policybench.theory.checks.unbiased import PIECE_STEPS, TINY_MDPS, EstimatorResults
from policybench.theory.estimation.measurement import GradientMeasurement
from policybench.theory.sections.formatting import exact_error, sampled_variance


def add_estimators(page: Page, results: EstimatorResults, mdp_name: str) -> None:
    cases = len(results.sampled)
    page.heading("The shipped estimators")
    page.equation(
        r"\hat g=\sum_t\gamma^t\,\Psi_t\,\nabla\ln\pi(a_t|s_t),\qquad\mathbb{E}\,\hat g=\nabla J"
        r"\quad\mathrm{for}\ \Psi\in\{G,\ Q,\ \delta,\ A^{(k)},\ A^{\mathrm{GAE}}\}"
    )
    page.text(
        "The estimators in algorithms/ differ in the weight Ψ that they give to each step. "
        f"Averaged over every possible episode of {TINY_MDPS} tiny random MDPs, "
        f"{cases - len(results.biased)} of {cases} estimators equal the exact gradient to within "
        f"{TOLERANCE:g}. On {mdp_name}, {cases - len(results.missed)} of {cases} sampled means lie "
        "within sampling error of the exact gradient."
    )
    rows = [
        {
            "Estimator": name,
            "Bias, all episodes": exact_error(results.exact_errors[name]),
            "Error of the mean": _error_of_the_mean(found),
            "Sampling error": f"{found.sampling_error:.3f}",
            "Variance": sampled_variance(found),
        }
        for name, found in results.sampled.items()
    ]
    page.table(
        pd.DataFrame(rows),
        f"The bias is from the tiny MDPs, and the other columns are sampled on {mdp_name}. The "
        "critic is the true V unless a row says otherwise. “In pieces” means that episodes are cut "
        f"every {PIECE_STEPS} steps, and the critic's value stands for the rest, as at the end of "
        "a short rollout. All rows use the same episodes, so algorithms that share a formula show "
        "the same numbers.",
    )


def _error_of_the_mean(found: GradientMeasurement) -> str:
    return f"{found.error:.3f}" if found.within_sampling_error else f"{found.error:.3f} MISSES"
