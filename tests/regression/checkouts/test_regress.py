"""`regress`: real edits in a real repository, and the rounds and timing on scripted runs."""

import json
import shutil
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest
from result_helpers import provenance

from policybench.analysis.results import tabulate
from policybench.paths import ALGORITHMS, BENCHMARKS, PACKAGE
from policybench.regression.checkouts.bases import Stored, suite_of
from policybench.regression.checkouts.sequential import regress
from policybench.regression.checkouts.speed import Timing, compare_speed
from policybench.regression.checkouts.trees import Selection
from policybench.storage.run_results import RunResult, untimed_curve

SUITE = """
algorithms = ["a2c", "vpg", "reinforce"]
tasks = ["CartPole-v1"]
steps = 100
evaluations = 1
eval_episodes = 1
[settings.reinforce]
gamma = 0.99
"""


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    command = ["git", *identity, "-c", "commit.gpgsign=false", *arguments]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.fixture
def repository(tmp_path):
    for source, name in [(PACKAGE, "src/policybench"), (ALGORITHMS, ""), (BENCHMARKS, "")]:
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(source, tmp_path / (name or source.name), ignore=ignore)
    (tmp_path / "tiny.toml").write_text(SUITE)
    git(tmp_path, "init", "-q")
    git(tmp_path, "add", ".")
    git(tmp_path, "commit", "-qm", "base")
    return tmp_path


def test_real_edits(policybench, repository, tmp_path_factory):
    edit(repository / "algorithms/a2c.py", "\ndef train(", "\n# A comment is no code.\ndef train(")
    sleepy = 'def train(config: Config, run: Run) -> None:\n    __import__("time").sleep(0.01)\n'
    edit(repository / "algorithms/vpg.py", sleepy.splitlines(keepends=True)[0], sleepy)
    edit(repository / "tiny.toml", "gamma = 0.99", "hidden_sizes = [8]")
    status = git(repository, "status", "--porcelain")
    options = ["--suite", "tiny.toml", "--max-seeds", 3, "--out", tmp_path_factory.mktemp("out")]

    done = policybench("regress", *options, "--json", code=3)

    record = json.loads(done.stdout)
    found = {c["algorithm"]: (c["verdict"], c["seeds"]["candidate"]) for c in record["cells"]}
    assert found == {
        "a2c": ("identical", 0),
        "vpg": ("identical", 3),
        "reinforce": ("inconclusive", 3),
    }
    assert {speed["algorithm"] for speed in record["speeds"]} == {"vpg", "reinforce"}
    cache = repository / "results/runs/.regress"
    codes = {json.loads(path.read_text())["code"] for path in cache.glob("*/vpg/*/*/*/run.json")}
    assert len(codes) == 2  # each side ran its own file
    assert git(repository, "status", "--porcelain") == status


def test_an_unknown_base_is_refused(policybench):
    assert "neither a git commit" in policybench("regress", "--base", "nope", code=2).stderr


class Scripted:
    """Stands in for a tree: scores by task, and a log of what it was asked to train."""

    def __init__(self, levels, stream):
        self.levels, self.stream, self.asked = levels, stream, []
        self.keys = [("ppo", task) for task in levels]
        self.tree = SimpleNamespace(experiments=dict.fromkeys(self.keys, str(stream)))

    def results(self, keys, seeds):
        self.asked.append((seeds, [task for _, task in keys]))
        noise = np.random.default_rng([1000, self.stream]).normal(0, 1, (seeds, 1))
        record = provenance(experiment=str(self.stream), suite="mine")
        return tabulate(
            [
                RunResult(
                    *key, seed, 1, untimed_curve([1], self.levels[key[1]] + row), provenance=record
                )
                for key in keys
                for seed, row in enumerate(noise)
            ]
        )


def against_stored(levels, stream=1, max_seeds=20, tasks=None):
    before = Scripted({"A": 100, "B": 100}, stream=0)
    base = Stored(before.results(before.keys, 40), Selection("mine", None, tasks))
    candidate = Scripted(levels, stream)
    return regress(base, candidate, {"A": 0, "B": 0}, 0.2, max_seeds), candidate.asked


def test_a_regression_stops_the_rounds():
    comparison, asked = against_stored({"A": 100, "B": 50})
    assert comparison.verdict == "regressed"
    assert [seeds for seeds, _ in asked] == [3, 5]


def test_only_undecided_cells_get_more_seeds():
    comparison, asked = against_stored({"A": 100, "B": 91}, max_seeds=40)
    assert comparison.verdict == "pass"
    assert asked[-2:] == [(20, ["A", "B"]), (40, ["B"])]


def test_the_cap_leaves_it_inconclusive():
    comparison, asked = against_stored({"A": 100, "B": 100}, max_seeds=7)
    assert (comparison.verdict, asked[-1][0]) == ("inconclusive", 7)


def test_the_stored_experiment_itself_is_not_trained():
    comparison, asked = against_stored({"A": 100, "B": 100}, stream=0)
    assert (comparison.verdict, asked) == ("identical", [])


def test_a_cell_dropped_from_the_suite_cannot_pass():
    assert against_stored({"A": 100})[0].verdict == "inconclusive"
    assert against_stored({"A": 100}, tasks=["A"])[0].verdict == "pass"


def test_stored_results_name_their_suite():
    scripted = Scripted({"A": 1}, stream=0)
    assert suite_of(scripted.results(scripted.keys, 1)) == "mine"
    assert suite_of(None) == "regress"


def timed(generator, load, cpu=1, sleep=0):
    """Other work stretches the CPU time by a random factor, but not a sleep."""
    return lambda: Timing(cpu * generator.uniform(1, load) + sleep, cpu)


@pytest.mark.parametrize(
    ("load", "change", "low", "high"),
    [
        (1.05, {}, 0, 0),
        (4, {}, 0, 0.035),
        (1.05, {"sleep": 0.4}, 1, 1),
        (1.05, {"cpu": 1.4}, 1, 1),
        (2, {"sleep": 1}, 0.95, 1),
    ],
)
def test_slowdowns_are_told_from_load(load, change, low, high):
    generator = np.random.default_rng(1000)
    base, candidate = timed(generator, load), timed(generator, load, **change)
    flags = [compare_speed("a", "t", base, candidate).slowdown for _ in range(1000)]
    assert low <= np.mean(flags) <= high


def test_a_quiet_machine_needs_one_pair():
    speed = compare_speed("a", "t", lambda: Timing(2, 2), lambda: Timing(2.2, 2.2))
    assert (speed.pairs, speed.ratio, speed.slowdown) == (1, 1.1, False)
