"""A task and wrappers for the tests of named environments."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Ladder(gymnasium.Env):
    """Climbs one rung a step and pays the rung's number times `pay`. It reuses its `info`."""

    def __init__(self, rungs=5, pay=1.0, **options):
        self.observation_space = spaces.Box(0, 100, (1,))
        self.action_space = spaces.Box(-1, 1, (1,))
        self.rungs, self.pay, self.info = rungs, pay, {}
        self.gravity = options.get("gravity")

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.rung = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.rung += 1
        self.info.clear()
        self.info |= {"cost": self.rung, "height": np.array([self.rung]), "label": "up"}
        self.info["deep"] = {"speed": -self.rung}
        if self.rung == 5:
            self.info["is_success"] = True
        ended = self.rung == self.rungs
        return np.float32([self.rung]), self.rung * self.pay, ended, False, self.info


class Bonus(gymnasium.RewardWrapper):
    def __init__(self, env, amount):
        super().__init__(env)
        self.amount = amount

    def reward(self, reward):
        return reward + self.amount


class Tax(gymnasium.Wrapper):
    def step(self, action):
        *rest, info = self.env.step(action)
        return *rest, info | {"cost": 10 * info["cost"], "tax": 1}


gymnasium.register("Ladder-v0", Ladder, max_episode_steps=100)
