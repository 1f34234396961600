"""The rule for when a run that loses its workers has failed."""

from types import SimpleNamespace

import pytest

from policybench.running.lost_attempts import LostAttempts

FIRST, SECOND, THIRD = (SimpleNamespace(name=name, experiment="x") for name in "abc")


def lose_worker(lost, worker, *jobs):
    """Returns those of the jobs that have failed."""
    alone = {job.name: lost.needs_own_worker(job) for job in jobs}
    return [job for job in jobs if lost.note_death(job, worker, "died", alone[job.name])]


def test_a_run_that_keeps_getting_further_survives_any_number_of_losses():
    lost = LostAttempts()
    for attempt in range(30):
        lost.note_attempt(FIRST, 100 * attempt, seconds=3600)
        assert not lose_worker(lost, f"worker {attempt}", FIRST)
    for attempt in range(30):
        lost.note_attempt(SECOND, 100 * attempt, seconds=10)
        assert not lost.note_shutdown(SECOND)


@pytest.mark.parametrize(("steps_gained", "seconds"), [(0, 3600), (100, 10)])
def test_a_run_that_is_stuck_or_kills_quickly_fails_at_the_third_death(steps_gained, seconds):
    lost, failures = LostAttempts(), []
    for attempt in range(3):
        lost.note_attempt(FIRST, 900 + steps_gained * attempt, seconds)
        failures.append(lose_worker(lost, f"worker {attempt}", FIRST))
    assert failures == [[], [], [FIRST]]


def test_runs_beside_a_run_that_failed_are_excused_once():
    lost = LostAttempts()
    for worker in "12":
        assert not lose_worker(lost, worker, FIRST, SECOND, THIRD)
    assert lose_worker(lost, "3", FIRST)
    assert not lost.needs_own_worker(SECOND)
    for worker in "45":
        assert not lose_worker(lost, worker, SECOND, THIRD)
    assert lose_worker(lost, "6", SECOND)
    assert lose_worker(lost, "7", THIRD)


def test_orderly_shutdowns_end_a_run_only_at_the_tenth_without_progress():
    lost = LostAttempts()
    assert not any(lost.note_shutdown(FIRST) for _ in range(9))
    assert lost.needs_own_worker(FIRST)
    assert "POLICYBENCH_CACHE" in lost.note_shutdown(FIRST)
