"""Checkpoints write only what is new, and one that could not be loaded is refused."""

from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import torch
from command_helpers import outputs

from policybench.cli import main
from policybench.paths import ALGORITHMS
from policybench.storage import checkpoints
from policybench.storage.blocks import BLOCK_BYTES
from policybench.storage.run_folders import BLOCKS, CHECKPOINT
from policybench.training.state.memory import new_bytes


def test_a_checkpoint_that_would_not_load_does_not_replace_one_that_does(tmp_path):
    checkpoints.save(tmp_path, "a", 0, {"step": 1}, try_loading=True)
    with pytest.raises(checkpoints.UnusableCheckpoint, match="Fraction"):
        checkpoints.save(tmp_path, "a", 0, {"step": Fraction(2)}, try_loading=True)
    assert checkpoints.load(tmp_path, "a", 0) == {"step": 1}


def save(folder, buffer, **more):
    state = {"memory": [{"bytes": buffer}], **more}
    checkpoints.save(folder, "a", 0, state, try_loading=True)
    return {path.name: path.stat().st_ino for path in (folder / BLOCKS).iterdir()}


def restored(folder):
    return new_bytes(checkpoints.load(folder, "a", 0)["memory"][0]["bytes"])


def random_bytes(blocks):
    values = np.random.default_rng(0).bytes(int(blocks * BLOCK_BYTES))
    return torch.frombuffer(bytearray(values), dtype=torch.uint8)


def test_only_the_blocks_that_changed_are_written(tmp_path):
    buffer = random_bytes(5.5)
    first = save(tmp_path, buffer[: 4 * BLOCK_BYTES + 9])
    buffer[BLOCK_BYTES + 1] += 1  # as a full ring overwrites its old rows
    second = save(tmp_path, buffer)
    assert (len(first), len(second), len(first.items() & second.items())) == (5, 6, 3)
    assert (tmp_path / CHECKPOINT).stat().st_size < 10_000
    assert torch.equal(restored(tmp_path), buffer)


def test_a_failed_checkpoint_leaves_the_blocks_of_the_last_one(tmp_path):
    buffer = random_bytes(2)
    first = save(tmp_path, buffer)
    with pytest.raises(checkpoints.UnusableCheckpoint):
        save(tmp_path, buffer + 1, step=Fraction(2))
    assert {path.name for path in (tmp_path / BLOCKS).iterdir()} == first.keys()
    assert torch.equal(restored(tmp_path), buffer)


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(bytes(BLOCK_BYTES))])
def test_a_damaged_block_is_noticed(damage, tmp_path):
    damage(tmp_path / BLOCKS / min(save(tmp_path, random_bytes(2))))
    with pytest.raises(checkpoints.UnusableCheckpoint, match="damaged"):
        restored(tmp_path)


def test_a_users_own_large_array_and_our_buffer_come_back_from_blocks(in_scratch_folder):
    code = (ALGORITHMS / "sac.py").read_text()
    code = code.replace("    replay = ", "    own = torch.zeros(2_000_000)\n    replay = ")
    use = "        own[run.step * 997] = run.step\n        run.log(own=own[::997].sum())\n"
    Path("mine.py").write_text(
        code.replace("        replay.collect(", use + "        replay.collect(")
    )
    options = "--task Humanoid-v5 --eval-every 1000 --eval-episodes 1 --keep --set hidden_sizes=8"
    for steps, out in (("1000", "a"), ("1100", "a"), ("1100", "b")):
        command = ["train", "mine.py", "--steps", steps, "--out", out, *options.split()]
        assert main([*command, "batch_size=8", "collect_steps=10"]) == 0
    assert outputs("a") == outputs("b") and "extended" in Path("a/log.txt").read_text()
    assert Path("a/steps-1000", CHECKPOINT).stat().st_size < BLOCK_BYTES
