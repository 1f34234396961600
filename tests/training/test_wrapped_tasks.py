"""Tasks with normalising wrappers: which reward is scored, and which statistics are used."""

import io
from contextlib import closing
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from command_helpers import TINY
from training_helpers import evaluate, train

from policybench import load_policy
from policybench.checking.subject import Snapshot
from policybench.cli import main
from policybench.errors import UsageError
from policybench.storage.policy_files import save_policy
from policybench.training.environments import Environments
from policybench.training.tasks import Task

pytestmark = pytest.mark.usefixtures("in_scratch_folder")
ACTION = np.zeros(1, np.float32)


@pytest.mark.parametrize(
    ("name", "score", "learned_from"),
    [
        ("Usual", 70, 1),
        ("Clipped", 70, 1),
        ("Recorded", 70, 1),
        ("ByHand", 80, 1),
        ("Repeated", 70, None),
        ("Doubled", 140, 14),  # a fixed change of the reward is part of the task
    ],
)
def test_scores_are_in_the_tasks_own_reward(name, score, learned_from):
    task = Task(f"own_tasks:{name}-v0")
    with closing(Environments(task, 0, "training")) as group:
        env = group.add()
        rewards = [env.step(ACTION)[1] for _ in range(20)]
    assert {episode.episode_return for episode in group.finished_episodes()} == {score}
    assert learned_from in (None, rewards[0])
    assert evaluate(lambda *_: ACTION, task, 0, 0, 2, False) == [score, score]
    assert task.wrapper_roles.normalize_observations <= {"NormalizeObservation"}


def observations_in_evaluation(name):
    """Two evaluation episodes, after training has shown each of 100 to 110 a hundred times."""
    task, seen = Task(f"own_tasks:{name}-v0"), []
    with closing(Environments(task, 0, "training")) as group:
        env = group.add()
        for _ in range(1000):
            env.step(ACTION)
        statistics = group.statistics()

    def act(observation, _):
        seen.append(observation)
        return ACTION

    evaluate(act, task, 0, 0, 2, False, statistics=statistics)
    first, second = np.split(np.array(seen), 2)
    assert np.array_equal(first, second)  # so the statistics are frozen
    return first


def test_evaluation_uses_the_statistics_of_training():
    expected = (np.arange(10) - 5) / np.sqrt(10)  # the mean is 105, and the variance 10
    assert observations_in_evaluation("Usual")[:, 0] == pytest.approx(expected, abs=0.01)


def test_a_hand_written_normalizer_is_frozen_but_its_clock_is_not():
    centred, elapsed = observations_in_evaluation("Centred").T
    assert centred == pytest.approx(np.arange(10) - 5, abs=0.02)
    assert elapsed.tolist() == list(range(10))


def test_a_normalizer_whose_statistics_are_out_of_reach_is_refused():
    with pytest.raises(UsageError, match="CentreGlobally adapts to the observations"):
        Task("own_tasks:CentredGlobally-v0")


def test_a_resumed_run_saves_the_same_statistics():
    snapshot, files = Snapshot(), []
    for _ in ("unbroken", "resumed"):
        run = train("ppo", "own_tasks:Centred-v0", 120, keeper=snapshot)
        save_policy(Path(), run.actor.policy, run.task, run.environments.statistics())
        files.append(Path("policy.pt").read_bytes())
    assert snapshot.taken and files[0] == files[1]


def test_the_saved_policy_repeats_the_last_score(capsys, caplog):
    task = "own_tasks:NormalizedSteered-v0"
    assert main(["train", "reinforce", "--task", task, *TINY, "--out", "a"]) == 0
    score = Path("a/evaluations.csv").read_text().split(",")[-1].strip()
    capsys.readouterr()
    assert main(["evaluate", "a", "--task", task]) == 0
    assert capsys.readouterr().out.startswith(f"return {score}\n")
    assert main(["evaluate", "a", "--task", "own_tasks:Steered-v0"]) == 2
    assert "trained behind NormalizeObservation" in capsys.readouterr().err

    policy, env = load_policy("a"), gymnasium.make(task, disable_env_checker=True)
    with pytest.raises(UsageError, match=r"policy\.prepare"):
        policy(env.reset()[0])
    observation, _ = policy.prepare(env).reset()
    total = 0.0
    for _ in range(10):
        observation, reward, *_ = env.step(policy(observation))
        total += reward
    assert total == float(score)

    # A policy of format 1 has no statistics. It is scored as it was then, with a note.
    saved = torch.load(io.BytesIO(Path("a/policy.pt").read_bytes()))
    del saved["wrapper_statistics"]
    torch.save(saved | {"format": 1}, "a/policy.pt")
    assert main(["evaluate", "a", "--task", task]) == 0
    assert "holds no statistics" in caplog.text
    assert not capsys.readouterr().out.startswith(f"return {score}\n")


def test_a_stored_policy_of_format_2_opens():
    """Never regenerate this fixture. Its wrapper had a mean of 105 and a variance of 10."""
    policy = load_policy(Path(__file__).parents[1] / "fixtures" / "policy-format-2.pt")
    env = gymnasium.make("own_tasks:NormalizedSteered-v0", disable_env_checker=True)
    observation, _ = policy.prepare(env).reset()
    assert observation == pytest.approx([-5 / np.sqrt(10)], abs=0.01)
    assert env.action_space.contains(policy(observation))


def test_a_filter_that_outlasts_a_reset_is_part_of_the_task_and_is_not_frozen():
    assert not Task("own_tasks:Smoothed-v0").wrapper_roles.statistics
