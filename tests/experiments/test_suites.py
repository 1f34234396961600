"""Suite files, and the jobs that are planned from them."""

import shutil
from pathlib import Path

import pytest
from command_helpers import TINY, write_suite

from policybench.cli import main
from policybench.experiments.jobs import Context
from policybench.experiments.planning import SuiteOptions, plan_suite
from policybench.experiments.suites import load_suite
from policybench.paths import ALGORITHMS, BENCHMARKS

pytestmark = pytest.mark.usefixtures("in_scratch_folder")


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
    clean = plan_suite(load_suite("suite.toml"), SuiteOptions())
    text = Path("suite.toml").read_text().replace("200", "2e2")
    Path("suite.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert plan_suite(load_suite("suite.toml"), SuiteOptions()) == clean
    assert (clean[0].config["clip"], clean[0].config["epochs"]) == (0.1, 3)


@pytest.mark.parametrize(
    "path", sorted((BENCHMARKS / "suites").glob("*.toml")), ids=lambda p: p.stem
)
def test_every_shipped_suite_plans(path):
    suite = load_suite(path.stem)
    jobs = plan_suite(suite, SuiteOptions(tasks=suite.file.tasks[-1:], seeds=1))
    assert [job.label for job in jobs] == [entry.label for entry in suite.entries]


def test_variants_inherit_presets_and_name_what_they_vary():
    shutil.copy(ALGORITHMS / "ppo.py", "mine.py")
    more = "presets = ['small']\n[[variants]]\nname = 'mine'\nalgorithm = 'mine.py'\nlike = 'ppo'\n"
    write_suite(["ppo"], more=more + "grid = { clip = [0.1, 0.3] }")
    ppo, *variants = plan_suite(load_suite("suite.toml"), SuiteOptions(seeds=1))
    assert [job.label for job in variants] == ["mine clip=0.1", "mine clip=0.3"]
    assert variants[1].config == ppo.config | {"clip": 0.3}
    assert variants[1].context == Context(variant_of="ppo")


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
        job.config["learning_rate"]
        for job in plan_suite(load_suite("suite.toml"), SuiteOptions(seeds=1))
    ] == [0.1, 0.2]
    assert main(["train", "a/a.py", "--task", "CartPole-v1", *TINY]) == 0
