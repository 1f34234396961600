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
    """Call before MuJoCo is imported, which is when it picks its renderer."""
    if path.suffix.lower() not in (".mp4", ".gif"):
        raise UsageError(f"--video needs a file that ends in .mp4 or .gif, not {path}")
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        for backend, library in (("osmesa", "OSMesa"), ("egl", "EGL")):
            if ctypes.util.find_library(library):
                os.environ.setdefault("MUJOCO_GL", backend)


def record(act: "Act", task: "Task", seed: int, step: int, sampled: bool, path: Path) -> int:
    """The first episode of the evaluation at that step. Returns the number of frames."""
    import imageio.v2 as imageio

    from policybench.training.evaluation import separate_environment
    from policybench.training.streams import stream

    purpose = f"evaluation at {step}"
    source = stream(seed, f"{purpose}: actions") if sampled else None
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with (
            tempfile.TemporaryDirectory(dir=path.parent) as scratch,
            separate_environment(task, seed, purpose, render_mode="rgb_array") as env,
        ):
            rate, draft = env.env.metadata.get("render_fps", 30), Path(scratch, path.name)
            gif = path.suffix.lower() == ".gif"
            options: dict[str, Any] = (
                {"duration": 1000 / rate, "loop": 0}
                if gif
                else {"fps": rate, "macro_block_size": 2}
            )
            frames = 0
            writer: Any = imageio.get_writer(draft, **options)
            with writer:
                while frames < MAX_FRAMES and (frames == 0 or env.time > 0):
                    writer.append_data(env.env.render())
                    env.step(act(env.observation, source))
                    frames += 1
            draft.replace(path)
    except Exception as error:
        cause = " ".join(str(error).split())[:200]
        raise UsageError(
            f"cannot record {task.id}: {cause}. Install policybench with its video extra, and for "
            "MuJoCo without a display, OSMesa (Debian: libosmesa6)"
        ) from error
    return frames
