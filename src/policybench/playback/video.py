"""Records one episode of a policy, with or without a display."""

import ctypes.util
import os
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from policybench.errors import UsageError

if TYPE_CHECKING:
    from policybench.training.evaluation import Act
    from policybench.training.tasks import Task

MAX_FRAMES = 1000


def prepare(path: Path) -> None:
    """Check the file name and choose a renderer. MuJoCo reads that choice when it is imported."""
    if path.suffix.lower() not in (".mp4", ".gif"):
        raise UsageError(f"--video needs a file that ends in .mp4 or .gif, not {path}")
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        for backend, library in (("osmesa", "OSMesa"), ("egl", "EGL")):
            if ctypes.util.find_library(library):
                os.environ.setdefault("MUJOCO_GL", backend)


def record(act: "Act", task: "Task", seed: int, step: int, sampled: bool, path: Path) -> int:
    """Record the first episode of the evaluation at that step. Returns the number of frames."""
    import imageio.v2 as imageio

    from policybench.training.evaluation import evaluate

    frames = 0
    writer: Any = None

    def add_frame(env: Any) -> None:
        nonlocal frames, writer
        if writer is None:
            rate = env.metadata.get("render_fps", 30)
            gif: dict[str, Any] = {"duration": 1000 / rate, "loop": 0}
            options = gif if path.suffix.lower() == ".gif" else {"fps": rate, "macro_block_size": 2}
            writer = imageio.get_writer(draft, **options)
        if frames < MAX_FRAMES:
            writer.append_data(env.render())
            frames += 1

    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            draft = Path(scratch, path.name)
            try:
                evaluate(act, task, seed, step, 1, sampled, add_frame)
            finally:
                if writer is not None:
                    writer.close()
            draft.replace(path)
    except Exception as error:
        cause = " ".join(str(error).split())[:200]
        raise UsageError(
            f"cannot record {task.id}: {cause}. Install policybench with its video extra, and for "
            "MuJoCo without a display, OSMesa (Debian: libosmesa6)"
        ) from error
    return frames
