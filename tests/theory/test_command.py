"""`policybench theory`: its report, its exit codes and its errors."""

from pathlib import Path

import pandas as pd
import pytest

from policybench.cli import main
from policybench.theory.estimation.shipped import vpg
from policybench.theory.overestimation import read_study

COIN = """\
gamma = 0.8
horizon = 3
start = { here = 1 }
terminal = ["out"]
[states.here]
stay = { reward = 1, next = { here = 0.5, out = 0.5 } }
leave = { reward = 2, next = { out = 1 } }
"""

FLAT = COIN.replace("reward = 1, ", "").replace("reward = 2, ", "")


def test_a_report_on_a_user_s_mdp_and_study(policybench, tmp_path, runs):
    (tmp_path / "<b>$x^$.toml").write_text(COIN)
    arguments = "--mdp", "<b>$x^$.toml", "--episodes", 1000, "--study", runs
    done = policybench("theory", *arguments, "--store-study", "kept")
    assert done.stderr == ""
    out = tmp_path / "reports/local/theory"
    html = (out / "index.html").read_text()
    assert "&lt;b&gt;$x^$.toml: 2 states, 2 actions, γ = 0.8, at most 3 steps" in html
    assert "23 of 23 identities hold" in html
    assert "23 of 23 sampled means lie within" in html
    assert "at 302 of 302 points" in html
    assert "ddpg overestimates" in html
    assert " nan" not in html
    assert len(list(out.glob("figures/*.png"))) == 10
    pd.testing.assert_frame_equal(read_study(tmp_path / "kept").values, read_study(runs).values)


def test_a_sample_without_the_rare_reward_that_matters_is_inconclusive(in_scratch_folder, capsys):
    lottery = COIN.replace("{ out = 1 }", "{ out = 0.999999, won = 0.000001 }") + (
        "[states.won]\n"
        "stay = { reward = 1e6, next = { out = 1 } }\n"
        "leave = { next = { out = 1 } }\n"
    )
    Path("lottery.toml").write_text(lottery)
    assert main(["theory", "--mdp", "lottery.toml", "--episodes", "1000", "--out", "out"]) == 3
    assert capsys.readouterr().err.startswith("Inconclusive")
    assert "Do not trust the sampled values" in Path("out/report.md").read_text()


def test_a_biased_estimator_fails_and_is_named(in_scratch_folder, monkeypatch, capsys):
    monkeypatch.setattr(vpg, "policy_loss", lambda log_probs, a: -(log_probs * a.abs()).mean())
    assert main(["theory", "--mdp", "chain", "--episodes", "1000", "--out", "out"]) == 1
    assert capsys.readouterr().err.splitlines() == [
        "Failed against exact answers:",
        "  vpg: GAE(0.5), in pieces",
        "  vpg: GAE(1), inexact V",
    ]
    report = Path("out/report.md").read_text()
    assert "21 of 23 estimators equal" in report
    assert report.count("FAILS") == report.count("MISSES") == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--mdp", "gridwold"], "the nearest is 'gridworld'"),
        (["--mdp", "missing.toml"], "cannot read missing.toml"),
        (["--mdp", "flat.toml"], "no gradient to estimate"),
        (["--episodes", "10"], "from 1000 to 100000"),
        (["--study", "missing"], "cannot read missing"),
        (["--store-study", "kept"], "name them with --study"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(
    monkeypatch, tmp_path, capsys, arguments, message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "flat.toml").write_text(FLAT)
    assert main(["theory", *arguments]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert [path.name for path in tmp_path.iterdir()] == ["flat.toml"]


def test_a_refused_mdp_stores_no_study(in_scratch_folder, runs):
    Path("flat.toml").write_text(FLAT)
    assert (
        main(["theory", "--mdp", "flat.toml", "--study", str(runs), "--store-study", "kept"]) == 2
    )
    assert not Path("kept").exists()
