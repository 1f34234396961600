"""What an algorithm's `train` is given: the task, the budget, random streams and the logs."""

import ctypes
import logging
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any, ParamSpec, SupportsFloat

import numpy as np
import torch
from torch import Tensor

from policybench.errors import TrainingError
from policybench.training import streams
from policybench.training.acting import Actor, evaluation_mode
from policybench.training.allocator import keep_freed_memory
from policybench.training.environments import Environment, Environments
from policybench.training.evaluation import play_episodes
from policybench.training.fast import library
from policybench.training.fast.update import Replayer
from policybench.training.metrics import Metrics
from policybench.training.policies import Policy
from policybench.training.simulators.remote import cpu_seconds
from policybench.training.spaces import Array
from policybench.training.state import Loop
from policybench.training.tasks import Task
from policybench.training.updates import Update

Arguments = ParamSpec("Arguments")
METRIC_ROWS = 200
ALIGNED_FLOATS = 16


@dataclass(frozen=True)
class Setup:
    """Everything that decides a run's result, apart from the algorithm and its `Config`."""

    task: str
    seed: int
    steps: int
    eval_every: int
    eval_episodes: int = 10
    eval_actions: str = "deterministic"
    compiled: bool = False
    device: str = "cpu"


class Keeper:
    """Whoever stores a run. It is called at the points where the run's state is whole."""

    def before_first_iteration(self, run: "Run") -> None: ...
    def between_iterations(self, run: "Run") -> None: ...

    def note(self, text: str) -> None:
        """Tell the user something that does not stop the run."""
        logging.getLogger(__name__).warning("%s", text)


