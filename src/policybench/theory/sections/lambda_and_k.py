"""The section on how GAE's λ and the k of a k-step advantage trade bias for variance."""

from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from policybench.reporting.page import Page
from policybench.reporting.style import BLUE, VERMILION
from policybench.theory.estimation.critics import inexact_critic
from policybench.theory.estimation.measurement import GradientMeasurement
from policybench.theory.estimation.setting import EstimationSetting
from policybench.theory.mdp import Array
from policybench.theory.sections.drawing import panels, plot_biases, plot_variances
from policybench.theory.sections.formatting import listed, number

SOLVED_LAMBDAS = np.linspace(0, 1, 51)
SAMPLED_LAMBDAS = (0, 0.2, 0.4, 0.6, 0.8, 0.9, 1)
SAMPLED_KS = (1, 2, 3, 5, 10)  # the horizon is sampled too, and takes the place of any larger k
BATCH_SIZES = (1, 10, 1000)  # in episodes


@dataclass(frozen=True)
class _TradeOff:
    """The bias and variance with one critic."""

    critic_name: str
    biases: Array  # exact, at each of SOLVED_LAMBDAS
    variances: Array
    by_lambda: list[GradientMeasurement]  # at each of SAMPLED_LAMBDAS
    by_k: dict[int, GradientMeasurement]

    def best_lambda(self, batch_size: int) -> float:
        """Returns the λ at which the mean over a batch of episodes has the least squared error."""
        mean_squared_errors = self.biases**2 + self.variances / batch_size
        return float(SOLVED_LAMBDAS[mean_squared_errors.argmin()])


def add_lambda_and_k(page: Page, setting: EstimationSetting) -> None:
    trade_offs = [
        _trade_off(setting, "exact critic", setting.policy.values),
        _trade_off(setting, "inexact critic", inexact_critic(setting.policy, setting.seed)),
    ]
    page.heading("Bias against variance: λ and k")
    page.equation(
        r"\delta_t=r_t+\gamma\hat V(s_{t+1})-\hat V(s_t),\qquad "
        r"A_t^{\mathrm{GAE}}=\sum_l(\gamma\lambda)^l\delta_{t+l},\qquad "
        r"A_t^{(k)}=\sum_{l<k}\gamma^l\delta_{t+l}"
    )
    page.text(
        "A small λ or k relies on the critic, whose errors bias the gradient. A large one relies "
        "on the rewards that were sampled, whose noise adds to the variance."
    )
    page.bullets(_finding(trade_off) for trade_off in trade_offs)
    page.figure(
        _figure(trade_offs),
        "lambda-and-k",
        f"The bias and variance on {setting.mdp.name}. The inexact critic adds a normally "
        "distributed error to each state's value. The standard deviation of that error is half the "
        "root mean square of V.",
    )


def _trade_off(setting: EstimationSetting, critic_name: str, critic: Array) -> _TradeOff:
    horizon, estimators = setting.mdp.horizon, setting.estimators
    ks = [k for k in SAMPLED_KS if k < horizon] + [horizon]
    solved = [setting.solve(critic, gae_lambda) for gae_lambda in SOLVED_LAMBDAS]
    return _TradeOff(
        critic_name,
        biases=np.array([exact.bias for exact in solved]),
        variances=np.array([exact.variance for exact in solved]),
        by_lambda=[setting.measure(estimators.gae(critic, value)) for value in SAMPLED_LAMBDAS],
        by_k={k: setting.measure(estimators.k_step(critic, k)) for k in ks},
    )


def _finding(trade_off: _TradeOff) -> str:
    biases, variances = trade_off.biases, trade_off.variances
    best_lambdas = [f"{trade_off.best_lambda(size):g}" for size in BATCH_SIZES]
    biased_ks = [k for k, found in trade_off.by_k.items() if not found.within_sampling_error]
    if biased_ks:
        k_step = f"Sampling shows a bias in the k-step estimator at k = {listed(biased_ks)}."
    else:
        k_step = "Sampling shows no bias in the k-step estimator at any k that was tried."
    return (
        f"With the {trade_off.critic_name}, going from λ = 0 to 1 takes the bias from "
        f"{biases[0]:.2f} to {biases[-1]:.2f} and the variance from {number(variances[0])} to "
        f"{number(variances[-1])}. The variance is least at "
        f"λ = {SOLVED_LAMBDAS[variances.argmin()]:g}. For batches of {listed(BATCH_SIZES)} "
        f"episodes, the mean squared error is least at λ = {listed(best_lambdas)} respectively. "
        f"{k_step}"
    )


def _figure(trade_offs: list[_TradeOff]) -> Figure:
    figure, (gae_bias, k_bias, gae_variance, k_variance) = panels(2, 2, sharex="col", sharey="row")
    ks = list(trade_offs[0].by_k)
    for trade_off, colour in zip(trade_offs, (BLUE, VERMILION), strict=True):
        gae_bias.plot(SOLVED_LAMBDAS, trade_off.biases, color=colour, label=trade_off.critic_name)
        gae_variance.plot(SOLVED_LAMBDAS, trade_off.variances, color=colour)
        plot_biases(gae_bias, SAMPLED_LAMBDAS, trade_off.by_lambda, color=colour)
        plot_variances(gae_variance, SAMPLED_LAMBDAS, trade_off.by_lambda, color=colour)
        by_k = list(trade_off.by_k.values())
        plot_biases(k_bias, ks, by_k, color=colour)
        plot_variances(k_variance, ks, by_k, color=colour)
    gae_bias.set(title="GAE", ylabel="Bias")
    gae_bias.legend()
    k_bias.set(title="k-step")
    gae_variance.set(xlabel="λ", ylabel="Variance", ylim=(0, None))
    k_variance.set(xlabel="k", xscale="log", xticks=ks, xticklabels=ks)
    k_variance.xaxis.set_minor_formatter(NullFormatter())
    return figure
