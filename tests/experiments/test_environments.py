"""Named environments, through the commands."""

import importlib.util
import json
import shutil
from pathlib import Path

import named_tasks
import pandas as pd
import pytest
from command_helpers import write_suite

import policybench
from policybench.cli import main
from policybench.experiments.environments import EnvironmentTable
from policybench.experiments.planning import SuiteOptions, plan_suite
from policybench.experiments.suites import load_suite
from policybench.experiments.task_checks import check_task

pytestmark = pytest.mark.usefixtures("in_scratch_folder")
LADDER = 'id = "named_tasks:Ladder-v0"\n'


def define(table):
    write_suite(["a2c"], ["mine"], f"[environments.mine]\n{table}\n")


def train(table, steps=40, *more, out="run"):
    define(table)
    options = f"--steps {steps} --eval-every 20 --eval-episodes 2 --set envs=1 rollout_steps=4"
    task = ["--task", "mine", "--environments", "suite.toml"]
    assert main(["train", "a2c", *task, "--out", out, *more, *options.split()]) == 0
    return pd.read_csv(f"{out}/evaluations.csv"), pd.read_csv(f"{out}/episodes.csv")


def test_logs_count_the_repeats_and_info_sees_each_of_them():
    info = """["cost", "is_success", "height", { key = "deep.speed", over = "mean" },
        { key = "height", over = "min", name = "lowest" }, { key = "prize", missing = 7 }]"""
    scores, episodes = train(f"{LADDER}action_repeat = 2\ninfo = {info}", 41)
    assert scores.pop("step").tolist() == [0, 20, 40, 41]
    # An episode has the rungs 1 to 5, in three actions.
    expected = {"return": 15, "cost": 15, "is_success": 1, "height": 5, "deep.speed": -3}
    assert scores.drop_duplicates().to_dict("records") == [expected | {"lowest": 1, "prize": 7}]
    assert episodes.to_numpy().tolist() == [[step, 15, 6] for step in range(6, 41, 6)]
    assert pd.read_csv("run/metrics.csv")["step"].tolist() == [8, 16, 24, 32, 40]


def test_the_time_limit_lies_beneath_the_repeat_and_the_wrappers_above_it(capsys):
    table = f"""{LADDER}action_repeat = 2
    kwargs = {{ rungs = 50, max_episode_steps = 4 }}
    wrappers = [{{ name = "named_tasks:Bonus", amount = 100 }}]"""
    scores, episodes = train(table)
    assert set(scores["return"]) == set(episodes["return"]) == {1 + 2 + 3 + 4 + 2 * 100}


def test_training_and_scoring_on_different_variants_and_evaluating_again(capsys):
    table = f"""{LADDER}kwargs = {{ pay = 2 }}
    wrappers = [{{ name = "named_tasks:Bonus", amount = 1 }}]
    eval_kwargs = {{ rungs = 3 }}
    eval_wrappers = []
    info = ["cost", {{ key = "is_success", missing = 0 }}]"""
    scores, episodes = train(table)
    assert set(episodes["return"]) == {2 * 15 + 5} and set(scores["return"]) == {2 * 6}
    Path("suite.toml").unlink()
    assert main(["evaluate", "run", "--trust"]) == 0
    printed = capsys.readouterr().out
    assert "\nreturn 12.0\n" in printed and "cost 6.0\nis_success 0.0\n" in printed


def test_a_value_that_an_episode_lacks_is_left_empty_and_not_guessed(capsys):
    Path("flaky.py").write_text(
        "import gymnasium\n"
        "class FirstEpisodeOnly(gymnasium.Wrapper):\n"
        "    resets = 0\n"
        "    def reset(self, **options):\n"
        "        self.resets += 1\n"
        "        return self.env.reset(**options)\n"
        "    def step(self, action):\n"
        "        return *self.env.step(action)[:4], {'time': 3} if self.resets == 1 else {}\n"
    )
    scores, _ = train('id = "CartPole-v1"\nwrappers = ["flaky:FirstEpisodeOnly"]\ninfo = ["time"]')
    assert scores["time"].isna().all() and scores["return"].notna().all()
    assert "time is unknown in 3 of 3 evaluations" in capsys.readouterr().err


