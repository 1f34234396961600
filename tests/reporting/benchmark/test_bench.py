import json

import pytest

from policybench import load_results

# No task of these names exists, so a suite that reaches planning is refused for that reason.
MISSING_TASKS = [f"Missing{number}-v0" for number in range(101)]
MANY_TASKS = f'algorithms = ["ppo"]\ntasks = {json.dumps(MISSING_TASKS)}\nsteps = 100'
MANY_VARIANTS = f"""
algorithms = ["ppo"]
tasks = ["Missing0-v0"]
steps = 100

[[variants]]
name = "ppo"
algorithm = "ppo"
grid = {{ epochs = {list(range(1, 101))} }}
"""


@pytest.mark.parametrize(
    ("suite", "options", "size"),
    [
        (MANY_VARIANTS, [], "101 and 1"),
        (MANY_TASKS, [], "1 and 101"),
        (MANY_VARIANTS, ["--algorithms", "ppo", "--tasks", *MISSING_TASKS], "1 and 101"),
    ],
    ids=["variants", "tasks", "tasks from the command"],
)
def test_a_suite_too_large_to_report_is_refused_before_planning(
    policybench, tmp_path, suite, options, size
):
    (tmp_path / "suite.toml").write_text(suite)
    [error] = policybench("bench", "suite.toml", *options, code=2).stderr.splitlines()
    assert f"at most 100 algorithms and 100 tasks, not {size};" in error
    assert "--no-report" in error
    assert [path.name for path in tmp_path.iterdir()] == ["suite.toml"]


@pytest.mark.parametrize(
    "options", [["--no-report"], ["--tasks", *MISSING_TASKS[:100]]], ids=["no report", "narrowed"]
)
def test_it_goes_on_to_planning_without_a_report_or_when_narrowed(policybench, tmp_path, options):
    (tmp_path / "suite.toml").write_text(MANY_TASKS)
    assert "unknown task" in policybench("bench", "suite.toml", *options, code=2).stderr


def test_parts_of_a_suite_join_to_give_the_whole(policybench, tmp_path):
    (tmp_path / "suite.toml").write_text(
        'algorithms = ["reinforce"]\ntasks = ["CartPole-v1"]\n'
        "steps = 600\nevaluations = 1\nseeds = 2\nfirst_seed = 1"
    )
    bench = ("bench", "suite.toml", "--no-report", "--results")
    policybench(*bench, "whole", "--first-seed", "0", "--seeds", "3")
    policybench(*bench, "later")
    policybench(*bench, "first", "--first-seed", "0", "--seeds", "1")
    policybench("baseline", "later", "--out", "joined")
    policybench("baseline", "joined", "first", "--out", "joined")

    joined, whole = (load_results(tmp_path / name) for name in ("joined", "whole"))
    assert joined["seed"].unique().tolist() == [0, 1, 2]
    assert joined.drop(columns="cpu_seconds").equals(whole.drop(columns="cpu_seconds"))
    assert '"--seeds", "1", "--first-seed", "0"' in (tmp_path / "joined/baseline.json").read_text()
