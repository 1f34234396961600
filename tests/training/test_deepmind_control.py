"""Our Gymnasium form of the DeepMind Control Suite, against dm_control itself."""

import numpy as np
import pytest

from policybench.analysis.anchors import load_anchors
from policybench.experiments.suites import load_suite
from policybench.training.environments import Environments
from policybench.training.simulators.building import make
from policybench.training.simulators.deepmind_control import SPECS
from policybench.training.simulators.definitions import TaskDefinition
from policybench.training.tasks import Task

pytestmark = pytest.mark.filterwarnings("ignore")


def test_an_episode_is_that_of_dm_control():
    from dm_control import suite

    ours = make(SPECS["cartpole-swingup-sparse"])
    observation, _ = ours.reset(seed=3)
    task_seed = np.random.default_rng(3).integers(2**32)
    theirs = suite.load("cartpole", "swingup_sparse", {"random": int(task_seed)})
    result, steps, ends = theirs.reset(), 0, (False, False)
    while not result.last():
        assert ends == (False, False)
        assert observation.tolist() == np.concatenate(list(result.observation.values())).tolist()
        action = np.sin([steps / 20])
        result, (observation, reward, *ends, _) = theirs.step(action), ours.step(action)
        steps, ends = steps + 1, tuple(ends)
        assert reward == result.reward
    assert steps == 1000 and ends == (False, True)


@pytest.mark.parametrize("name", ["cheetah-run", "reacher-hard", "point-mass-hard", "fish-swim"])
def test_replaying_the_current_episode_restores_a_task(name):
    """The last three change their model at each reset."""
    task = Task(name, TaskDefinition(name, {"max_episode_steps": 12}))
    actions = task.random_actions(np.random.default_rng(0), 70)
    groups = [Environments(task, 0, "training") for _ in range(2)]
    first, second = (group.add() for group in groups)
    for action in actions[:40]:
        first.step(action)
    groups[1].load_state_dict(groups[0].state_dict())
    for action in actions[40:]:
        assert first.step(action)[0].tolist() == second.step(action)[0].tolist()


def test_every_task_exists_and_has_anchors():
    from dm_control import suite

    assert {(s.kwargs["domain"], s.kwargs["task"]) for s in SPECS.values()} <= set(suite.ALL_TASKS)
    assert set(load_suite("dmc").file.tasks) <= SPECS.keys() <= load_anchors().keys()
