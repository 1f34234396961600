"""A kept run goes on to a larger budget, or says why it cannot."""

import json
from pathlib import Path

import pytest
from command_helpers import outputs, write_suite
from training_helpers import ALGORITHMS, small_settings

from policybench.cli import main
from policybench.paths import ALGORITHMS as ALGORITHM_FOLDER

pytestmark = pytest.mark.usefixtures("in_scratch_folder")


def train(name, steps, out, *more, code=0, **settings):
    settings = small_settings(Path(name).stem, **{"decay_learning_rate": False} | settings)
    assignments = [f"{key}={json.dumps(value)}" for key, value in settings.items()]
    options = ["--task", "Pendulum-v1", "--steps", steps, "--eval-episodes", 1, "--out", out, *more]
    assert main(["train", name, *map(str, options), "--set", *assignments]) == code


@pytest.mark.parametrize("name", ALGORITHMS)
def test_an_extended_run_equals_one_that_was_long_from_the_start(name, capsys):
    """Neither budget is a whole number of rollouts, and the buffer overflows in between."""
    for steps, out in ((1210, "a"), (1675, "a"), (1675, "b")):
        options = ["--keep", "--keep-policies", "150", "1200", "--eval-every", "400"]
        train(name, steps, out, *options, buffer_size=1400)
    assert "extended the run of 1,210 steps, from step" in capsys.readouterr().err
    assert outputs("a") == outputs("b")
    for policy in ("policies/step-150.pt", "policies/step-1200.pt"):
        assert Path("a", policy).read_bytes() == Path("b", policy).read_bytes()
    assert main(["evaluate", "a/steps-1210"]) == 0  # the shorter run is still whole


def test_bench_extends_what_it_can_and_says_why_not_the_rest(policybench):
    write_suite(["sac", "ppo"], ["Pendulum-v1"], 'presets = ["small"]\n')
    bench = ["bench", "suite.toml", "--no-report", "--seeds", "1"]
    first = policybench(*bench, "--steps", "1500", "--keep").stderr
    assert "in ppo, --keep has no effect" in first
    second = policybench(*bench, "--steps", "3000").stderr
    assert "sac on Pendulum-v1, seed 0: extended the run of 1,500 steps, from step 1,500" in second
    assert "in ppo, training starts from step 0" in second and "ends at the budget" in second
    policybench(*bench, "--steps", "3000", "--results", "fresh")
    fresh = sorted(Path("fresh").glob("*/*/*/seed-0"))
    assert len(fresh) == 2
    for folder in fresh:
        assert outputs(folder) == outputs("results/runs/suite" / folder.relative_to("fresh"))


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ([], [], "kept no checkpoint"),
        (["--keep", "--eval-every", 40], ["--eval-every", 50], "a multiple of 40"),
        (["--keep"], ["--keep-policies", 30], "did not keep its policy at step 30"),
    ],
)
def test_an_obstacle_is_named_and_the_folder_is_left_alone(first, second, message, capsys):
    train("sac", 100, "a", *first)
    before = outputs("a")
    train("sac", 200, "a", *second, code=2)
    assert message in capsys.readouterr().err and outputs("a") == before


@pytest.mark.parametrize("use", ["run.steps", "run.setup.steps", "run.remaining()"])
def test_a_users_own_use_of_the_budget_is_noticed(use, capsys):
    code = (ALGORITHM_FOLDER / "sac.py").read_text()
    marker = "    replay = Replay("
    Path("sac.py").write_text(code.replace(marker, f"    total = {use}\n{marker}"))
    train("sac.py", 100, "a", "--keep")
    train("sac.py", 200, "a", code=2)
    line = code[: code.index(marker)].count("\n") + 1
    assert f"cannot be extended, because line {line} of sac.py" in capsys.readouterr().err
    assert not Path("a/checkpoint.pt").exists()


def test_a_schedule_of_fixed_length_is_no_obstacle():
    for steps, out in ((300, "a"), (600, "a"), (600, "b")):
        train("ppo", steps, out, "--keep", decay_learning_rate=True, decay_steps=1000)
    assert outputs("a") == outputs("b") and "extended" in Path("a/log.txt").read_text()


def test_a_damaged_shorter_run_costs_only_time(capsys):
    train("sac", 100, "a", "--keep")
    Path("a/checkpoint.pt").write_bytes(b"junk")
    for out in "ab":
        train("sac", 200, out)
    assert "started again from step 0" in capsys.readouterr().err and outputs("a") == outputs("b")