@pytest.mark.parametrize("arguments", [[], ["--task", "mine"]])
@pytest.mark.parametrize(
    "planted",
    [
        {"id": "planted:CartPole-v1"},
        {"id": "minigrid:CartPole-v1"},  # a known name, but the file is not that package
        {"kwargs": {"env_id": "planted:Task-v0"}},
        {"wrappers": [{"name": "planted:Wrapper", "arguments": {}}]},
        {"eval_wrappers": [{"name": "planted:Wrapper", "arguments": {}}]},
    ],
)
def test_evaluate_imports_nothing_that_a_record_names(planted, arguments, capsys, monkeypatch):
    scores, _ = train(
        'id = "CartPole-v1"\nwrappers = [{name="FrameStackObservation", stack_size=2}]'
    )
    assert main(["evaluate", "run", *arguments]) == 0
    assert f"\nreturn {scores['return'].iloc[-1]}\n" in capsys.readouterr().out
    for name in ("planted.py", "minigrid.py"):
        Path(name).write_text("open('imported', 'w')")
    monkeypatch.syspath_prepend(Path.cwd())
    record = json.loads(Path("run/run.json").read_text())
    record["environment"] |= planted
    Path("run/run.json").write_text(json.dumps(record))
    assert main(["evaluate", "run", *arguments]) == 2
    assert "--trust" in capsys.readouterr().err and not Path("imported").exists()


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('id = "Pendulum-v1"\nwrapper = []', "nearest is 'wrappers'"),
        ('id = "Pendulum-v1"\nwrappers = ["FrameStack"]', "nearest is 'FrameStackObservation'"),
        ('id = "Pendulum-v1"\nwrappers = ["named_tasks:Bonnus"]', "nearest is 'Bonus'"),
        ('id = "Pendulum-v1"\nwrappers = [{name="FrameStackObservation", stacksize=2}]', "nearest is 'stack_size'"),
        ('id = "Pendulum-v1"\nwrappers = ["FrameStackObservation"]', "stack_size"),
        ('id = "Pendulum-v1"\nwrappers = [{name="TimeLimit", max_episode_steps=900}]', "kwargs = { max_episode_steps"),
        ('id = "Pendulum-v1"\neval_wrappers = [{name="FrameStackObservation", stack_size=2}]', "3 against 6"),
        ('id = "Ant-v5"\nkwargs = {ctrl_cost_wieght = 1}', "nearest is 'ctrl_cost_weight'"),
        ('id = "Ant-v5"\neval_kwargs = {healthy_rewrd = 1}', "nearest is 'healthy_reward'"),
        (LADDER + "kwargs = {rung_s = 3}", "nearest is 'rungs'"),  # **options would swallow these
        (LADDER + "kwargs = {gravty = 3}", "nearest is 'gravity'"),
        (LADDER + 'info = ["success"]', "nearest is 'is_success'"),
        (LADDER + 'info = [{key = "is_sucess", missing = 0}]', "nearest is 'is_success'"),
        (LADDER + 'info = ["label"]', "not a single number"),
        (LADDER + 'info = [{key = "cost", name = "return"}]', "cannot name a column"),
        (LADDER + 'info = ["cost"]\nmetric = "costs"', "nearest is 'cost'"),
        (LADDER + 'info = ["cost"]\nmetric = "cost"\nanchors = {random=1, reference=2}', "less than random"),
        ('id = "Ant-v5"\ninfo = ["x_pos"]', "nearest is 'x_position'"),
        (LADDER + 'action_repeat = 2\nwrappers = ["named_tasks:Tax"]\ninfo = ["cost"]', "sees only the last repeat"),
        ('id = "cheetah-run"\nkwargs.task_kwargs.time_limit = 20', "max_episode_steps"),
        ('id = "cheetah-run"\nkwargs.environment_kwargs.n_substeps = 2', "nearest is 'n_sub_steps'"),
        ('id = "cheetah_run"', "nearest is 'cheetah-run'"),
        ('id = "Pendulum-v1"\naction_repeat = 201', "less than its action_repeat"),
    ],
)  # fmt: skip
def test_a_mistake_is_named_before_training(table, message, capsys):
    define(table)
    assert main(["bench", "suite.toml"]) == 2
    assert message in capsys.readouterr().err and not Path("results").exists()


def test_a_misspelt_name_of_an_environment(capsys):
    write_suite(["a2c"], ["light_ant"], '[environments.light-ant]\nid = "Ant-v5"')
    assert main(["bench", "suite.toml"]) == 2
    assert "nearest is 'light-ant'" in capsys.readouterr().err
    write_suite(["a2c"], ["Pendulum-v1"], "[environments.Pendulum-v0]\naction_repeat = 2")
    assert main(["bench", "suite.toml"]) == 2
    assert "nearest is 'Pendulum-v1'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("task", "advice"),
    [
        ("walker-walk", "dmc extra"),
        ("LunarLander-v3", "gymnasium[box2d]"),
        ("FetchReach-v4", "pip install gymnasium-robotics"),
        ("gymnasium_robotics:AntMaze_UMaze-v5", "pip install gymnasium-robotics"),
        ("MiniGrid-Empty-5x5-v0", "pip install minigrid"),
    ],
)
def test_a_missing_package_says_what_to_install(task, advice, monkeypatch, capsys):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert main(["train", "ppo", "--task", task]) == 2
    assert advice in capsys.readouterr().err


