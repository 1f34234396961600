"""The main figure, the user's choices, and published results beside their runs."""

import numpy as np
import pandas as pd
import pytest
from score_files import write_table

from policybench.analysis.lineup import smoothed
from policybench.cli import main
from policybench.reporting.style import style_of

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

CHOICES = """
algorithms = ["b_2", "a"]
published = ["sac@crossq_paper"]
until = 100_000
smoothing = 60_000
names = { a = "Mine & 100%", Hopper-v5 = "Hopper" }
colours = { a = "red" }
"""


@pytest.fixture(autouse=True)
def scores(tmp_path, monkeypatch):
    monkeypatch.setenv("POLICYBENCH_CACHE", str(tmp_path / "cache"))
    curves = [
        {25_000: 100 + seed, 50_000: 700 + seed, 75_000: 400 + seed, 100_000: 900 + seed, 10**6: 0}
        for seed in range(5)
    ]
    write_table(tmp_path / "s.csv", {(name, "Hopper-v5"): curves for name in ("a", "b_2", "c")})


def test_a_figure_file_chooses_what_is_shown_and_the_caption_says_so(tmp_path):
    (tmp_path / "figure.toml").write_text(CHOICES)
    assert main(["report", "s.csv", "--figure", "figure.toml", "--out", "out"]) == 0
    out = tmp_path / "out"

    drawn = pd.read_csv(out / "figures/main.csv").groupby("algorithm", sort=False)
    assert drawn.size().index.tolist() == [
        "b_2",
        "Mine & 100%",
        "SAC (CrossQ paper)",
    ]
    assert drawn.get_group("b_2")["estimate"].tolist() == pytest.approx(
        [102, 402, 668.667, 902], 1e-4
    )
    # CrossQ's authors give 1103.4 ± 387.7 over ten seeds at this step.
    theirs = drawn.get_group("SAC (CrossQ paper)").iloc[-1]
    assert [*theirs[["step", "estimate", "high"]]] == pytest.approx([99_996, 1103.4, 1491.1])
    table = pd.read_csv(out / "with-published.csv")
    assert table["seeds"].tolist() == [5, 5, 10] and table["run_on"].iloc[-1] == "Hopper-v4"

    caption = (out / "figures/main.tex").read_text()
    for words in ("over 60,000 steps", "cut at 100,000", "run on v4 where ours are on v5"):
        assert words in caption
    assert r"\cite{haarnoja2018sac,bhatt2024crossq}: 10 seeds" in caption
    assert (out / "references.bib").read_text().count("@misc{") == 2
    assert r"Mine \& 100\%" in (out / "tables/with-published.tex").read_text()
    opening = (out / "report.md").read_text().partition("## ")[0]
    assert "![main](figures/main.png)" in opening and "highest normalised mean" in opening


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--algorithms", "d"], "unknown algorithm"),
        (["--tasks", "Hopper-v4"], "Hopper-v5"),
        (["--names", "d=D"], "under names"),
        (["--names", "a=c"], "both be named"),
        (["--colours", "a=reddish"], "no colour"),
        (["--published", "dreamerv3"], "no published result on Hopper-v5"),
    ],
)
def test_a_choice_that_cannot_be_met_is_refused(options, words, capsys, tmp_path):
    assert main(["report", "s.csv", "--out", "out", *options]) == 2
    assert words in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_smoothing_keeps_a_straight_line_and_both_ends():
    generator, steps = np.random.default_rng(0), np.arange(50.0) * 10
    for window in generator.integers(1, 1000, 20):
        noise = generator.normal(size=50)
        assert smoothed(steps, 3 * steps + 1, window) == pytest.approx(3 * steps + 1)
        assert smoothed(steps, noise, window)[[0, -1]] == pytest.approx(noise[[0, -1]])


def test_a_colour_is_the_same_in_every_process():
    assert style_of("FlashSAC")["color"] == "#4363d8"


def test_only_the_shown_runs_need_a_score_up_to_the_cut(tmp_path, capsys):
    cells = {("early", "T-v0"): [{10: 1, 30: 2}], ("late", "T-v0"): [{30: 2}]}
    write_table(tmp_path / "cut.csv", cells)
    command = ["report", "cut.csv", "--until", "20", "--out", "out"]
    assert main(command) == 2
    assert "late on T-v0 has no score up to step 20" in capsys.readouterr().err
    assert main([*command, "--algorithms", "early"]) == 0
    assert "| early | 10 | 1.00 |" in (tmp_path / "out/report.md").read_text()
