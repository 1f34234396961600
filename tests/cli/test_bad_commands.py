"""A mistyped command gets one line that names the cause."""

from pathlib import Path

import pytest
import torch

from policybench.cli import main

pytestmark = pytest.mark.usefixtures("in_scratch_folder")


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
