"""train, bench, status and evaluate, as a user runs them."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch

from policybench.cli import main
from policybench.paths import ALGORITHMS, BENCHMARKS
from policybench.running.store import OUTPUTS, find_runs
from policybench.running.suites import load_suite, plan_suite

TINY = ["--steps", "300", "--eval-every", "100", "--eval-episodes", "2"]
SUITE = """
algorithms = {algorithms}
tasks = {tasks}
seeds = 2
steps = 200
evaluations = 2
eval_episodes = 1
"""


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_suite(algorithms, tasks=("CartPole-v1",), more=""):
    text = SUITE.format(algorithms=json.dumps(algorithms), tasks=json.dumps(tasks))
    Path("suite.toml").write_text(text + more)


def outputs(folder):
    return {name: (Path(folder) / name).read_bytes() for name in OUTPUTS}


BAD_COMMANDS = {
    "trian": "'train'",
    "train pop --task CartPole-v1": "'ppo'",
    "train nowhere.py --task CartPole-v1": "does not exist",
    "train ppo --task Cartpole-v1": "'CartPole-v1'",
    "train ppo --task HalfCheetah-v9": "'HalfCheetah-v",
    "train ppo --task nowhere:Thing-v0": "No module named 'nowhere'",
    "train ppo --task CartPole-v1 --stpes 5": "'--steps'",
    "train ppo --task CartPole-v1 --steps 1.5": "whole number",
    "train ppo --task CartPole-v1 --seed -1": "whole number from 0",
    "train ppo --task CartPole-v1 --set gama=0.9": "'gamma'",
    "train ppo --task CartPole-v1 --set gamma=1.5": "gamma: input should be less than or equal to 1",
    "train ppo --task CartPole-v1 --set gamma": "KEY=VALUE",
    "train ppo --task CartPole-v1 --set learning_rate=nan": "learning_rate",
    "train ppo --task CartPole-v1 --set learning_rate=inf": "finite",
    "train ppo --task CartPole-v1 --set initial_log_std=NaN": "finite",
    "train ppo --task CartPole-v1 --set epochs=true": "needs a number",
    "train ppo --task CartPole-v1 --set hidden_sizes=64,0": "hidden_sizes",
    "train ppo --task CartPole-v1 --set objective=kl": "'kl_penalty'",
    "train reinforce --task CartPole-v1 --set credit=whole_trajectory whole_episodes=false": "needs whole_episodes",
    "train sac --task CartPole-v1": "sac: needs continuous actions with finite bounds",
    "bench quik": "'quick'",
    "bench smoke --seeds 0": "whole number from 1",
    "bench smoke --seeds 1e6": "limit of 100,000 runs",
    "bench smoke --algorithms sca": "'sac'",
    "bench smoke --tasks Pendulum-v11": "'Pendulum-v1'",
    "bench smoke --algorithms sac --tasks CartPole-v1": "needs continuous actions",
    "evaluate .": "not the folder of a complete run",
    "status nowhere": "not a folder",
}
if not torch.cuda.is_available():
    BAD_COMMANDS["train sac --task Pendulum-v1 --device cuda"] = "needs a GPU"


@pytest.mark.parametrize("command", BAD_COMMANDS)
def test_bad_input_gets_one_line_and_writes_nothing(command, capsys):
    assert main(command.split()) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert BAD_COMMANDS[command] in line
    assert not list(Path().iterdir())


BAD_SUITES = {
    "evaluation = 3": "'evaluations'",
    "first_seed = -1": "first_seed",
    "eval_every = true": "needs a number",
    "seeds = 3": "not valid TOML",
    "presets = ['smal']": "'small'",
    "[budgets]\nCartpole-v1 = 5": "'CartPole-v1'",
    "[settings.pop]\ngamma = 0.9": "'ppo'",
    "[settings.ppo]\ngamma = nan": "gamma",
    "[settings.ppo.Pendulum-v1]\ngamma = 0.9": "unknown task",
    "[[variants]]\nname = 'ppo'\nalgorithm = 'ppo'": "listed twice",
    "[[variants]]\nname = 'x'\nalgorithm = 'ppo'\ngrid = { clp = [0.1] }": "'clip'",
    "[search.ppo]\nclip = { low = 2, high = 1 }": "low ≤ high",
}


@pytest.mark.parametrize("text", BAD_SUITES)
def test_a_bad_suite_is_refused_with_its_cause(text, capsys):
    write_suite(["ppo"], more=text)
    assert main(["bench", "suite.toml"]) == 2
    assert BAD_SUITES[text] in capsys.readouterr().err
    assert not Path("results").exists()


def test_a_suite_saved_on_windows_means_the_same():
    write_suite(["ppo"], more="[settings.ppo]\nclip = 0.1\nCartPole-v1 = { epochs = 3 }")
    clean = plan_suite(load_suite("suite.toml"))
    text = Path("suite.toml").read_text().replace("200", "2e2")
    Path("suite.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert plan_suite(load_suite("suite.toml")) == clean
    assert (clean[0].config["clip"], clean[0].config["epochs"]) == (0.1, 3)


@pytest.mark.parametrize(
    "path", sorted((BENCHMARKS / "suites").glob("*.toml")), ids=lambda p: p.stem
)
def test_every_shipped_suite_plans(path):
    suite = load_suite(path.stem)
    jobs = plan_suite(suite, tasks=suite.file.tasks[-1:], seeds=1)
    assert [job.label for job in jobs] == [entry.label for entry in suite.entries]


def test_variants_inherit_presets_and_name_what_they_vary():
    shutil.copy(ALGORITHMS / "ppo.py", "mine.py")
    more = "presets = ['small']\n[[variants]]\nname = 'mine'\nalgorithm = 'mine.py'\nlike = 'ppo'\n"
    write_suite(["ppo"], more=more + "grid = { clip = [0.1, 0.3] }")
    ppo, *variants = plan_suite(load_suite("suite.toml"), seeds=1)
    assert [job.label for job in variants] == ["mine clip=0.1", "mine clip=0.3"]
    assert variants[1].config == ppo.config | {"clip": 0.3}
    assert variants[1].context == {"variant_of": "ppo"}


def test_a_run_repeats_from_a_cold_cache_and_its_policy_gives_its_score(policybench, tmp_path):
    command = [
        "--task",
        "Hopper-v5",
        *TINY,
        "--eval-actions",
        "sampled",
        "--set",
        "hidden_sizes=8,8",
    ]
    subprocess.run([sys.executable, ALGORITHMS / "ppo.py", *command, "--out", "a"], check=True)
    policybench("train", "ppo", *command, "--out", "b", POLICYBENCH_CACHE=str(tmp_path / "cache"))
    assert list((tmp_path / "cache").glob("*.so")) and outputs("a") == outputs("b")
    assert {path.name for path in Path().iterdir()} == {"a", "b", "cache"}  # no MuJoCo log
    record = json.loads(Path("a/run.json").read_text())
    assert record["compiled"] and "mujoco" in record["versions"]
    last = Path("a/evaluations.csv").read_text().split()[-1]
    assert last == "300," + policybench("evaluate", "a").stdout.split()[1]


def test_without_a_compiler_everything_still_runs(policybench):
    done = policybench("train", "ppo", "--task", "CartPole-v1", *TINY, "--out", "a", CXX="absent")
    assert "plain PyTorch" in done.stderr
    assert json.loads(Path("a/run.json").read_text())["compiled"] is False


def test_out_is_never_overwritten(capsys):
    command = ["train", "reinforce", "--task", "CartPole-v1", *TINY, "--out"]
    assert main([*command, "a"]) == 0
    before = outputs("a"), Path("a/run.json").read_bytes()
    assert main([*command, "a"]) == 0
    assert main([*command, "a", "--seed", "1"]) == 2
    assert "differs in seed" in capsys.readouterr().err
    assert (outputs("a"), Path("a/run.json").read_bytes()) == before
    Path("a/evaluations.csv").write_bytes(before[0]["evaluations.csv"][:-5])
    assert main([*command, "a"]) == 0  # a damaged run is trained again
    assert outputs("a") == before[0]
    Path("a/run.json").unlink()
    assert main([*command, "a"]) == 2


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
    runs = {
        (run.record["label"], run.record["seed"]): run.folder for run in find_runs(Path("runs"))
    }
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
    [current] = [
        r for r in find_runs(Path("runs/mine")) if not r.superseded and r.record["seed"] == 0
    ]
    assert current.folder != runs["mine", 0] and len(scores) == 8
    assert list(scores.loc["mine", 0]["return"]) == list(
        pd.read_csv(current.folder / "evaluations.csv")["return"]
    )


OWN_TASK = """
import os
import gymnasium
from gymnasium.envs.classic_control import CartPoleEnv

