"""Records one episode of a policy, with or without a display."""

import ctypes.util
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from policybench.errors import UsageError

if TYPE_CHECKING:
    from policybench.training.environments import Environment

MAX_FRAMES = 1000
OnFrame = Callable[["Environment"], None]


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


def record(play: Callable[[OnFrame], object], task_id: str, path: Path) -> int:
    """Record an episode and return its number of frames. `play` calls its argument at each step."""
    import imageio.v2 as imageio

    frames = 0
    writer: Any = None

    def add_frame(env: "Environment") -> None:
        nonlocal frames, writer
        if frames == MAX_FRAMES:
            return
        frame, rate = env.simulator.render()
        if writer is None:
            gif: dict[str, Any] = {"duration": 1000 / rate, "loop": 0}
            options = gif if path.suffix.lower() == ".gif" else {"fps": rate, "macro_block_size": 2}
            writer = imageio.get_writer(draft, **options)
        writer.append_data(frame)
        frames += 1

    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            draft = Path(scratch, path.name)
            try:
                play(add_frame)
            finally:
                if writer is not None:
                    writer.close()
            draft.replace(path)
    except Exception as error:
        cause = " ".join(str(error).split())[:200]
        raise UsageError(
            f"cannot record {task_id}: {cause}. Install policybench with its video extra, and for "
            "MuJoCo without a display, OSMesa (Debian: libosmesa6)"
        ) from error
    return frames
