"""The section that compares entropy as a bonus (PPO) with entropy in the return (SAC)."""

import numpy as np

from policybench.reporting.page import Page
from policybench.reporting.style import BLUE, GREEN
from policybench.theory.entropy import converged_logits
from policybench.theory.examples import FORK_START, FORK_WIDE_PATH, fork
from policybench.theory.sections.drawing import panels
from policybench.theory.solver import InfiniteHorizon

TEMPERATURES = np.geomspace(0.01, 1, 200)


def add_entropy(page: Page) -> None:
    mdp = fork()
    figure, (choice_axes, return_axes) = panels(2)
    findings = []
    for label, in_return, colour in (("as a bonus", False, BLUE), ("in the return", True, GREEN)):
        policies = [
            InfiniteHorizon(mdp, converged_logits(mdp, temperature, entropy_in_return=in_return))
            for temperature in TEMPERATURES
        ]
        goes_wide = np.array([policy.chain[FORK_START, FORK_WIDE_PATH] for policy in policies])
        choice_axes.plot(TEMPERATURES, goes_wide, color=colour, label=f"entropy {label}")
        return_axes.plot(TEMPERATURES, [policy.objective for policy in policies], color=colour)
        preferring = TEMPERATURES[goes_wide > 0.5]
        if len(preferring):
            preference = f"prefers the wide path from α = {preferring.min():.2f} upwards"
        else:
            preference = "does not prefer the wide path at any temperature shown"
        findings.append(
            f"With entropy {label}, the policy {preference}. At α = {TEMPERATURES[-1]:g} it takes "
            f"that path with probability {goes_wide[-1]:.2f}."
        )
    choice_axes.set(xscale="log", xlabel="Temperature α", ylabel="Probability of the wide path")
    return_axes.set(xscale="log", xlabel="Temperature α", ylabel="Return J, without entropy")
    choice_axes.legend()

    page.heading("Entropy as a bonus (PPO) or in the return (SAC)")
    page.equation(
        r"\pi\propto e^{Q/\alpha}\quad\mathrm{with}\quad Q=r+\gamma\,\mathbb{E}\,Q'"
        r"\qquad\mathrm{against}\qquad "
        r"Q=r+\gamma\,\mathbb{E}\left[Q'+\alpha H(\pi(\cdot|s'))\right]"
    )
    page.text(
        "An entropy bonus makes the policy more random in the state that it is in. Entropy in the "
        "return does that too, and it also draws the policy towards states in which it can stay "
        "random. The temperature α is the weight of the entropy H."
    )
    page.bullets(findings)
    page.figure(
        figure,
        "entropy",
        "The policy that learning converges to on the fork, an MDP with two paths. On the narrow "
        "path one action pays 1 and three pay −10. On the wide path all four pay 0.8.",
    )
