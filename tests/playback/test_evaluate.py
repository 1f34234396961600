"""evaluate, on runs that may come from someone else."""

from pathlib import Path

import pytest
import torch
from command_helpers import TINY

from policybench.cli import main

pytestmark = pytest.mark.usefixtures("in_scratch_folder")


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
