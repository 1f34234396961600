"""The identities of the theory, and the comparison of their two sides."""

import numpy as np
import pytest

from policybench.theory.checks.equalities import Equality, failures, largest_errors
from policybench.theory.checks.identities import identity_errors


@pytest.mark.parametrize("seed", range(15))
def test_every_identity_holds_on_a_random_mdp(seed):
    errors = identity_errors([seed])
    assert len(errors) == 23
    assert failures(errors) == []


def test_a_statement_fails_if_any_case_is_off_or_not_a_number():
    equalities = [
        Equality("rounding", [1, 2], [1, 2 + 0.9e-8]),
        Equality("off", [1, 2], [1, 2 + 1.1e-8]),
        Equality("off", 1, 1),
        Equality("not a number", 1, 1),
        Equality("not a number", 1, np.nan),
    ]
    assert failures(largest_errors(equalities)) == ["off", "not a number"]
