"""The built-in MDPs, and the policy at which they are studied."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from policybench.errors import unknown
from policybench.theory.mdp import MDP, Array
from policybench.theory.mdp_file import ActionOutcome, MDPDescription, read_mdp


def bandit() -> MDP:
    """One pull of one of four arms."""
    arms = {f"arm {pay}": ActionOutcome(reward=pay, next={"end": 1}) for pay in (1, 2, 4, 3)}
    return MDPDescription(
        gamma=0.9, horizon=1, start={"start": 1}, terminal=["end"], states={"start": arms}
    ).build("bandit")


def chain() -> MDP:
    """Five states in a row. Going back to the first pays 0.2; going on pays 1, in the last only."""
    states = {
        str(state): {
            "back": ActionOutcome(reward=0.2, next={"0": 1}),
            "on": ActionOutcome(
                reward=float(state == 4), next={str(min(state + 1, 4)): 0.9, "0": 0.1}
            ),
        }
        for state in range(5)
    }
    return MDPDescription(gamma=0.9, horizon=20, start={"0": 1}, states=states).build("chain")


def gridworld() -> MDP:
    """A 3 × 4 grid with a goal (+1) and a pit (−1). A step costs 0.04; one in five is random."""
    moves = {"up": (-1, 0), "right": (0, 1), "down": (1, 0), "left": (0, -1)}
    ends = {str((0, 3)): 1.0, str((1, 3)): -1.0}

    def outcome(row: int, column: int, action: str) -> ActionOutcome:
        arrivals: dict[str, float] = defaultdict(float)
        for move, (down, right) in moves.items():
            cell = min(max(row + down, 0), 2), min(max(column + right, 0), 3)
            arrivals[str(cell)] += 0.8 * (move == action) + 0.05
        reward = sum(ends.get(cell, 0) * chance for cell, chance in arrivals.items()) - 0.04
        return ActionOutcome(reward=reward, next=arrivals)

    states = {
        str(cell): {action: outcome(*cell, action) for action in moves}
        for cell in product(range(3), range(4))
        if str(cell) not in ends
    }
    return MDPDescription(
        gamma=0.9, horizon=20, start={str((2, 0)): 1}, terminal=list(ends), states=states
    ).build("gridworld")


def fork() -> MDP:
    """Two paths. On the narrow one a single action pays 1; on the wide one all four pay 0.8."""

    def last_step(*rewards: float) -> dict[str, ActionOutcome]:
        return {str(a): ActionOutcome(reward=pay, next={"end": 1}) for a, pay in enumerate(rewards)}

    paths = ("wide", "wide", "narrow", "narrow")
    states = {
        "start": {str(action): ActionOutcome(next={path: 1}) for action, path in enumerate(paths)},
        "wide": last_step(0.8, 0.8, 0.8, 0.8),
        "narrow": last_step(1, -10, -10, -10),
    }
    return MDPDescription(
        gamma=0.9, horizon=2, start={"start": 1}, terminal=["end"], states=states
    ).build("fork")


def random_mdp(seed: int = 0, states: int = 5, actions: int = 3, horizon: int = 20) -> MDP:
    """Dirichlet transitions and start, rewards between 0 and 1, and no terminal state."""
    random = np.random.default_rng(seed)
    return MDP(
        "random",
        transitions=random.dirichlet(np.full(states, 0.5), (states, actions)),
        rewards=random.random((states, actions)),
        start=random.dirichlet(np.ones(states)),
        terminal=np.zeros(states, dtype=bool),
        gamma=0.9,
        horizon=horizon,
    )


def tiny_mdp(seed: int) -> MDP:
    """A random MDP with a terminal state, and so few episodes that all can be listed."""
    mdp = random_mdp(seed, states=4, actions=2, horizon=4)
    mdp.terminal[-1], mdp.transitions[-1], mdp.rewards[-1] = True, [0, 0, 0, 1], 0
    return replace(mdp, start=np.append(mdp.start[:-1] / mdp.start[:-1].sum(), 0))


EXAMPLES: dict[str, Callable[[], MDP]] = {
    "bandit": bandit,
    "chain": chain,
    "gridworld": gridworld,
    "fork": fork,
    "random": random_mdp,
}


def load_mdp(name_or_path: str) -> MDP:
    if name_or_path in EXAMPLES:
        return EXAMPLES[name_or_path]()
    path = Path(name_or_path)
    if path.suffix or path.exists():
        return read_mdp(path)
    raise unknown("MDP", name_or_path, EXAMPLES)


def random_logits(mdp: MDP, seed: int = 0) -> Array:
    """Standard normal logits. The uniform policy would hide the difference between V and b*."""
    return np.random.default_rng([seed, 1]).standard_normal(mdp.rewards.shape)
