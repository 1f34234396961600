"""The built-in MDPs, and the random policy that the report studies on them."""

from collections import defaultdict
from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np

from policybench.errors import unknown
from policybench.theory.mdp import MDP, Array
from policybench.theory.mdp_file import ActionOutcome, MDPDescription, read_mdp
from policybench.theory.seeds import SeedUse, generator


def bandit() -> MDP:
    """Returns an MDP in which an episode is one pull of one of four arms."""
    arms = {f"arm {pay}": ActionOutcome(reward=pay, next={"end": 1}) for pay in (1, 2, 4, 3)}
    return MDPDescription(
        gamma=0.9, horizon=1, start={"start": 1}, terminal=["end"], states={"start": arms}
    ).build("bandit")


def chain() -> MDP:
    """Returns five states in a row, with a small reward at hand and a large one at the far end.

    Going back to the first state pays 0.2. Going on pays 1 in the last state and nothing in the
    others, and one time in ten it slips back to the first state.
    """
    last = 4
    states = {
        str(state): {
            "back": ActionOutcome(reward=0.2, next={"0": 1}),
            "on": ActionOutcome(
                reward=1 if state == last else 0, next={str(min(state + 1, last)): 0.9, "0": 0.1}
            ),
        }
        for state in range(last + 1)
    }
    return MDPDescription(gamma=0.9, horizon=20, start={"0": 1}, states=states).build("chain")


def gridworld() -> MDP:
    """Returns a slippery 3 × 4 grid in which a goal pays +1, a pit −1, and every step −0.04.

    One move in five goes in a uniformly random direction. A move into a wall stays in place.
    """
    rows, columns = 3, 4
    start, goal, pit = "(2, 0)", "(0, 3)", "(1, 3)"  # a state is named "(row, column)"
    prizes = {goal: 1.0, pit: -1.0}
    moves = {"up": (-1, 0), "right": (0, 1), "down": (1, 0), "left": (0, -1)}

    def outcome(row: int, column: int, action: str) -> ActionOutcome:
        arrivals: dict[str, float] = defaultdict(float)
        for move, (down, right) in moves.items():
            new_row = min(max(row + down, 0), rows - 1)
            new_column = min(max(column + right, 0), columns - 1)
            chosen, slipped = (0.8 if move == action else 0), 0.2 / len(moves)
            arrivals[f"({new_row}, {new_column})"] += chosen + slipped
        # A reward may depend only on the state and the action, so it holds the expected prize.
        prize = sum(prizes.get(cell, 0) * chance for cell, chance in arrivals.items())
        return ActionOutcome(reward=prize - 0.04, next=arrivals)

    states = {
        f"({row}, {column})": {action: outcome(row, column, action) for action in moves}
        for row, column in product(range(rows), range(columns))
    }
    del states[goal], states[pit]  # terminal states have no actions
    return MDPDescription(
        gamma=0.9, horizon=20, start={start: 1}, terminal=[goal, pit], states=states
    ).build("gridworld")


# The numbers of two of the fork's states.
FORK_START, FORK_WIDE_PATH = 0, 1


def fork() -> MDP:
    """Returns a choice between a wide path and a narrow one, each a single step long.

    On the wide path all four actions pay 0.8. On the narrow one, one pays 1 and the others −10.
    """

    def last_step(*rewards: float) -> dict[str, ActionOutcome]:
        return {
            str(action): ActionOutcome(reward=reward, next={"end": 1})
            for action, reward in enumerate(rewards)
        }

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
    """Returns an MDP with random probabilities, rewards between 0 and 1, and no terminal state."""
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
    """Returns a random MDP with one terminal state, and so few episodes that all can be listed."""
    mdp = random_mdp(seed, states=4, actions=2, horizon=4)
    # Make the last state terminal: it pays nothing, leads to itself, and no episode starts there.
    end = 3
    mdp.terminal[end] = True
    mdp.rewards[end] = 0
    mdp.transitions[end] = [0, 0, 0, 1]
    mdp.start[end] = 0
    mdp.start[:] = mdp.start / mdp.start.sum()
    return mdp


EXAMPLES: dict[str, Callable[[], MDP]] = {
    "bandit": bandit,
    "chain": chain,
    "gridworld": gridworld,
    "fork": fork,
    "random": random_mdp,
}


def load_mdp(name_or_path: str) -> MDP:
    """Returns the built-in MDP of that name, or else the MDP in that TOML file."""
    if name_or_path in EXAMPLES:
        return EXAMPLES[name_or_path]()
    path = Path(name_or_path)
    if path.suffix or path.exists():
        return read_mdp(path)
    raise unknown("MDP", name_or_path, EXAMPLES)


def random_logits(mdp: MDP, seed: int = 0) -> Array:
    """Returns a standard normal logit for each state and action.

    The report does not study the uniform policy, because there the baselines V and b* are equal.
    """
    return generator(seed, SeedUse.LOGITS).standard_normal(mdp.rewards.shape)
