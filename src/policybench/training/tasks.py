"""A Gymnasium id, what training needs to know about it, and where its copies run.

A few tasks are known to keep all their state to themselves, and run in the run's own process. Any
other task is given a new process for each copy. Whatever it then does to its modules, its classes,
the global random streams or PyTorch's defaults, it does to that copy alone.
"""

from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple

import mujoco

from policybench.errors import UsageError
from policybench.training.inputs.journal import Journal, collecting, report
from policybench.training.simulators import examination, recipes, wrapper_trials
from policybench.training.simulators.examination import TaskFacts
from policybench.training.simulators.host import quieten_mujoco
from policybench.training.simulators.plain_data import build
from policybench.training.simulators.recipes import Recipe
from policybench.training.simulators.remote import RemoteSimulator, Surroundings
from policybench.training.simulators.simulator import CopySettings, Simulator
from policybench.training.simulators.simulator import make as make
from policybench.training.simulators.wrapper_trials import Past, Response
from policybench.training.simulators.wrappers import Statistics, WrapperRoles
from policybench.training.spaces import action_codec, observation_size
from policybench.training.streams import stream

# The tasks in these modules share nothing between copies, draw only from their `np_random`, and
# carry nothing else across a reset. BipedalWalker is not among them, as it keeps its world.
FORGETFUL_MODULES = (
    "gymnasium.envs.box2d.lunar_lander",
    "gymnasium.envs.classic_control",
    "gymnasium.envs.mujoco",
    "gymnasium.envs.toy_text",
)
# Modules whose tasks run in this process. Ours are the tiny tasks of `policybench check`.
SELF_CONTAINED_MODULES = [*FORGETFUL_MODULES, "policybench"]

quieten_mujoco(mujoco)


class Task:
    def __init__(self, task_id: str) -> None:
        self.id = task_id
        module = _plain_entry_module(task_id)
        self.in_process = any(_is_within(module, known) for known in SELF_CONTAINED_MODULES)
        self.forgets_on_reset = any(_is_within(module, known) for known in FORGETFUL_MODULES)
        try:
            if self.in_process:
                with make(task_id) as env:
                    facts, self.journal = examination.examine(env), Journal()
            else:
                facts, self._recipe, self._surroundings, self.journal = _examined(task_id)
                report(self.journal)
        except UsageError as error:
            raise UsageError(f"{task_id}: {error}") from error
        self.time_limit, self.limit_is_imposed = facts.time_limit, facts.limit_is_imposed
        self.module = facts.module
        self.wrapper_roles, self.scored_beneath = facts.roles, facts.scored_beneath
        self.observation_space = build(facts.observation_space)
        self.observation_size = observation_size(self.observation_space)
        self.actions = action_codec(build(facts.action_space))

    def new_copy(
        self,
        seed: int,
        purpose: str,
        index: int,
        frozen_statistics: Statistics | None = None,
        patience: float | None = None,
        **make_with: Any,
    ) -> Simulator | RemoteSimulator:
        """A copy whose random streams depend on the seed, the purpose and the index alone."""
        settings = replace(
            _copy_settings(seed, purpose, index),
            make_with=make_with,
            roles=self.wrapper_roles,
            frozen_statistics=frozen_statistics,
        )
        if self.in_process:
            return Simulator(make(self.id, **make_with), settings)
        return RemoteSimulator(self._recipe, self._surroundings, settings, patience)


def _plain_entry_module(task_id: str) -> str:
    """The module that makes the task, or "" if the id names a module or adds wrappers."""
    if ":" in task_id:
        return ""
    spec = recipes.registered_spec(task_id)
    return "" if spec.additional_wrappers else recipes.entry_module(spec)


def _is_within(module: str, package: str) -> bool:
    return module == package or module.startswith(f"{package}.")


def _copy_settings(seed: int, purpose: str, index: int) -> CopySettings:
    global_seed = int(stream(seed, f"{purpose}: the task's globals", index).integers(2**63))
    return CopySettings(stream(seed, purpose, index), global_seed, {}, WrapperRoles())


class _Examined(NamedTuple):
    facts: TaskFacts
    recipe: Recipe
    surroundings: Surroundings
    journal: Journal  # of what the task read while it was examined


# Planning asks about a task once for each algorithm, and examining it takes a process or more.
_examinations: dict[tuple[str, bytes | None, Surroundings], _Examined] = {}


def _examined(task_id: str) -> _Examined:
    recipe, surroundings = recipes.recipe_for(task_id), Surroundings.current()
    key = (task_id, recipe.spec, surroundings)
    if key not in _examinations or not _examinations[key].recipe.files_are_unchanged():
        _examinations[key] = _examine(recipe, surroundings)
    return _examinations[key]


def _examine(recipe: Recipe, surroundings: Surroundings) -> _Examined:
    settings = _copy_settings(0, "examination", 0)
    for _ in range(2):
        with (
            collecting() as journal,
            closing(RemoteSimulator(recipe, surroundings, settings)) as copy,
        ):
            facts, pinned_recipe, libraries = copy.apply(examination.examine_in_process)
        # A task that has just filled a cache will act otherwise from now on, so we look again.
        if not journal.written:
            break
    recipe = pinned_recipe
    surroundings = replace(surroundings, libraries=libraries)

    def trial(past: Past) -> dict[str, Response]:
        with closing(RemoteSimulator(recipe, surroundings, settings)) as copy:
            return copy.apply(wrapper_trials.respond, facts.untried_wrappers, past)

    if facts.untried_wrappers:
        wrapper_trials.add_roles(facts.roles, trial)
    return _Examined(facts, recipe, surroundings, journal)
