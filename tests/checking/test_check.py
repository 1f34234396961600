import pytest
from training_helpers import ALGORITHMS, ON_POLICY

from policybench.cli import main
from policybench.paths import ALGORITHMS as FOLDER


@pytest.mark.parametrize("name", ALGORITHMS)
def test_every_algorithm_passes(name, capsys):
    assert main(["check", name]) == 0, capsys.readouterr().out
    assert capsys.readouterr().out.count("pass  ") == (14 if name in ON_POLICY else 7)


# The algorithm, the text to replace, its replacement, and what the failure must say.
PLANTED = {
    "truncation as terminal": (
        "ppo",
        "rollout.terminated",
        "rollout.last",
        "truncation is taken as terminal",
    ),
    "the same off-policy": (
        "td3",
        "batch.terminated",
        "batch.terminated + batch.truncated",
        "truncation is taken",
    ),
    "the same without a critic": (
        "reinforce",
        "rollout.terminated",
        "rollout.last",
        "truncation is taken",
    ),
    "flipped advantage": (
        "a2c",
        "-(log_probs * advantages)",
        "(log_probs * advantages)",
        "sign of the advantage",
    ),
    "unseeded stream": (
        "a3c",
        "run.sampling",
        "__import__('numpy').random.default_rng()",
        "an unseeded random stream",
    ),
    "no discount": ("reinforce", "(gamma * (1 - last))", "(1 - last)", "the discount is missing"),
    "forgotten state": (
        "reinforce",
        "optimizer, seen_returns)",
        "optimizer)",
        "not passed to run.iterations",
    ),
}


@pytest.mark.parametrize("fault", PLANTED)
def test_a_planted_fault_fails_with_its_cause(fault, tmp_path, capsys):
    name, right, wrong, cause = PLANTED[fault]
    source = (FOLDER / f"{name}.py").read_text()
    assert right in source
    (tmp_path / "mine.py").write_text(source.replace(right, wrong))
    assert main(["check", str(tmp_path / "mine.py")]) == 1
    assert cause in capsys.readouterr().out
