"""The opening of the report, which says what was measured and in which units."""

from policybench.reporting.page import Page
from policybench.theory.estimation.measurement import CONFIDENCE
from policybench.theory.estimation.setting import VARIANCE_FACTOR, EstimationSetting


def add_introduction(page: Page, setting: EstimationSetting) -> None:
    mdp = setting.mdp
    states, actions = mdp.rewards.shape
    page.text(
        "On a small finite MDP the true policy gradient can be computed exactly, so the estimators "
        f"in algorithms/ can be compared with it. The main MDP here is {mdp.name}: {states} "
        f"states, {actions} actions, γ = {mdp.gamma:g}, at most {mdp.horizon} steps. The policy is "
        "a softmax with one logit per state and action, each drawn from a standard normal "
        f"distribution. Each sampled value uses {setting.episodes:,} episodes, from seed "
        f"{setting.seed}."
    )
    if not setting.representative:
        page.text(
            f"Do not trust the sampled values for {mdp.name}, or their error bars. The sampled "
            "variance of the reward-to-go estimator differs from the exact one by more than a "
            f"factor of {VARIANCE_FACTOR}. Most of the variance comes from rare events, so this "
            "MDP needs more episodes. The exact values are not affected."
        )
    page.bullets(
        [
            "Bias is the distance from the mean estimate to the true gradient, divided by the "
            "gradient's length. A sampled mean is also off by chance. Its sampling error is the "
            f"distance that chance stays within, with a probability of {CONFIDENCE:.2%}.",
            "Variance is the variance of the estimate from one episode, summed over the logits and "
            "divided by the gradient's squared length. It can be read as the number of episodes to "
            "average before the noise is only as large as the gradient. A sampled variance comes "
            "with its 95% interval.",
            "In the figures of finite MDPs, lines are exact and points are sampled.",
        ]
    )
