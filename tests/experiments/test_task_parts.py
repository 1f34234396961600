"""Which edits of a module count for one of the tasks in it."""

import pytest

from policybench.experiments.inputs import code_digest, task_trees
from policybench.experiments.sources import Source

MODULE = """
import gymnasium as gym
SIZE = 5
class Base(gym.Env):
    gain = 1
class Maze(Base):
    size = SIZE
class Other(gym.Env):
    speed = 2
gym.register("Maze-v0", f"{__name__}:Maze", max_episode_steps=10, kwargs={"doors": 3})
gym.register("Other-v0", Other, max_episode_steps=20)
"""


def digest(text):
    source = Source("tasks.py", text)
    return code_digest(source, task_trees("tasks:Maze-v0", [source]))


@pytest.mark.parametrize(
    "addition",
    [
        'gym.register("Maze2-v0", entry_point="tasks:Maze", kwargs=dict(doors=4))',
        "class New(Maze):\n    'Words.'\n    def step(self, action):\n        return print(1)",
        "import json\nUNUSED = [1, 2]",
        "if __name__ == '__main__':\n    print(Maze())",
    ],
)
def test_an_unrelated_addition_does_not_count(addition):
    assert digest(MODULE + addition) == digest(MODULE)


def test_another_task_does_not_count():
    assert digest(MODULE.replace("speed = 2", "speed = 3").replace("20", "9")) == digest(MODULE)


@pytest.mark.parametrize(
    "edit", [("SIZE = 5", "SIZE = 6"), ("gain = 1", "gain = 2"), ("=10", "=11"), (": 3", ": 4")]
)
def test_what_the_task_uses_counts(edit):
    assert digest(MODULE.replace(*edit)) != digest(MODULE)


@pytest.mark.parametrize(
    "addition",
    [
        "Maze.size = 7",
        "import patches",
        "UNUSED = numpy.random.rand()",
        "@patch\ndef unused(): pass",
        "class Unused:\n    SETTINGS.update(a=1)",
        'gym.register("Maze-v0", Other)',
    ],
)
def test_a_line_with_an_effect_counts(addition):
    assert digest(MODULE + addition) != digest(MODULE)


@pytest.mark.parametrize(
    "use", ["gym.make('Other-v0')", "gym.make(name)", "globals()[name]", "getattr(module, name)"]
)
def test_a_class_that_may_be_reached_indirectly_counts(use):
    module = MODULE.replace("size = SIZE", f"def inner(self, name): return {use}")
    assert digest(module.replace("speed = 2", "speed = 3")) != digest(module)
