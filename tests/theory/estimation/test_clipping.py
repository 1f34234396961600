"""PPO's objective for a single step, against values worked out by hand."""

import numpy as np

from policybench.theory.estimation.clipping import clip_curve


def test_the_clip_takes_the_gradient_only_on_the_side_that_gains():
    ratios = np.array([0.5, 1.1, 1.5])
    good_action, bad_action = clip_curve(ratios, 2.0), clip_curve(ratios, -2.0)
    np.testing.assert_allclose(good_action.objectives, [1, 2.2, 2.4])
    np.testing.assert_allclose(good_action.slopes, [2, 2, 0])
    np.testing.assert_allclose(bad_action.objectives, [-1.6, -2.2, -3])
    np.testing.assert_allclose(bad_action.slopes, [0, -2, -2])
