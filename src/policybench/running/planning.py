"""Turns a request into jobs, refusing whatever is wrong with it before any training starts."""

import functools
import logging
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from policybench.errors import UsageError
from policybench.running import sources
from policybench.running.jobs import Job
from policybench.running.loading import config_values, load_algorithm, make_config
from policybench.running.task_checks import check_task
from policybench.running.versions import versions_for
from policybench.training.fast import library
from policybench.training.run import Keeper, Run, Setup

EVALUATIONS = 20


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
    suite: str = "",
    context: Mapping[str, Any] | None = None,
) -> list[Job]:
    """One job per seed. By default, updates are compiled wherever that is possible."""
    algorithm = sources.resolve_algorithm(algorithm)
    label = label or Path(algorithm).stem
    code = sources.algorithm_sources(algorithm)
    module = load_algorithm(code)
    config = make_config(module, settings or {}, label)
    task_code = check_task(task)
    _check_device(device)
    _rehearse(module, config, Setup(task, seed=0, steps=steps, eval_every=steps), label)
    imports = sources.foreign_imports(sources.task_sources(task_code.source) | code)
    shared: dict[str, Any] = {
        "label": label,
        "algorithm": algorithm,
        "suite": suite,
        "task": task,
        "steps": steps,
        "eval_every": min(eval_every or math.ceil(steps / EVALUATIONS), steps),
        "eval_episodes": eval_episodes,
        "eval_actions": eval_actions,
        "compiled": will_compile(compiled, device),
        "device": device,
        "config": config_values(config),
        "settings": dict(settings or {}),
        "code": sources.code_of(code, task_code.source),
        "versions": versions_for(imports | task_code.imports),
        "task_source": task_code.source,
        "context": dict(context or {}),
        "sources": code,
    }
    return [Job(seed=seed, **shared) for seed in seeds]


def _check_device(device: str) -> None:
    if device == "cuda" and not torch.cuda.is_available():
        raise UsageError(
            f"--device cuda needs a GPU, and PyTorch {torch.__version__} finds none; "
            "install a CUDA build on a machine with a GPU, or use --device cpu"
        )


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
    """Not an Exception, so that an algorithm cannot catch it by accident."""


class _Rehearsal(Keeper):
    def before_first_iteration(self, run: Run) -> None:
        raise _Rehearsed


class _RehearsedRun(Run):
    def evaluate_due(self, updated: bool = False) -> None:
        raise UsageError("train must collect inside `for _ in run.iterations(...)`")


def _rehearse(module: ModuleType, config: Any, setup: Setup, label: str) -> None:
    """Run `train` up to its loop, so that it can refuse the task or the settings."""
    try:
        _RehearsedRun(setup, _Rehearsal()).execute(module.train, config)
    except UsageError as error:
        raise type(error)(f"{label}: {error}") from None
    except (_Rehearsed, Exception):
        pass  # a crash is left to the run, which logs it and does not stop the others
