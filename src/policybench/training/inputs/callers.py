"""Tells from the call stack whether something is done for a user's algorithm or task."""

import functools
import sysconfig
from collections.abc import Iterator
from enum import Enum, auto
from pathlib import Path
from types import FrameType

_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
# These read a file when they are asked to. What they read on their own, such as their settings,
# and what they import is covered by their versions.
GENERAL_LIBRARIES = {
    *("PIL", "gymnasium", "imageio", "matplotlib", "mujoco", "numpy", "pandas", "scipy", "torch"),
    *("OpenGL", "cloudpickle", "filelock", "glfw", "platformdirs", "pydantic", "pygame", "yaml"),
}
# Nothing that these read reaches the training.
LOGGING_LIBRARIES = {"mlflow", "rich", "tensorboard", "tensorboardX", "tqdm", "wandb"}
# These read modules in order to import them, or to show a line of code.
_MACHINERY = (
    *("_frozen_importlib", "importlib._bootstrap", "importlib.metadata", "linecache"),
    "policybench.training.simulators.recipes",
)


class Role(Enum):
    USER = auto()  # the user's own code
    PACKAGE = auto()  # an installed package that may be a task, or a simulator behind one
    GENERAL_LIBRARY = auto()
    STANDARD_LIBRARY = auto()
    MACHINERY = auto()
    HARNESS = auto()  # policybench, or a logger


def is_installed(file: Path) -> bool:
    return bool({"site-packages", "dist-packages"}.intersection(file.parts))


def is_standard(file: Path) -> bool:
    return file.is_relative_to(_STANDARD_LIBRARY) and not is_installed(file)


def is_harness(module: str) -> bool:
    """The modules of `theory` are not, because they define tasks just as a user's modules do."""
    package, _, rest = module.partition(".")
    return package == "policybench" and not rest.startswith("theory")


def file_is_for_user(frame: FrameType | None) -> bool:
    passed = (Role.STANDARD_LIBRARY, Role.GENERAL_LIBRARY)
    return _first_role(frame, passed) in (Role.USER, Role.PACKAGE)


def caller(frame: FrameType | None) -> Role:
    """The role of the code that called the standard library."""
    return _first_role(frame, passed=(Role.STANDARD_LIBRARY,))


def importer(frame: FrameType | None) -> Role:
    return _first_role(frame, passed=(Role.STANDARD_LIBRARY, Role.MACHINERY))


def _first_role(frame: FrameType | None, passed: tuple[Role, ...]) -> Role:
    return next((role for role in _roles(frame) if role not in passed), Role.HARNESS)


def _roles(frame: FrameType | None) -> Iterator[Role]:
    while frame:
        yield _role(str(frame.f_globals.get("__name__")), frame.f_code.co_filename)
        frame = frame.f_back


@functools.cache
def _role(module: str, file: str) -> Role:
    package = module.partition(".")[0]
    if module.startswith(_MACHINERY):
        return Role.MACHINERY
    if file.startswith("<frozen") or is_standard(Path(file)):
        return Role.STANDARD_LIBRARY
    if module.startswith(__package__):  # a hook counts as the function that it stands in for
        return Role.STANDARD_LIBRARY
    if is_harness(module) or package in LOGGING_LIBRARIES:
        return Role.HARNESS
    if package in GENERAL_LIBRARIES:
        return Role.GENERAL_LIBRARY
    return Role.PACKAGE if is_installed(Path(file)) else Role.USER
