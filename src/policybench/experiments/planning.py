"""Turns a request into jobs, refusing whatever is wrong with it before any training starts."""

import functools
import gc
import itertools
import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Any

from policybench.errors import UnknownName, UsageError, unknown
from policybench.experiments import sources
from policybench.experiments.environments import NamedEnvironment, environment_of
from policybench.experiments.identity import fingerprint, own_digests
from policybench.experiments.jobs import Context, Job
from policybench.experiments.loading import (
    config_values,
    load_algorithm,
    make_config,
    surroundings_kept,
)
from policybench.experiments.program_planning import plan_program
from policybench.experiments.suites import MAX_RUNS, Suite, select_entries
from policybench.experiments.task_checks import check_task
from policybench.experiments.versions import MKL_SETTINGS, installed, versions_for
from policybench.training import policy_data
from policybench.training.fast import library
from policybench.training.inputs.journal import collecting
from policybench.training.inputs.watching import watching
from policybench.training.policies import UnsupportedActions
from policybench.training.run import Keeper, Run, Setup
from policybench.training.simulators.recipes import known_ids

EVALUATIONS = 20
# Generous allowances, in bytes, for what a run needs besides the arrays that its set-up makes.
RUN_MEMORY = 400_000_000
TASK_PROCESS_MEMORY = 100_000_000


@dataclass(frozen=True)
class SuiteOptions:
    """What a command line changes about a suite. None leaves the suite's own choice."""

    algorithms: Sequence[str] | None = None
    tasks: Sequence[str] | None = None
    seeds: int | None = None
    first_seed: int | None = None
    steps: int | None = None
    compiled: bool | None = None
    device: str = "cpu"
    precision: str | None = None
    keep_policies: Sequence[int] | None = None


def plan_suite(suite: Suite, options: SuiteOptions, command: list[str] | None = None) -> list[Job]:
    """The jobs of every algorithm, on every task whose actions it supports."""
    file, entries = suite.file, select_entries(suite, options.algorithms)
    tasks, seeds = list(dict.fromkeys(options.tasks or file.tasks)), options.seeds or file.seeds
    if len(entries) * len(tasks) * seeds > MAX_RUNS:
        raise UsageError(f"the suite is over the limit of {MAX_RUNS:,} runs; split it")
    first_seed = file.first_seed if options.first_seed is None else options.first_seed
    keep_policies = options.keep_policies or file.keep_policies
    budgets = {task: options.steps or file.budgets.get(task, file.steps) for task in tasks}
    refuse_policies_past(max(budgets.values()), keep_policies)
    jobs: list[Job] = []
    refusals = []
    for entry, task in itertools.product(entries, tasks):
        budget, context = budgets[task], replace(suite.context(entry, task), command=command)
        own_seeds = range(first_seed, first_seed + seeds)
        if entry.algorithm in file.programs:
            jobs += plan_program(suite, entry, task, own_seeds, budget, options.device, context)
            continue
        try:
            jobs += plan_among_others(
                entry.algorithm,
                task,
                own_seeds,
                budget,
                settings=suite.settings(entry, task),
                label=entry.label,
                eval_every=file.eval_every or math.ceil(budget / file.evaluations),
                eval_episodes=file.eval_episodes,
                eval_actions=file.eval_actions,
                compiled=options.compiled,
                device=options.device,
                precision=options.precision or entry.precision or file.precision,
                suite=suite.name,
                context=context,
                environment=environment_of(task, file.environments),
                keep_policies=keep_policies,
                start_from=suite.first_policy(entry, task),
            )
        except UnsupportedActions as refusal:
            refusals.append(refusal)
        except UnknownName as error:
            if (error.kind, error.name) != ("task", task) or task in file.environments:
                raise
            raise unknown("task", task, [*file.environments, *known_ids()]) from None
    if not jobs:
        raise refusals[0]
    return jobs


def refuse_policies_past(budget: int, keep_policies: Sequence[int]) -> None:
    if (last := max(keep_policies, default=0)) > budget:
        raise UsageError(f"cannot keep a policy at step {last:,}: the budget is {budget:,} steps")