def planned():
    check_task.cache_clear()
    return plan_suite(load_suite("suite.toml"), SuiteOptions())[0]


def test_what_changes_a_run_changes_its_identity_and_scoring_does_not(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    shutil.copy(named_tasks.__file__, "local.py")

    def experiment(more="", amount=1):
        define(f'id = "CartPole-v1"\nwrappers = [{{name="local:Bonus", amount={amount}}}]\n{more}')
        return planned().experiment

    first = experiment()
    assert experiment("anchors = { random = 0, reference = 9 }") == first
    others = [experiment(amount=2), experiment("action_repeat = 2")]
    others.append(experiment("eval_kwargs = { sutton_barto_reward = true }"))
    Path("local.py").write_text(Path("local.py").read_text().replace("+ self.am", "- self.am"))
    assert len({first, *others, experiment()}) == 5


def test_settings_for_the_plain_id_apply_and_those_for_the_name_win():
    settings = "[settings.a2c]\nCartPole-v1 = { gamma = 0.5, envs = 3 }\nmine = { envs = 2 }"
    define(f'id = "CartPole-v1"\n{settings}')
    config = planned().config
    assert (config["gamma"], config["envs"]) == (0.5, 2)


@pytest.mark.parametrize(
    ("table", "inherits"),
    [
        ({"action_repeat": 2, "wrappers": ["NormalizeObservation"]}, True),
        ({"wrappers": ["ClipReward"], "eval_wrappers": []}, True),
        ({"kwargs": {"g": 2}}, False),
        ({"wrappers": ["MaxAndSkipObservation"]}, False),
        ({"eval_kwargs": {"g": 2}}, False),
        ({"wrappers": ["mine:RewardObservation"]}, False),
    ],
)
def test_built_in_anchors_fit_only_unchanged_returns(table, inherits):
    scoring = EnvironmentTable(**table).named("Pendulum-v1").scoring
    assert scoring.same_returns_as == ("Pendulum-v1" if inherits else None)


def test_lower_is_better_for_a_cost_under_either_name():
    info = ["cost", {"key": "error", "name": "cost2"}, {"key": "cost", "name": "harm"}]
    assert EnvironmentTable(info=info).named("a").scoring.lower_is_better == ("cost", "harm")
    renamed = EnvironmentTable(info=[{"key": "error", "name": "cost"}])
    assert renamed.named("a").scoring.lower_is_better == ("cost",)


def test_a_wrappers_own_values_count_once_for_each_action():
    info = '[{ key = "tax", over = "sum" }, { key = "cost", over = "last" }]'
    scores, _ = train(f'{LADDER}action_repeat = 2\nwrappers = ["named_tasks:Tax"]\ninfo = {info}')
    assert set(zip(scores["tax"], scores["cost"], strict=True)) == {(3, 50)}


def test_the_scale_of_observations_covers_every_step():
    train(f"{LADDER}kwargs.rungs = 16", 20, "--set", "normalize_observations=false")
    scale = json.loads(Path("run/run.json").read_text())["observation_scale"]
    assert scale == pytest.approx((sum(rung**2 for rung in range(16)) / 16) ** 0.5)


def test_evaluate_says_why_a_score_differs(caplog, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    shutil.copy(named_tasks.__file__, "edited.py")
    train('id = "edited:Ladder-v0"')
    assert main(["evaluate", "run", "--trust"]) == 0 and "recorded" not in caplog.text
    Path("edited.py").write_text(Path("edited.py").read_text().replace("pay=1.0", "pay=2.0"))
    assert main(["evaluate", "run", "--trust"]) == 0
    assert "recorded 15.0; since then, there were changes to the file edited.py" in caplog.text


def test_make_env_builds_either_variant():
    wrapper = '{ name = "ReshapeObservation", shape = [3, 1] }'
    define(f'id = "Pendulum-v1"\nwrappers = [{wrapper}]\nkwargs.g = 2\neval_kwargs.g = 3')
    envs = [policybench.make_env("mine", "suite.toml", evaluation) for evaluation in (False, True)]
    assert [env.unwrapped.g for env in envs] == [2, 3]
    assert envs[0].reset()[0].shape == (3, 1)


def test_files_of_a_task_that_a_library_writes_for_itself_are_no_inputs():
    """Gymnasium-Robotics writes a new XML file for each copy of a maze."""
    train('id = "PointMaze_UMaze-v3"', 20)
    items = json.loads(Path("run/run.json").read_text())["inputs"]["items"]
    assert {item["kind"] for item in items} == {"library"}
