"""`policybench theory`, and the training study behind its last figure."""

import pandas as pd
import pytest

from policybench.cli import main
from policybench.errors import UsageError
from policybench.experiments.planning import SuiteOptions, plan_suite
from policybench.experiments.suites import load_suite
from policybench.reporting.page import Page
from policybench.storage.records import RunRecord, Status, Timing, description_of, write_record
from policybench.storage.run_folders import OUTPUTS, folder_of
from policybench.theory.estimation.setting import EstimationSetting
from policybench.theory.estimation.shipped import vpg
from policybench.theory.examples import chain, load_mdp
from policybench.theory.overestimation import FORMAT_LINE, TABLE, read_study, store_study
from policybench.theory.sections import checks
from policybench.theory.sections.overestimation import add_overestimation

COIN = """\
gamma = 0.8
horizon = 3
start = { here = 1 }
terminal = ["out"]
[states.here]
stay = { reward = 1, next = { here = 0.5, out = 0.5 } }
leave = { reward = 2, next = { out = 1 } }
"""


def made_up_runs(folder, biases):
    """Run folders whose critics are off by the given amount, give or take 1 between seeds."""
    suite = load_suite("overestimation")
    for job in plan_suite(suite, SuiteOptions(algorithms=list(biases), seeds=3, steps=30)):
        run = folder_of(job, folder)
        run.mkdir(parents=True)
        timing = Timing(0, 0, 0, evaluations=[0.0] * 3)
        write_record(
            run, RunRecord(status=Status.COMPLETE, step=30, timing=timing, **description_of(job))
        )
        for name in OUTPUTS:
            (run / name).write_text("unused")
        estimate = -100 + biases[job.label] + job.seed - 1
        table = {"step": [10, 20, 30], "return": -200.0, "value_estimate": [0, 0, estimate]}
        pd.DataFrame(table).assign(value_monte_carlo=-100.0).to_csv(run / OUTPUTS[0], index=False)
    return folder


@pytest.fixture
def runs(tmp_path):
    return made_up_runs(tmp_path / "runs", {"ddpg": 10, "td3": -5, "td3 no delay": -20})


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


def test_a_sample_without_the_rare_reward_that_matters_is_not_trusted(tmp_path):
    lottery = COIN.replace("{ out = 1 }", "{ out = 0.999999, won = 0.000001 }") + (
        "[states.won]\n"
        "stay = { reward = 1e6, next = { out = 1 } }\n"
        "leave = { next = { out = 1 } }\n"
    )
    (tmp_path / "lottery.toml").write_text(lottery)
    assert not EstimationSetting(
        load_mdp(str(tmp_path / "lottery.toml")), 1000, seed=0
    ).representative
    assert EstimationSetting(chain(), 1000, seed=0).representative


def test_a_biased_estimator_is_named(monkeypatch):
    monkeypatch.setattr(vpg, "policy_loss", lambda log_probs, a: -(log_probs * a.abs()).mean())
    biased, missed = checks.add_estimators(Page("test"), EstimationSetting(chain(), 1000, seed=0))
    assert biased == missed == ["vpg: GAE(0.5), in pieces", "vpg: GAE(1), inexact V"]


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
    (tmp_path / "flat.toml").write_text(
        COIN.replace("reward = 1, ", "").replace("reward = 2, ", "")
    )
    assert main(["theory", *arguments]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert [path.name for path in tmp_path.iterdir()] == ["flat.toml"]


def test_the_findings_follow_the_data(tmp_path, runs):
    page = Page("test")
    add_overestimation(page, read_study(runs))
    html = page.write(tmp_path / "out").read_text().replace("&#39;", "'")
    # The seeds are 1 apart, so the margin is t(2) / √3 = 2.48.
    assert "ddpg overestimates: +10.0 [+7.5, +12.5]. Its bias is above td3's" in html
    assert "td3 underestimates: −5.0 [−7.5, −2.5]." in html
    assert "below td3's, against the textbook; paired by seed, the difference is −15.0" in html


def test_a_study_with_a_gap_is_refused(tmp_path, runs):
    store_study(read_study(runs), tmp_path / "kept")
    table = tmp_path / "kept" / TABLE
    table.write_text("".join(table.read_text().splitlines(keepends=True)[:-1]))
    with pytest.raises(UsageError, match="lacks value_estimate"):
        read_study(tmp_path / "kept")
    table.write_text(FORMAT_LINE.replace("1", "2"))
    with pytest.raises(UsageError, match="not a stored study of format 1"):
        read_study(tmp_path / "kept")
    next(runs.rglob("policy.pt")).unlink()
    with pytest.raises(UsageError, match="not complete"):
        read_study(runs)


@pytest.mark.parametrize("name", [TABLE, "baseline.json"])
def test_storing_a_study_replaces_nothing_else(tmp_path, runs, name):
    (tmp_path / "kept").mkdir()
    (tmp_path / "kept" / name).write_text("mine")
    with pytest.raises(UsageError):
        store_study(read_study(runs), tmp_path / "kept")
    assert [path.read_text() for path in (tmp_path / "kept").iterdir()] == ["mine"]


def test_each_variant_of_the_suite_differs_from_td3_in_one_option():
    configs = {
        job.label: job.config
        for job in plan_suite(load_suite("overestimation"), SuiteOptions(seeds=1))
    }
    changes = [
        [key for key, value in config.items() if value != configs["td3"][key]]
        for config in configs.values()
    ]
    assert changes == [[], [], ["clipped_double_q"], ["smoothing_noise"], ["policy_delay"]]
    assert configs["td3"]["measure_value_bias"]
