"""Runs the checks, and puts the sections of the theory report in order."""

from dataclasses import dataclass
from pathlib import Path

from policybench.reporting.page import Page
from policybench.reporting.style import theme
from policybench.theory.checks.equalities import failures
from policybench.theory.checks.identities import identity_errors
from policybench.theory.checks.unbiased import check_estimators
from policybench.theory.estimation.setting import EstimationSetting
from policybench.theory.overestimation import OverestimationStudy
from policybench.theory.sections.baselines import add_baselines
from policybench.theory.sections.clipping import add_clipping
from policybench.theory.sections.discount import add_discount
from policybench.theory.sections.entropy import add_entropy
from policybench.theory.sections.estimators import add_estimators
from policybench.theory.sections.identities import add_identities
from policybench.theory.sections.introduction import add_introduction
from policybench.theory.sections.lambda_and_k import add_lambda_and_k
from policybench.theory.sections.mistakes import add_mistakes
from policybench.theory.sections.overestimation import add_overestimation
from policybench.theory.sections.trust_regions import add_trust_regions


@dataclass(frozen=True)
class TheoryFindings:
    """Where the report was written, and which of its checks did not pass."""

    index: Path
    failed: list[str]  # the identities and estimators that fail an exact check
    missed: list[str]  # the estimators whose sampled mean is further off than chance explains


def write_theory_report(
    setting: EstimationSetting, study: OverestimationStudy | None, out: Path
) -> TheoryFindings:
    identities = identity_errors()
    estimators = check_estimators(setting)

    page = Page("Policy-gradient theory against exact answers")
    with theme():
        add_introduction(page, setting)
        add_identities(page, identities)
        add_estimators(page, estimators, setting.mdp.name)
        add_baselines(page, setting)
        add_discount(page, setting)
        add_lambda_and_k(page, setting)
        add_trust_regions(page, setting)
        add_clipping(page)
        add_entropy(page)
        add_overestimation(page, study)
        add_mistakes(page)
    return TheoryFindings(
        index=page.write(out),
        failed=failures(identities) + estimators.biased,
        missed=estimators.missed,
    )
