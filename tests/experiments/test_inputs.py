"""What a run reads besides its algorithm's file, and what follows when that changes."""

import os
import shutil
import sys
from importlib import metadata
from pathlib import Path
from threading import Event

import gymnasium
import numpy as np
import pytest
import torch

from policybench.cli import main
from policybench.experiments import changes, versions
from policybench.experiments.changes import InputCheck
from policybench.experiments.planning import plan
from policybench.experiments.task_checks import check_task
from policybench.paths import ALGORITHMS
from policybench.running.execution import execute
from policybench.running.messages import Execution
from policybench.running.runner import run_jobs
from policybench.storage.records import read_record
from policybench.storage.run_folders import find_runs, folder_of

TASKS = """
import os, subprocess, tempfile
from multiprocessing import Process
from pathlib import Path
import gymnasium, numpy as np
from gymnasium.envs.classic_control import CartPoleEnv
HERE = Path(__file__).parent

class Own(CartPoleEnv):
    def __init__(self):
        super().__init__()
        self.gain = float(os.environ.get("GAIN", 1))
        self.levels = sorted(HERE.glob("levels/*.txt"))
        self.has_override = os.path.exists("override.txt")
        if not Path("cache.npy").exists():
            np.save("cache.npy", np.ones(2))
        np.load("cache.npy")
        count = Path("count.txt")
        count.write_text((count.read_text() if count.exists() else "") + "1")
        subprocess.run(["sh", "solver.sh"])
        Path("solution.txt").read_text()
        child = Process(target=Path("forked.txt").read_text)
        child.start()
        child.join()
        tempfile.TemporaryFile(dir=HERE).close()
        self.steps = 0

    def step(self, action):
        self.steps += 1
        if self.steps == 80:
            import late_task
            self.gain *= float((HERE / "late.txt").read_text())
        with open("steps.log", "a") as log:
            print(self.steps, file=log)
        return super().step(action)

gymnasium.register("Own-v0", Own, max_episode_steps=20)
"""
LATE = """
        if run.step > 20:
            import importlib, os
            importlib.import_module("late_library")
            np.load("prior.npy"), torch.load("teacher.pt"), os.getenv("BONUS")
            torch.save(torch.rand(1), "own.pt"), torch.load("own.pt")
"""
FILES = {
    "tasks.py": TASKS,
    "late_task.py": "A = 1",
    "library/late_library.py": "A = 1",
    "late.txt": "1",
    "forked.txt": "1",
    "solver.sh": "echo $$ > solution.txt",
    "levels/a.txt": "",
}


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)


def write_algorithm():
    source = "import numpy as np, torch\n" + (ALGORITHMS / "a2c.py").read_text()
    loop = next(line for line in source.splitlines() if "in run.iterations(" in line)
    Path("mine.py").write_text(source.replace(loop, loop + LATE))
    np.save("prior.npy", np.ones(2))
    torch.save(torch.ones(2), "teacher.pt")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path / "project/library")])
    yield
    sys.modules.pop("late_library", None)
    forget()


def forget():
    """Each command is a process of its own, and reads the code once."""
    check_task.cache_clear()
    changes._changed_stored_code.cache_clear()


def job_for(algorithm, task, **options):
    forget()
    options = {"eval_every": 200, "eval_episodes": 1, "compiled": False} | options
    [job] = plan(algorithm, task, [0], 200, **options)
    return job


def train(job, folder="run", stop=None):
    outcome = execute(job, Path(folder), Execution(), stop or Event(), lambda _: None)
    assert outcome.error is None
    return outcome


def changes_of(folder="run"):
    forget()
    [run] = find_runs(Path(folder))
    return run.changes(InputCheck())


def test_every_input_is_seen_and_no_output_is(monkeypatch):
    write(FILES)
    write_algorithm()
    monkeypatch.setenv("BONUS", "a secret")
    job = job_for("mine.py", "tasks:Own-v0", settings={"envs": 1})
    train(job)
    train(job, "again")  # rewrites every output
    write({"late_task.py": "# A comment.\nA = 1", "notes.txt": "", "levels/notes.md": ""})
    assert changes_of() == [] and [each.name for each in job.task_code.modules] == ["tasks"]
    assert job_for("mine.py", "tasks:Own-v0", settings={"envs": 1}).experiment == job.experiment

    edited = ["late_task.py", "library/late_library.py", "late.txt", "forked.txt", "solver.sh"]
    for name in [*edited, "prior.npy", "teacher.pt"]:
        before = Path(name).read_bytes()
        Path(name).write_text("A = 2")
        assert changes_of() == [f"the file {Path(name).name}"]
        Path(name).write_bytes(before)
    write({"override.txt": "", "levels/b.txt": ""})
    monkeypatch.setenv("GAIN", "2")
    monkeypatch.setenv("BONUS", "another")
    assert changes_of() == [
        "the file override.txt",
        "the list of files in project/",
        "the variable BONUS",
        "the variable GAIN",
    ]

    assert main(["baseline", "run", "--out", "shared"]) == 0
    shared, record = Path("shared/baseline.json").read_text(), read_record(Path("run"))
    [bonus] = [item.digest for item in record.inputs.items if item.name == "BONUS"]
    assert bonus not in shared and os.getcwd() not in shared  # noqa: PTH109
    assert "a secret" not in Path("run/run.json").read_text()