class Broken(CartPoleEnv):
    steps = 0
    def step(self, action):
        self.steps += 1
        observation, reward, *rest = super().step(action)
        return observation, reward if self.steps < 150 else {fault}, *rest

gymnasium.register("Broken-v0", Broken, max_episode_steps=20)
"""


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("float('nan')", "at step 150: the environment returned the reward nan"),
        ("os._exit(7)", "exit code 7"),
    ],
)
def test_a_failed_run_is_named_and_does_not_stop_the_rest(policybench, fault, cause):
    Path("own.py").write_text(OWN_TASK.format(fault=fault))
    write_suite(["reinforce"], ["own:Broken-v0", "CartPole-v1"])
    done = policybench("bench", "suite.toml", "--seeds", 1, "--no-report", code=1)
    [line] = [line for line in done.stderr.splitlines() if line.startswith("FAILED")]
    assert "own:Broken-v0, seed 0" in line and cause in line
    assert Path(line.partition("(log: ")[2][:-1]).exists()
    assert "1 done, 0 running, 0 interrupted, 1 failed" in policybench("status").stdout


def test_someone_elses_run_executes_no_code(capsys):
    class Payload:
        def __reduce__(self):
            return Path.touch, (Path("ran"),)

    assert main(["train", "reinforce", "--task", "CartPole-v1", *TINY, "--out", "a"]) == 0
    torch.save({"format": 1, "head": Payload()}, "a/policy.pt")
    assert main(["evaluate", "a"]) == 2
    record = Path("a/run.json")
    record.write_text(record.read_text().replace("CartPole-v1", "their_module:CartPole-v1"))
    assert main(["evaluate", "a"]) == 2
    assert "if you trust it" in capsys.readouterr().err
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("task", "file"), [("CartPole-v1", "a.gif"), ("InvertedPendulum-v5", "a.mp4")]
)
def test_video_without_a_display(policybench, task, file):
    import ctypes.util

    import imageio.v2 as imageio

    if "v5" in task and not ctypes.util.find_library("OSMesa"):
        pytest.skip("needs OSMesa")
    assert main(["train", "reinforce", "--task", task, *TINY, "--out", "a"]) == 0
    policybench("evaluate", "a", "--video", file, DISPLAY="")
    frames = imageio.mimread(file, memtest=False)
    assert len(frames) > 2 and (frames[0] != frames[-1]).any()


def test_tuning_is_equal_resumable_and_apart_from_the_reported_seeds(policybench):
    more = "[[variants]]\nname = 'no baseline'\nalgorithm = 'reinforce'\nsettings = { baseline = 'none' }\n"
    more += "[search.reinforce]\nlearning_rate = { low = 1e-3, high = 0.1, log = true }\nhidden_sizes = [[4], [8, 8]]"
    write_suite(["reinforce"], more=more)
    command = ("tune", "suite.toml", "--trials", 3, "--seeds", 2, "--out", "tuned.toml")
    policybench(*command)
    tuned, trials = Path("tuned.toml").read_text(), find_runs(Path("results/runs/suite-tuning"))
    assert len(trials) == 2 * 3 * 2 and {run.record["seed"] for run in trials} == {10**6, 10**6 + 1}
    assert policybench(*command).stderr.count("4 of 4 runs are already done") == 3
    assert Path("tuned.toml").read_text() == tuned

    finals = {}
    for run in trials:
        if run.record["label"].startswith("no baseline"):
            final = pd.read_csv(run.folder / "evaluations.csv")["return"].iloc[-1]
            finals.setdefault(json.dumps(run.record["config"]), []).append(final)
    job = plan_suite(load_suite("suite.toml", ["tuned.toml"]))[-1]
    assert sum(finals[json.dumps(job.config)]) == max(map(sum, finals.values()))
    assert job.seed == 1 and job.context["tuning"] == {"trials": 3, "seeds": 2, "steps": 200}
    assert main(["tune", "suite.toml", "--out", "suite.toml"]) == 2


def test_algorithm_files_share_no_state_with_each_other_or_with_planning():
    source = (ALGORITHMS / "reinforce.py").read_text()
    source = source.replace("import torch\n", "import torch\nfrom helper import RATES\n")
    source = source.replace("= 3e-3", "= RATES[0]").replace("config.learning_rate)", "RATES.pop())")
    for folder, rate in (("a", 0.1), ("b", 0.2)):
        Path(folder).mkdir()
        Path(folder, f"{folder}.py").write_text("from __future__ import annotations\n" + source)
        Path(folder, "helper.py").write_text(f"RATES = [{rate}]")
    write_suite(["a/a.py", "b/b.py"])
    assert [
        job.config["learning_rate"] for job in plan_suite(load_suite("suite.toml"), seeds=1)
    ] == [0.1, 0.2]
    assert main(["train", "a/a.py", "--task", "CartPole-v1", *TINY]) == 0
