"""Knows which package an id comes from, in order to import it or to say how to install it."""

import importlib.util
import re
from typing import NamedTuple

import gymnasium

from policybench.errors import UsageError
from policybench.training.simulators import deepmind_control


class TaskPackage(NamedTuple):
    ids: str  # a pattern for the start of the ids that importing the module registers
    module: str
    installation: str


_DMC_EXTRA = "install policybench with its dmc extra, or `pip install dm-control`"
_PACKAGES = (
    TaskPackage(
        "PointMaze_|AntMaze_|Fetch[A-Z]|Hand(Reach|Manipulate)|AdroitHand|FrankaKitchen",
        "gymnasium_robotics",
        "`pip install gymnasium-robotics`",
    ),
    TaskPackage("dm_control/", "shimmy", "`pip install shimmy dm-control`"),
    TaskPackage("ALE/|[A-Za-z]+NoFrameskip-v", "ale_py", "`pip install ale-py`"),
    TaskPackage("MiniGrid-|BabyAI-", "minigrid", "`pip install minigrid`"),
    TaskPackage("Meta-World/", "metaworld", "`pip install metaworld`"),
    TaskPackage(
        "Panda(Reach|Push|Slide|PickAndPlace|Stack|Flip)", "panda_gym", "`pip install panda-gym`"
    ),
    TaskPackage(
        "(highway|merge|roundabout|parking|intersection|racetrack)(-fast)?-v",
        "highway_env",
        "`pip install highway-env`",
    ),
)
KNOWN_MODULES = {package.module for package in _PACKAGES}


def with_module(task_id: str) -> str:
    """The id with the module that registers it, if that is a known package's. Else the id itself.

    Raises `UsageError` if a package that the task needs is missing.
    """
    module, _, name = task_id.rpartition(":")
    if not module and (spec := gymnasium.registry.get(name)):
        if str(spec.entry_point).startswith("gymnasium.envs.box2d"):
            _require(task_id, ("Box2D", "pygame"), "`pip install 'gymnasium[box2d]'`")
        return task_id
    if task_id in deepmind_control.SPECS:
        _require(task_id, ("dm_control",), _DMC_EXTRA)
    for package in _PACKAGES:
        if module == package.module or (not module and re.match(package.ids, name)):
            more = ("dm_control",) if name.startswith("dm_control/") else ()
            _require(task_id, (package.module, *more), package.installation)
            return f"{package.module}:{name}"
    return task_id


def _require(task_id: str, modules: tuple[str, ...], installation: str) -> None:
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise UsageError(f"{task_id} needs {module}, which is not installed: {installation}")
