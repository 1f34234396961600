"""What a task's process needs in order to import the task, and how it does so."""

import importlib
import marshal
import pickle
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib.machinery import PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NamedTuple

import cloudpickle
import gymnasium
from gymnasium.envs import registration
from gymnasium.envs.registration import EnvSpec

from policybench.errors import unknown
from policybench.training.inputs.callers import is_installed, is_standard
from policybench.training.simulators import deepmind_control
from policybench.training.simulators.building import find_wrapper
from policybench.training.simulators.definitions import TaskDefinition


class PinnedFile(NamedTuple):
    text: bytes
    code: bytes  # the text compiled, in the format of `marshal`


@dataclass(frozen=True)
class Recipe:
    definition: TaskDefinition
    # For an id that names no module, the pickled entry that the run's own registry has for it.
    spec: bytes | None
    # The user's source files by path, as the first process read them. Later processes import
    # these, so that editing a task does not change a run that is under way.
    pinned: dict[str, PinnedFile] = field(default_factory=dict)

    def files_are_unchanged(self) -> bool:
        try:
            return all(Path(path).read_bytes() == file.text for path, file in self.pinned.items())
        except OSError:
            return False


def known_ids() -> list[str]:
    return [*gymnasium.registry, *deepmind_control.SPECS]


def registered_spec(name: str) -> EnvSpec:
    """The registry's entry for a name. A name without a version means the latest one."""
    if name in gymnasium.registry:
        return gymnasium.registry[name]
    versions = [
        spec
        for spec in gymnasium.registry.values()
        if registration.get_env_id(spec.namespace, spec.name, None) == name
    ]
    if versions:
        return max(versions, key=lambda spec: spec.version or 0)
    if name in deepmind_control.SPECS:
        return deepmind_control.SPECS[name]
    raise unknown("task", name, known_ids())


def entry_module(spec: EnvSpec) -> str:
    """The name of the module that holds the task's class or factory."""
    if isinstance(spec.entry_point, str):
        return spec.entry_point.partition(":")[0]
    return getattr(spec.entry_point, "__module__", "")


def recipe_for(definition: TaskDefinition) -> Recipe:
    if ":" in definition.id:
        return Recipe(definition, spec=None)
    spec = registered_spec(definition.id)
    module = sys.modules.get(entry_module(spec))
    if module is None or _can_be_imported_elsewhere(module):
        return Recipe(definition, cloudpickle.dumps(spec))
    cloudpickle.register_pickle_by_value(module)  # an algorithm's file, for example
    try:
        return Recipe(definition, cloudpickle.dumps(spec))
    finally:
        cloudpickle.unregister_pickle_by_value(module)


def _can_be_imported_elsewhere(module: ModuleType) -> bool:
    package = module.__name__.partition(".")[0]
    return isinstance(module.__loader__, SourceFileLoader) or bool(PathFinder.find_spec(package))


# The rest runs in the task's process.


def import_task(recipe: Recipe) -> EnvSpec:
    if recipe.spec is None:
        module, _, name = recipe.definition.id.partition(":")
        importlib.import_module(module)
        spec = registered_spec(name)
    else:
        spec = pickle.loads(recipe.spec)
    if isinstance(spec.entry_point, str):
        importlib.import_module(entry_module(spec))
    for wrapper in recipe.definition.wrappers:
        find_wrapper(wrapper.name)
    return spec


def pin_sources(pinned: dict[str, PinnedFile]) -> None:
    """Make imports use the pinned files, and pin each further file that is the user's own."""
    read_code = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        path = Path(loader.path).absolute()
        if is_installed(path) or is_standard(path):
            return read_code(loader, name)
        if str(path) not in pinned:
            text = path.read_bytes()
            pinned[str(path)] = PinnedFile(text, marshal.dumps(loader.source_to_code(text, path)))
        code: CodeType = marshal.loads(pinned[str(path)].code)
        return code

    SourceFileLoader.get_code = get_code  # type: ignore[assignment, method-assign]


def after_import(actions: Mapping[str, Callable[[ModuleType], None]]) -> None:
    """Call each action on the module of that name, now or as soon as something imports it."""
    for name in actions.keys() & sys.modules.keys():
        actions[name](sys.modules[name])
    execute = SourceFileLoader.exec_module

    def exec_module(loader: Any, module: ModuleType) -> None:
        execute(loader, module)
        if module.__name__ in actions:
            actions[module.__name__](module)

    SourceFileLoader.exec_module = exec_module  # type: ignore[assignment, method-assign]
