"""`policybench regress`, on real edits in a real repository."""

import json
import shutil
import subprocess

import pytest

from policybench.cli import main
from policybench.paths import ALGORITHMS, BENCHMARKS, PACKAGE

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
    for speed in record["speeds"]:
        assert speed.keys() == {"algorithm", "task", "ratio", "pairs", "slowdown"}
    assert {speed["algorithm"] for speed in record["speeds"]} == {"vpg", "reinforce"}
    cache = repository / "results/runs/.regress"
    codes = {json.loads(path.read_text())["code"] for path in cache.glob("*/vpg/*/*/*/run.json")}
    assert len(codes) == 2  # each side ran its own file
    assert git(repository, "status", "--porcelain") == status


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--base", "nope"], "neither a git commit"),
        (["--max-seeds", "2"], "at least 3"),
        (["--out", "tiny.toml"], "is a file"),
        (["--anchors", "lost.toml"], "cannot read lost.toml"),
    ],
)
def test_bad_options_are_refused_before_training(repository, monkeypatch, capsys, options, message):
    monkeypatch.chdir(repository)
    assert main(["regress", "--suite", "tiny.toml", *options]) == 2
    assert message in capsys.readouterr().err
    assert not (repository / "results").exists()
