"""The MDPs as Gymnasium environments, such as `policybench.theory.environments:Gridworld-v0`."""

from typing import Any

import gymnasium as gym

from policybench.theory.examples import EXAMPLES, load_mdp
from policybench.theory.mdp import MDP, Array


class FiniteEnv(gym.Env[Any, Any]):
    """An environment that plays a finite MDP, and whose observation is the number of the state.

    The observation does not say how many steps are left. Reaching the horizon is therefore reported
    as a time limit (`truncated`), and not as a terminal state.
    """

    def __init__(self, mdp: MDP | str) -> None:
        self.mdp = load_mdp(mdp) if isinstance(mdp, str) else mdp
        states, actions = self.mdp.rewards.shape
        self.observation_space = gym.spaces.Discrete(states)
        self.action_space = gym.spaces.Discrete(actions)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._state, self._steps = self._draw(self.mdp.start), 0
        return self._state, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        reward = float(self.mdp.rewards[self._state, action])
        self._state = self._draw(self.mdp.transitions[self._state, action])
        self._steps += 1
        terminated = bool(self.mdp.terminal[self._state])
        truncated = not terminated and self._steps >= self.mdp.horizon
        return self._state, reward, terminated, truncated, {}

    def _draw(self, probabilities: Array) -> int:
        return int(self.np_random.choice(len(probabilities), p=probabilities))


gym.register("FiniteMDP-v0", f"{__name__}:FiniteEnv")
for _name in EXAMPLES:
    gym.register(f"{_name.capitalize()}-v0", f"{__name__}:FiniteEnv", kwargs={"mdp": _name})
