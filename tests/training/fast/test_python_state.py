"""An update does what it would do in plain PyTorch, whatever Python state it reads or changes."""

import signal

import pytest
import torch
from torch.utils._pytree import tree_leaves
from training_helpers import new_run
from update_cases import PLAIN, REPLAYED, start

CALLS = 14


def results_of(case, compiled):
    step, notes = start(case, compiled)
    return [step(n) for n in range(CALLS)] + [torch.rand(())], notes


def assert_agrees_with_plain(case):
    (expected, _), (found, notes) = results_of(case, False), results_of(case, True)
    torch.testing.assert_close(tree_leaves(found), tree_leaves(expected), rtol=1e-3, atol=1e-4)
    return notes


@pytest.mark.parametrize("name", REPLAYED)
def test_it_is_replayed(name):
    assert assert_agrees_with_plain(REPLAYED[name]) == []


@pytest.mark.parametrize("name", PLAIN)
def test_it_runs_plain_and_says_why_once(name):
    case, words = PLAIN[name]
    [note] = assert_agrees_with_plain(case)
    assert words in note and "update_cases.py, line " in note and "To have it replayed" in note


def test_an_update_may_read_the_step():
    run = new_run("CartPole-v1", compiled=True)
    update = run.update(lambda: {"remaining": torch.ones(()) * run.remaining()})
    for run.environments.step, expected in ((0, 1), (0, 1), (0, 1), (50, 0.5), (75, 0.25)):
        assert update()["remaining"] == expected


def test_a_replay_still_refuses_an_invalid_distribution():
    run = new_run("CartPole-v1", compiled=True)
    update = run.update(lambda scale: {"h": torch.distributions.Normal(0.0, scale).entropy()})
    assert update(1.0)["h"] == pytest.approx(1.4189385)
    with pytest.raises(ValueError, match=r"test_python_state\.py, line"):
        update(-1.0)
    assert not run.fallbacks


def test_an_error_in_the_update_is_raised_as_it_is_and_nothing_happens_twice():
    run, total = new_run("CartPole-v1", compiled=True), torch.zeros(())
    update = run.update(lambda: {"a": total.add_(1), "b": 1 / 0})
    with pytest.raises(ZeroDivisionError):
        update()
    assert total == 1


def test_an_update_made_anew_in_each_iteration_is_recorded_once():
    run, weight = new_run("CartPole-v1", compiled=True), torch.ones(())
    for n in run.iterations():
        assert run.update(lambda x: {"y": weight * x})(float(n))["y"] == n
        run.environments.step += 5 if n < 15 else 0
        if n == 15:
            break
    [replayer] = run.replayers.values()
    assert len(replayer.history.situations) == 1 and not run.fallbacks


def test_a_signal_handler_that_runs_during_a_recording_is_no_part_of_the_update():
    run, stops = new_run("CartPole-v1", compiled=True), []
    earlier = signal.signal(signal.SIGALRM, lambda *_: stops.append(1))
    signal.setitimer(signal.ITIMER_REAL, 1e-4, 1e-3)
    try:
        update = run.update(lambda x: {"y": sum(x * n for n in range(500))})
        assert update(1.0)["y"] == 124_750
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)
    assert stops and not run.fallbacks
