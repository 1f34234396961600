"""A user's own MDP, read from a file and played as an environment."""

import gymnasium as gym
import pytest

from policybench.errors import UsageError
from policybench.theory.examples import load_mdp

MACHINE = """\
format = 1
gamma = 0.5
horizon = 3
start = { good = 1 }
terminal = ["broken"]

[states.good]
run = { reward = 2, next = { good = 0.75, worn = 0.25 } }
repair = { next = { good = 1 } }

[states.worn]
repair = { reward = -1, next = { good = 1 } }
run = { reward = 1, next = { broken = 1 } }
"""


@pytest.fixture
def file(tmp_path):
    return tmp_path / "machine.toml"


@pytest.mark.parametrize("saved", [MACHINE, "\ufeff" + MACHINE.replace("\n", "\r\n")])
def test_a_file_matches_actions_by_name(file, saved):
    file.write_bytes(saved.encode())
    mdp = load_mdp(str(file))
    assert mdp.rewards.tolist() == [[2, 0], [1, -1], [0, 0]]
    assert mdp.transitions[:, 0].tolist() == [[0.75, 0.25, 0], [0, 0, 1], [0, 0, 1]]
    assert mdp.terminal.tolist() == [False, False, True]
    assert (mdp.start.tolist(), mdp.gamma, mdp.horizon) == ([1, 0, 0], 0.5, 3)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.75", "0.7", "action 'run' in state 'good': the probabilities add up to 0.95"),
        ("0.75, worn = 0.25", "1.25, worn = -0.25", "less than or equal to 1"),
        ("worn = 0.25", "wron = 0.25", "unknown state 'wron'; the nearest is 'worn'"),
        ("run = { reward = 1", "go = { reward = 1", "state 'worn' needs the same actions"),
        ("reward = 2", "rewards = 2", "unknown key 'rewards'"),
        ("reward = 2", "reward = nan", "finite"),
        ("gamma = 0.5", "gamma = 1", "gamma: input should be less than 1"),
        ("horizon = 3", "horizon = 1000000", "less than or equal to 100"),
        ("format = 1", "format = 2", "format"),
        ("start = { good", "start = { broken", "start names a terminal state"),
        ('["broken"]', '["broken", "worn"]', "'worn' is terminal and has actions"),
        ('["broken"]', str([str(n) for n in range(63)]), "at most 64 states"),
    ],
)
def test_a_faulty_file_is_refused_with_the_cause(file, old, new, message):
    file.write_text(MACHINE.replace(old, new))
    with pytest.raises(UsageError, match=message):
        load_mdp(str(file))


def test_a_file_is_an_environment_that_tells_an_end_from_a_time_limit(file):
    file.write_text(MACHINE.replace("good = 0.75, worn = 0.25", "worn = 1"))
    env = gym.make("policybench.theory.environments:FiniteMDP-v0", mdp=str(file))
    run, repair = 0, 1

    env.reset(seed=0)  # a step returns (state, reward, terminated, truncated, info)
    assert env.step(run) == (1, 2, False, False, {})
    assert env.step(run) == (2, 1, True, False, {})

    env.reset()
    assert env.step(repair) == (0, 0, False, False, {})
    assert env.step(repair) == (0, 0, False, False, {})
    assert env.step(repair) == (0, 0, False, True, {})