def plan(
    algorithm: str,
    task: str,
    seeds: Iterable[int],
    steps: int,
    *,
    settings: Mapping[str, Any] | None = None,
    label: str | None = None,
    eval_every: int | None = None,
    eval_episodes: int = 10,
    eval_actions: str = "deterministic",
    compiled: bool | None = None,
    device: str = "cpu",
    precision: str = "float32",
    suite: str = "",
    context: Context | None = None,
    environment: NamedEnvironment | None = None,
    keep_policies: Sequence[int] = (),
    start_from: Path | None = None,
) -> list[Job]:
    """A job for each seed. If `compiled` is None, updates are compiled where that is possible."""
    _exempt_libraries_from_collection()
    algorithm = sources.resolve_algorithm(algorithm)
    label = label or Path(algorithm).stem
    code = sources.algorithm_sources(algorithm)
    definition, scoring = environment or (None, None)
    if definition and steps < definition.action_repeat:
        raise UsageError(f"{task}: the budget of {steps} steps is less than its action_repeat")
    first_policy = _read_policy(start_from) if start_from else None
    is_own = Path(algorithm).is_absolute()
    with collecting() as journal, watching() if is_own else nullcontext():
        module = load_algorithm(code)
        config = make_config(module, settings or {}, label)
        with collecting():  # what the trials read is left out, since they run only once
            checked = check_task(task, definition)
        _check_precision(precision, is_compiled := will_compile(compiled, device))
        setup = Setup(task, 0, steps, steps, environment=definition, first_policy=first_policy)
        memory = _rehearse(module, config, setup, label)
    files = [code[sources.MAIN].path, *(module.path for module in checked.code.modules)]
    versions = versions_for(sources.foreign_imports(code) | checked.libraries)
    may_use_mkl = is_own or bool(checked.code.modules) or not is_compiled
    if may_use_mkl and (settings_of_mkl := installed(MKL_SETTINGS)):
        versions[MKL_SETTINGS] = settings_of_mkl
    shared: dict[str, Any] = {
        "label": label,
        "algorithm": algorithm,
        "suite": suite,
        "task": task,
        "environment": definition,
        "keep_policies": tuple(sorted({step for step in keep_policies if step <= steps})),
        "first_policy": first_policy,
        "start_from": first_policy and policy_data.digest(first_policy),
        "memory": memory,
        "steps": steps,
        "eval_every": min(eval_every or math.ceil(steps / EVALUATIONS), steps),
        "eval_episodes": eval_episodes,
        "eval_actions": eval_actions,
        "compiled": is_compiled,
        "precision": precision,
        "device": device,
        "config": config_values(config),
        "settings": dict(settings or {}),
        "code": fingerprint(code, checked.code),
        "versions": versions,
        "task_code": checked.code,
        "code_digests": own_digests(code, checked.code),
        "folders": (str(Path.cwd()), *(str(Path(file).parent) for file in files)),
        "journal": journal,
        "context": replace(context or Context(), scoring=scoring),
        "sources": code,
    }
    return [Job(seed=seed, **shared) for seed in seeds]


# For a job that trains in another process, beside jobs of other algorithms.
plan_among_others = surroundings_kept()(plan)


@functools.cache
def _exempt_libraries_from_collection() -> None:
    """Searching PyTorch's objects for garbage costs a second by the time that Python exits."""
    gc.freeze()


def _read_policy(path: Path) -> bytes:
    """The content of a policy's file, given that file or the folder of its run."""
    file = path / policy_data.FILE_NAME if path.is_dir() else path
    if not file.is_file():
        raise UsageError(f"cannot start from {file}, which does not exist")
    content = file.read_bytes()
    policy_data.from_bytes(content, str(file))  # refuses any other file
    return content


def _check_precision(precision: str, compiled: bool) -> None:
    if precision != "float32" and not compiled:
        raise UsageError(f"the precision {precision} needs compiled updates on a CPU")


def will_compile(wanted: bool | None, device: str) -> bool:
    if wanted and device != "cpu":
        raise UsageError("--compile applies to the CPU only; leave it out with --device cuda")
    if wanted is False or device != "cpu":
        return False
    if wanted and _compiler_problem():
        raise UsageError(f"--compile needs a C++ compiler: {_compiler_problem()}")
    return not _compiler_problem()


@functools.cache
def _compiler_problem() -> str | None:
    try:
        library.build()
    except library.CompilerError as error:
        logging.warning("updates run in plain PyTorch, for want of a C++ compiler (%s)", error)
        return str(error)
    return None


class _Rehearsed(BaseException):
    """Ends a rehearsal. It is no Exception, so that the algorithm cannot catch it."""


class _Rehearsal(Keeper):
    def before_first_iteration(self, run: Run) -> None:
        raise _Rehearsed


class _RehearsedRun(Run):
    def evaluate_due(self, updated: bool = False) -> None:
        raise UsageError("train must collect inside `for _ in run.iterations(...)`")


def _rehearse(module: ModuleType, config: Any, setup: Setup, label: str) -> int:
    """Run `train` up to its loop, so that it can refuse the task or the settings.

    Returns the bytes of memory that the run is likely to need.
    """
    run = None
    try:
        run = _RehearsedRun(setup, _Rehearsal())
        run.execute(module.train, config)
    except UsageError as error:
        raise type(error)(f"{label}: {error}") from None
    except (_Rehearsed, Exception):
        pass  # a crash happens again in the run itself, which logs it without stopping the others
    if run is None:
        return RUN_MEMORY
    copies = len(run.environments.members) + 1  # the last is for evaluation
    return (
        RUN_MEMORY + run.state_size + (0 if run.task.in_process else copies * TASK_PROCESS_MEMORY)
    )
