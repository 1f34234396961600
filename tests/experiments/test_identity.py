"""Which edits make a run stale, and which do not."""

from pathlib import Path

import pandas as pd
import pytest
from command_helpers import outputs, write_suite

from policybench.cli import main
from policybench.experiments.planning import plan
from policybench.paths import ALGORITHMS
from policybench.storage.run_folders import find_runs

pytestmark = pytest.mark.usefixtures("in_scratch_folder")


def test_only_what_an_edit_affects_is_trained_again(policybench):
    source = (ALGORITHMS / "reinforce.py").read_text()
    Path("helper.py").write_text("SIGN = -1")
    source = source.replace("return -(log", "return SIGN * (log")
    source = source.replace("import torch\n", "import torch\nfrom helper import SIGN\n")
    Path("mine.py").write_text(source)
    write_suite(["reinforce", "mine.py"])

    def bench(*more):
        return policybench("bench", "suite.toml", "--results", "runs", *more).stderr

    assert "0 of 4 runs are already done" in bench("--no-report", "--jobs", "2")
    runs = {(run.record.label, run.record.seed): run.folder for run in find_runs(Path("runs"))}
    assert (
        outputs(runs["mine", 0]) == outputs(runs["reinforce", 0]) != outputs(runs["reinforce", 1])
    )
    main(["train", "reinforce", "--task", "CartPole-v1", "--steps", "200", "--out", "alone"])
    assert outputs("alone")["policy.pt"] == outputs(runs["mine", 0])["policy.pt"]

    Path("mine.py").write_text("# A comment.\n" + source.replace("Williams", "R. J. Williams"))
    assert "4 of 4 runs are already done" in bench("--no-report")

    Path("helper.py").write_text("SIGN = 1")
    assert (
        "2 done, 0 running, 0 interrupted, 0 failed, 2 stale"
        in policybench("status", "runs").stdout
    )
    assert "2 of 4 runs are already done" in bench("--out", "report")
    assert Path("report/index.html").exists()

    from policybench import load_results

    scores = load_results("runs").set_index(["algorithm", "seed"]).sort_index()
    [current] = [r for r in find_runs(Path("runs/mine")) if not r.superseded and r.record.seed == 0]
    assert current.folder != runs["mine", 0] and len(scores) == 12
    assert list(scores.loc["mine", 0]["return"]) == list(
        pd.read_csv(current.folder / "evaluations.csv")["return"]
    )


def edited_reinforce(name, first_lines):
    Path(name).write_text(first_lines + "\n" + (ALGORITHMS / "reinforce.py").read_text())


def test_a_docstring_counts_if_the_code_reads_it():
    edited_reinforce("mine.py", "import options; RATE = float(options.__doc__)")
    experiments = set()
    for rate in (1, 2):
        Path("options.py").write_text(f'"""{rate}"""')
        experiments.add(plan("mine.py", "CartPole-v1", [0], 100)[0].experiment)
    assert len(experiments) == 2


def test_a_variable_that_one_algorithm_sets_does_not_reach_another(policybench):
    edited_reinforce("setter.py", "import os; os.environ['GAIN'] = '5'")
    edited_reinforce("reader.py", "import os; print('gain', os.environ.get('GAIN'))")
    write_suite(["setter.py", "reader.py"])
    policybench("bench", "suite.toml", "--no-report", "--seeds", 1, "--results", "runs")
    [run] = find_runs(Path("runs/reader"))
    assert (run.folder / "log.txt").read_text() == "gain None\n"
    assert "2 done" in policybench("status", "runs").stdout


def test_a_file_that_pytorch_maps_counts_and_a_pool_does_not_hang(policybench):
    pool = "import multiprocessing, torch\nwith multiprocessing.Pool(1) as pool: pool.apply_async(__import__('time').sleep, [999])"
    edited_reinforce("mine.py", pool + "\ntorch.from_file('w' + str(0) + '.bin', size=1)")
    Path("w0.bin").write_bytes(b"1234")
    policybench("train", "mine.py", "--task", "CartPole-v1", "--steps", 100, "--out", "run")
    Path("w0.bin").write_bytes(b"4321")
    assert "w0.bin" in policybench("status", "run").stdout
