"""Tasks as people write them. The tests name them as `own_tasks:NAME-v0`."""

import fcntl
import os
import random
import subprocess
import sys
import time
from collections import deque
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers


def task(maker):
    gymnasium.register(f"{maker.__name__}-v0", maker, max_episode_steps=50)
    return maker


@task
class Clock(gymnasium.Env):
    """Shows 100, 101, ... and ends after ten steps. Each pays 7, so every return is 70."""

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (1,)), spaces.Box(-1, 1, (1,))
    length = 10

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return self.observe(), {}

    def step(self, action):
        self.time += 1
        return self.observe(), self.pay(action), self.time == self.length, False, {}

    def observe(self):
        return np.float32([100 + self.time])

    def pay(self, action):
        return 7.0


# Copies that share something.

WORLD = {}


@task
class OneWorld(Clock):
    time = property(lambda _: WORLD["time"], lambda _, value: WORLD.update(time=value))


@task
class Unruly(gymnasium.Env):
    """Every kind of stream, a counter on its class, lists, array rewards, and a changed action."""

    observation_space, action_space = spaces.Box(-9, 9, (2,)), spaces.Box(-1, 1, (1,))
    episodes = 0

    def reset(self, *, seed=None, options=None):
        Unruly.episodes += 1
        self.own, self.own_python = np.random.default_rng(seed), random.Random()
        return [np.random.rand() + self.own.random(), self.np_random.random()], {}

    def step(self, action):
        action *= 0.5
        observation = random.random(), self.own_python.random() + hash("text") % 7
        return observation, action * self.episodes, int(np.random.rand() < 0.2), None, {}


LANDMARK = np.random.rand() + np.random.default_rng().random()
MODULE_STREAM = np.random.default_rng(0)


@task
class Draws(Clock):
    """Shows a number drawn on import, and then one from each stream that it has seeded itself."""

    observation_space = spaces.Box(0, 1e6, (4,))

    def __init__(self):
        np.random.seed(0)
        self.np_random = np.random.RandomState(0)

    def observe(self):
        return LANDMARK, MODULE_STREAM.random(), np.random.rand(), self.np_random.randint(10**6)


@task
class Exclusive(Clock):
    """Creates a lock file, which is named after its process unless LOCK names another."""

    def __init__(self):
        self.lock = Path(os.environ.get("LOCK", f"{os.getpid()}.lock"))
        self.lock.touch(exist_ok=False)

    def close(self):
        self.lock.unlink()


@task
class WaitsForLock(Clock):
    def __init__(self):
        self.lock = os.open("licence", os.O_CREAT)
        fcntl.flock(self.lock, fcntl.LOCK_EX)


@task
class OneFile(Clock):
    time = property(
        lambda _: int(Path("state").read_text()),
        lambda _, value: Path("state").write_text(str(value)),
    )


@task
class Unrepeatable(Clock):
    def pay(self, action):
        return os.urandom(1)[0]


@task
class ReadsFile(Clock):
    steps = 0

    def pay(self, action):
        self.steps += 1
        return float(self.steps == 3 and Path("bonus").exists())


# Trouble in the task's process.


@task
class Troubled(Clock):
    """Starts a solver that it never stops. At its 60th step, it does what TROUBLE says."""

    steps = 0

    def __init__(self):
        self.solver = subprocess.Popen(["sleep", "600"])
        with Path("processes").open("a") as file:
            print(os.getppid(), os.getpid(), self.solver.pid, file=file)

    def pay(self, action):
        self.steps += 1
        if self.steps == 60:
            getattr(self, os.environ["TROUBLE"])()
        return 7.0

    def diverge(self):
        raise ArithmeticError("the solver diverged")

    def exit(self):
        sys.exit(3)

    def hang(self):
        Path("waiting").touch()
        time.sleep(600)

    def wait(self):
        Path("waiting").touch()
        while not Path("go on").exists():
            time.sleep(0.01)

    def debug(self):
        breakpoint()


@task
class Busy(Clock):
    def pay(self, action):
        until = time.process_time() + 0.2
        while time.process_time() < until:
            pass
        return 7.0


# Tasks without a registered time limit.


class Long(Clock):
    length = 10_500


class Fragile(Long):
    """Ends early for a negative action, as random actions soon make it."""

    def step(self, action):
        observation, reward, over, *_ = super().step(action)
        return observation, reward, action[0] < 0, over, {}


class Endless(Clock):
    length = None


for unlimited in (Long, Fragile, Endless):
    gymnasium.register(f"{unlimited.__name__}-v0", unlimited)


# Wrappers.


class Moments:
    def __init__(self):
        self.seen, self.total = 0, 0.0

    def add(self, value):
        self.seen, self.total = self.seen + 1, self.total + value
        return self.total / self.seen


class Centre(gymnasium.Wrapper):
    """Subtracts the mean of all observations, and appends the time, which a reset clears."""

    def __init__(self, env):
        super().__init__(env)
        self.moments = Moments()
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,))

    def reset(self, **arguments):
        self.elapsed = 0
        observation, info = self.env.reset(**arguments)
        return self.centred(observation), info

    def step(self, action):
        self.elapsed += 1
        observation, *rest = self.env.step(action)
        return self.centred(observation), *rest

    def centred(self, observation):
        return np.append(observation - self.moments.add(observation.astype(float)), self.elapsed)


class Shrink(gymnasium.RewardWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.recent = deque(maxlen=30)

    def reward(self, reward):
        self.recent.append(reward)
        return reward / np.mean(self.recent)


class Bonus(gymnasium.Wrapper):
    """Part of the task: it pays 1 more, counts its steps, and adds noise to the observation."""

    def __init__(self, env):
        super().__init__(env)
        self.steps = 0

    def step(self, action):
        self.steps += 1
        observation, reward, *rest = self.env.step(action)
        return observation + np.random.normal() / self.steps, reward + 1, *rest


class Twice(gymnasium.Wrapper):
    def step(self, action):
        _, first, *_ = self.env.step(action)
        observation, second, *rest = self.env.step(action)
        return observation, first + second, *rest


SHARED_MOMENTS = Moments()


class CentreGlobally(gymnasium.ObservationWrapper):
    def observation(self, observation):
        return observation - SHARED_MOMENTS.add(observation)


class Smooth(gymnasium.ObservationWrapper):
    average = 0.0

    def observation(self, observation):
        self.average = (self.average + observation) / 2
        return self.average


class Steered(Clock):
    def pay(self, action):
        return float(action[0]) * self.time


WRAPPED = {
    "Usual": lambda: wrappers.TransformReward(
        wrappers.NormalizeReward(wrappers.NormalizeObservation(Clock())), lambda r: min(r, 1)
    ),
    "Repeated": lambda: Twice(wrappers.NormalizeReward(Clock())),
    "Clipped": lambda: wrappers.ClipReward(Clock(), -1, 1),
    "Recorded": lambda: wrappers.TransformReward(
        wrappers.RecordEpisodeStatistics(Clock()), np.sign
    ),
    "Doubled": lambda: wrappers.TransformReward(Clock(), lambda reward: 2 * reward),
    "ByHand": lambda: Shrink(Bonus(Clock())),
    "Centred": lambda: Shrink(Centre(Clock())),
    "CentredGlobally": lambda: CentreGlobally(Clock()),
    "NormalizedSteered": lambda: wrappers.NormalizeObservation(Steered()),
    "Smoothed": lambda: Smooth(Clock()),
    "Steered": Steered,
}
for name, maker in WRAPPED.items():
    gymnasium.register(f"{name}-v0", maker, max_episode_steps=50)
