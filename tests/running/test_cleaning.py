"""Pilots, and `policybench clean`."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from policybench.cli import main
from policybench.paths import ALGORITHMS
from policybench.storage import run_folders
from policybench.storage.records import Status, write_record

pytestmark = pytest.mark.usefixtures("in_scratch_folder")


def train(steps, *more, name="a2c"):
    options = f"--task CartPole-v1 --steps {steps} --eval-every 100 --eval-episodes 1"
    assert main(["train", name, *options.split(), *more]) == 0


def budgets():
    return sorted(run.record.steps for run in run_folders.find_runs(Path("results")))


def test_a_pilot_says_what_it_hides_and_clean_spares_that(capsys):
    train(100)
    train(300)
    assert "hides" not in capsys.readouterr().err
    train(200)
    hidden = "hides 1 complete run of a2c on CartPole-v1 with 300 steps, in results/runs/train/"
    assert hidden in capsys.readouterr().err
    assert main(["status"]) == 0
    assert hidden in capsys.readouterr().out

    assert main(["clean"]) == 0
    [stale] = [run for run in run_folders.find_runs(Path("results")) if run.record.steps == 100]
    size = sum(path.stat().st_size for path in stale.folder.iterdir())
    assert f"1 stale run, {size / 1000:.1f} kB; --delete" in capsys.readouterr().out
    assert budgets() == [100, 200, 300]
    assert main(["clean", "--delete"]) == 0
    assert budgets() == [200, 300] and not stale.folder.parent.exists()


def test_only_our_files_of_idle_runs_inside_the_folder_are_removed(capsys):
    shutil.copy(ALGORITHMS / "a2c.py", "mine.py")
    for out in ("results/shared", "results/busy", "elsewhere"):
        train(100, "--out", out, "--keep-policies", "0", "--tensorboard", name="mine.py")
    Path("results/link").symlink_to(Path("elsewhere").absolute())
    own = ["notes.txt", "policies/best.pt", "tensorboard/mine", "wandb/mine"]
    Path("results/shared/wandb").mkdir()
    for name in own:
        Path("results/shared", name).write_text("mine")
    with Path("mine.py").open("a") as file:
        file.write("\nEDITED = True\n")

    assert main(["clean", "results", "--replaced", "--delete"]) == 0
    assert "Removed 0 stale runs" in capsys.readouterr().out
    with run_folders.lock(Path("results/busy")):
        assert main(["clean", "results", "--delete"]) == 0
    assert "changes to the file mine.py" in capsys.readouterr().out
    left = [path for path in Path("results/shared").rglob("*") if path.is_file()]
    assert sorted(str(path.relative_to("results/shared")) for path in left) == own
    assert all(run_folders.is_complete(Path(out)) for out in ("results/busy", "elsewhere"))


def test_unfinished_work_and_what_it_rests_on_are_spared(capsys):
    fixed_rate = ["--keep", "--set", "decay_learning_rate=false"]
    train(200, *fixed_rate)
    train(400, *fixed_rate)
    [long] = [run for run in run_folders.find_runs(Path("results")) if not run.superseded]
    write_record(long.folder, replace(long.record, status=Status.INTERRUPTED))
    assert main(["clean", "--delete"]) == 0
    assert budgets() == [200, 400]
    train(100)
    assert "hides 1 unfinished run" in capsys.readouterr().err
    assert main(["clean", "--delete"]) == 0
    assert budgets() == [100, 200, 400]


def test_a_run_that_another_starts_from_is_spared(capsys):
    train(100)
    [first] = run_folders.find_runs(Path("results"))
    train(100, "--start-from", str(first.folder))
    assert main(["clean", "--delete"]) == 0
    assert "starts from its policy" in capsys.readouterr().out and budgets() == [100, 100]


def test_a_run_that_was_extended_in_place_is_removed(capsys):
    for steps in (200, 400):
        train(
            steps, "--out", "a", "--set", "decay_learning_rate=false", *["--keep"] * (steps < 400)
        )
    assert main(["clean", "a", "--delete"]) == 0
    assert not Path("a/steps-200").exists() and run_folders.is_complete(Path("a"))
    train(400, "--out", "a", "--keep", "--set", "decay_learning_rate=false")
    assert "it ended without --keep" in capsys.readouterr().err