class Run:
    def __init__(
        self, setup: Setup, keeper: Keeper | None = None, replayer_class: type[Replayer] = Replayer
    ) -> None:
        self.setup, self._keeper = setup, keeper or Keeper()
        self.seed, self.steps = setup.seed, setup.steps
        streams.seed_globals(streams.stream(setup.seed, "weights"))
        if setup.compiled:
            library.load()  # now, so that it counts as start-up
        self.acting = streams.stream(setup.seed, "actions")
        self.sampling = streams.stream(setup.seed, "sampling")
        self.task = Task(setup.task)
        self.task.actions.space.seed(int(streams.stream(setup.seed, "space").integers(2**32)))
        self.environments = Environments(self.task, setup.seed, "training")
        self.metrics = Metrics()
        self.evaluations: list[dict[str, float]] = []
        self.evaluation_times: list[float] = []
        self.measurements: list[Callable[[Actor, int], dict[str, float]]] = []
        self.actor: Actor | None = None
        self.registered: list[Any] = []
        self.replayers: dict[str, Replayer] = {}  # one for each update, if they are compiled
        self._replayer_class = replayer_class
        self._loop: Loop | None = None
        self._iteration = 0
        self._no_evaluation_before = 0  # a step, which spares most calls of `evaluate_due` any work
        self._clock_origin = cpu_seconds()
        self._own_attributes = {*vars(self), "_own_attributes"}

    # For algorithms.

    @property
    def step(self) -> int:
        """Environment steps taken so far."""
        return self.environments.step

    def remaining(self, horizon: int = 0) -> float:
        """Falls linearly from 1 to 0 over `horizon` steps, or by default over the budget."""
        return max(0.0, 1 - self.step / (horizon or self.steps))

    def iterations(self, *holders: Any) -> Iterator[int]:
        """Counts from 0 until the budget is spent. Pass the networks and optimisers.

        A resumed run restores the algorithm's state here, and goes on with the next iteration.
        """
        self.registered += holders
        is_first = self._loop is None
        counter = self._count(is_first)
        if self._loop is None:
            self._loop = Loop(counter)
        else:
            self._loop.superseded = True
        return counter

    def _count(self, is_first_loop: bool) -> Iterator[int]:
        assert self._loop is not None
        if is_first_loop:
            self._loop.start(self.registered, self._saved_roots, _is_saved_by_the_run)
            self._clock_origin = cpu_seconds()
            self._keeper.before_first_iteration(self)
        while self.step < self.steps:
            rows_before = self.step * METRIC_ROWS // self.steps
            yield self._iteration
            self._iteration += 1
            if self.step * METRIC_ROWS // self.steps > rows_before:
                self.metrics.end_row(self.step)
            # The last score waits for `train` to return, which may load other weights at its end.
            self.evaluate_due(updated=self.step < self.steps)
            self._keeper.between_iterations(self)

    def update(self, function: Callable[Arguments, Any]) -> Callable[Arguments, Any]:
        """Marks a gradient step, to be replayed fast. The numbers that it returns are logged."""
        if not self.setup.compiled:
            return Update(function, None, self.metrics)
        # Functions that one `def` makes again in each iteration are one update.
        code = getattr(function, "__code__", None)
        name = (
            f"{code.co_qualname}, line {code.co_firstlineno}" if code else type(function).__name__
        )
        if self._loop is None:
            name += f", number {len(self.replayers)}"
        return Update(function, self._replayer(name), self.metrics)

    def _replayer(self, name: str) -> Replayer:
        return self.replayers.setdefault(name, self._replayer_class(self._keeper.note))

    def log(self, **values: SupportsFloat) -> None:
        self.metrics.add(
            {n: float(v.detach() if isinstance(v, Tensor) else v) for n, v in values.items()}
        )

    def noise(self, rows: int) -> Tensor:
        """Noise for sampling `rows` actions from the policy in an update."""
        assert self.actor is not None
        return self.tensor(self.actor.policy.noise(self.sampling, rows))

    def minibatches(self, size: int, *tensors: Tensor) -> Iterator[tuple[Tensor, ...]]:
        """One pass over the rows, in random order. The last minibatch may be smaller."""
        order = self.tensor(self.sampling.permutation(len(tensors[0])))
        shuffled = (torch.split(tensor.index_select(0, order), size) for tensor in tensors)
        return zip(*shuffled, strict=True)

    def tensor(self, array: Array) -> Tensor:
        # Always a copy: matrix products round differently when memory is aligned differently.
        tensor = torch.from_numpy(np.ascontiguousarray(array))
        return tensor.clone() if self.setup.device == "cpu" else tensor.to(self.setup.device)

    # For collectors.

    def tensors(self, arrays: Sequence[Array]) -> list[Tensor]:
        """The same as `tensor` for several float32 arrays, and a little quicker."""
        if self.setup.device != "cpu":
            return list(map(self.tensor, arrays))
        # Each copy starts on a multiple of 64 bytes, as PyTorch's own tensors do.
        sizes = [math.ceil(array.size / ALIGNED_FLOATS) * ALIGNED_FLOATS for array in arrays]
        memory = np.empty(sum(sizes) + ALIGNED_FLOATS, np.float32)
        address = ctypes.addressof(ctypes.c_float.from_buffer(memory.data))
        start, tensors = (-address // memory.itemsize) % ALIGNED_FLOATS, []
        for array, size in zip(arrays, sizes, strict=True):
            copy = np.ndarray(array.shape, np.float32, memory, start * memory.itemsize)
            copy[...] = array
            tensors.append(torch.from_numpy(copy))
            start += size
        return tensors

    def attach(self, policy: Policy, collector: Any) -> Actor:
        """Make this the policy that is evaluated and saved. Returns an actor to collect with."""
        self.registered += [policy, collector]
        # Evaluation is never compiled, so that a saved policy scores the same without a compiler.
        self.actor = Actor(policy)
        return Actor(policy, self.setup.compiled)

    def evaluate_due(self, updated: bool = False) -> None:
        """Score the policy at each evaluation step that has been reached and not yet scored.

        The score at a step includes that step's updates, so the current step waits for `updated`.
        """
        if self.environments.step < self._no_evaluation_before:
            return
        while not self.evaluations or self.evaluations[-1]["step"] < self.steps:
            step = min((len(self.evaluations) + 1) * self.setup.eval_every, self.steps)
            self._no_evaluation_before = step
            if step > self.step or (step == self.step and not updated):
                return
            seconds = self.training_seconds
            self.evaluations.append(self._evaluate(step))
            self.evaluation_times.append(seconds)
            self._clock_origin = cpu_seconds() - seconds

    def _evaluate(self, step: int) -> dict[str, float]:
        actor, setup = self.actor, self.setup
        if actor is None:
            raise TrainingError("no policy was given to a Collector or a Replay")
        self._refuse_an_abandoned_policy(actor.policy)
        actor.refresh()
        sampled = setup.eval_actions == "sampled"
        statistics = self.environments.statistics()
        with evaluation_mode(actor.policy):
            result = play_episodes(
                actor.task_action,
                self.task,
                self.seed,
                step,
                setup.eval_episodes,
                sampled,
                statistics,
            )
            row = {"step": step, **result.columns()}
            for measure in self.measurements:
                row |= measure(actor, step)
        return row

    def _refuse_an_abandoned_policy(self, policy: Policy) -> None:
        """Otherwise a new policy would be trained while the old one acts and is scored."""
        name, replacement = (self._loop and self._loop.replacement_of(policy)) or (None, None)
        if isinstance(replacement, Policy):
            raise TrainingError(
                f"the variable {name} has been given a new policy, but the old one still acts; "
                f"assign to {name}.network instead, or use {name}.load_state_dict"
            )

    # For the runner.

    @property
    def training_seconds(self) -> float:
        """CPU time so far, without start-up and evaluation."""
        return cpu_seconds() - self._clock_origin

    @property
    def fallbacks(self) -> list[str]:
        """For each compiled update that has come to run in plain PyTorch, the reason."""
        histories = (replayer.history for replayer in self.replayers.values())
        return list(dict.fromkeys(history.fallback for history in histories if history.fallback))

    def execute(self, train: Callable[[Any, "Run"], None], config: Any) -> None:
        torch.set_num_threads(1)
        keep_freed_memory()
        with closing(self.environments), ExitStack() as stack:
            if self.setup.device != "cpu":
                stack.enter_context(torch.device(self.setup.device))
            try:
                train(config, self)
                if self.step < self.steps:
                    raise TrainingError(f"train returned before the budget of {self.steps} steps")
                self.metrics.end_row(self.step)
                self.evaluate_due(updated=True)
            except TrainingError as error:
                raise TrainingError(f"at step {self.step}: {error}") from error

    def state_dict(self) -> dict[str, Any]:
        """Plain data from which the run can go on. Raises `CannotSave` if there can be none."""
        assert self._loop is not None
        return {
            "algorithm": self._loop.save(),
            "environments": self.environments.state_dict(),
            "metrics": self.metrics.state_dict(),
            "globals": streams.global_state(),
            "iteration": self._iteration,
            "evaluations": self.evaluations,
            "evaluation_times": self.evaluation_times,
            "training_seconds": self.training_seconds,
        }

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        assert self._loop is not None
        self.environments.load_state_dict(saved["environments"])
        roots = self._loop.restore(saved["algorithm"])
        vars(self).update(roots["the run"])
        for name, history in roots["update histories"].items():
            self._replayer(name).history = history
        self.metrics.load_state_dict(saved["metrics"])
        streams.set_global_state(saved["globals"])
        self._iteration = saved["iteration"]
        self.evaluations, self.evaluation_times = saved["evaluations"], saved["evaluation_times"]
        self._clock_origin = cpu_seconds() - saved["training_seconds"]

    def _saved_roots(self) -> dict[str, Any]:
        """The parts of the run that belong to the algorithm's state, or lead to it."""
        added = [name for name in vars(self) if name not in self._own_attributes]
        names = ("acting", "sampling", "actor", "registered", "measurements", *added)
        return {
            "the run": {name: getattr(self, name) for name in names},
            "run.task.actions": self.task.actions,
            "update histories": {name: each.history for name, each in self.replayers.items()},
        }


def _is_saved_by_the_run(value: Any) -> bool:
    return isinstance(value, Run | Keeper | Task | Environments | Environment | Metrics | Replayer)