def write_pendulum():
    xml = (Path(gymnasium.__file__).parent / "envs/mujoco/assets/inverted_pendulum.xml").read_text()
    write(
        {
            "model/main.xml": xml.replace("<worldbody>", '<include file="in.xml"/><worldbody>'),
            "model/in.xml": '<mujoco><option density="0"/></mujoco>',
            "tasks.py": """
import gymnasium
gymnasium.register("Pole-v0", "gymnasium.envs.mujoco.inverted_pendulum_v5:InvertedPendulumEnv",
    max_episode_steps=20, kwargs={"xml_file": "./model/main.xml"})
""",
        }
    )


def test_an_included_xml_retrains_and_undoing_it_does_not(capsys, monkeypatch):
    write_pendulum()

    def is_reused():
        job = job_for("reinforce", "tasks:Pole-v0")
        assert run_jobs([job], Path("runs"), workers=1) == []
        assert "mujoco" in job.versions
        return "1 of 1 runs are already done" in capsys.readouterr().err

    assert not is_reused()
    write({"model/in.xml": '<mujoco><option density="900"/></mujoco>'})
    main(["status", "runs"])
    assert "STALE 1 run of reinforce: changes to the file in.xml" in capsys.readouterr().out
    assert not is_reused()
    assert len({(run.folder / "policy.pt").read_bytes() for run in find_runs(Path("runs"))}) == 2

    write_pendulum()
    write({"tasks.py": Path("tasks.py").read_text() + 'gymnasium.register("New-v0", "a:B")'})
    assert is_reused()

    # A copy of the project reuses the runs, and then follows its own files.
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry != str(Path.cwd())])
    monkeypatch.chdir(shutil.copytree(".", "../copy"))
    assert is_reused()
    write({"model/in.xml": '<mujoco><option density="5"/></mujoco>'})
    assert changes_of(folder_of(job_for("reinforce", "tasks:Pole-v0"), Path("runs"))) == [
        "the file in.xml"
    ]


class StopAfter(Event):
    def __init__(self, iterations):
        super().__init__()
        self.left = iterations

    def is_set(self):
        self.left -= 1
        return self.left < 0


@pytest.mark.parametrize("edited", [False, True])
def test_a_checkpoint_is_not_resumed_across_a_change(edited):
    write(FILES)
    write_algorithm()
    job = job_for("mine.py", "CartPole-v1", settings={"envs": 4})
    assert train(job, stop=StopAfter(1)).ending == "interrupted"
    if edited:
        np.save("prior.npy", np.zeros(2))
    notes = train(job).notes
    assert any("changes to the file prior.npy" in note for note in notes) == edited
    assert ("resumed at step" in Path("run/log.txt").read_text()) != edited
    assert changes_of() == []


def test_a_folder_with_a_run_on_other_data_is_refused(capsys):
    write(FILES)
    write_algorithm()
    command = ["train", "mine.py", "--task", "CartPole-v1", "--steps", "200", "--no-compile"]
    command += ["--eval-every", "200", "--eval-episodes", "1", "--out", "run"]
    assert main(command) == 0
    np.save("prior.npy", np.zeros(2))
    assert main(command) == 2
    assert "it differs in the file prior.npy" in capsys.readouterr().err


def test_status_names_a_changed_option(capsys):
    command = ["train", "reinforce", "--task", "CartPole-v1", "--steps", "50", "--no-compile"]
    for gamma in ("0.9", "0.8"):
        assert main([*command, "--eval-every", "50", "--set", f"gamma={gamma}"]) == 0
    main(["status"])
    assert "STALE 1 run of reinforce: changes to the option gamma" in capsys.readouterr().out


def test_a_task_of_theory_counts_its_examples_and_is_not_said_to_be_cut(caplog):
    code = check_task("policybench.theory.environments:Gridworld-v0").code
    assert "policybench.theory.examples" in [module.name for module in code.modules]
    assert "cut" not in caplog.text


def test_an_installed_simulator_has_its_version_and_its_edits_recorded(monkeypatch):
    checksum = "sha256=" + "a" * 43
    Path("site-packages").mkdir()
    write(
        {
            "site-packages/physics.py": "G = 9.8",
            "site-packages/some_physics-2.1.dist-info/METADATA": "Name: some_physics\nVersion: 2.1",
            "site-packages/some_physics-2.1.dist-info/RECORD": f"physics.py,{checksum},7\n"
            f"some_physics-2.1.dist-info/METADATA,{checksum},31\n",
            "tasks.py": "import gymnasium\ngymnasium.register('F-v0', 'factory:make')",
            "factory.py": "import gymnasium, importlib\ndef make():\n"
            "    importlib.import_module('physics')\n    return gymnasium.make('CartPole-v1')",
        }
    )
    monkeypatch.syspath_prepend("site-packages")
    monkeypatch.setattr(versions, "_providers", metadata.packages_distributions)
    job = job_for("reinforce", "tasks:F-v0")
    assert job.versions["some_physics"] == "2.1"
    assert [module.name for module in job.task_code.modules] == ["factory", "tasks"]
    write({"site-packages/physics.py": "G = 1.62"})
    versions.installed.cache_clear()
    [change] = changes.changed_installation(job)
    assert change.startswith("some_physics (was 2.1, is 2.1 (edited ")
