"""What an algorithm's `train` is given: the task, the budget, random streams and the logs."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any, ParamSpec, SupportsFloat

import numpy as np
import torch
from torch import Tensor

from policybench.errors import TrainingError
from policybench.training import state, streams
from policybench.training.acting import Actor
from policybench.training.environments import Environments
from policybench.training.evaluation import play_episodes
from policybench.training.fast.update import CompiledUpdate, plain_update
from policybench.training.metrics import Metrics
from policybench.training.policies import Policy
from policybench.training.simulators.remote import cpu_seconds
from policybench.training.spaces import Array
from policybench.training.tasks import Task

Arguments = ParamSpec("Arguments")
METRIC_ROWS = 200


@dataclass(frozen=True)
class Setup:
    """All that decides a run's result, besides the algorithm and its `Config`."""

    task: str
    seed: int
    steps: int
    eval_every: int
    eval_episodes: int = 10
    eval_actions: str = "deterministic"
    compiled: bool = False
    device: str = "cpu"


class Keeper:
    """Whoever stores a run is called at the two points where its state is whole."""

    def before_first_iteration(self, run: "Run") -> None: ...
    def between_iterations(self, run: "Run") -> None: ...


class Run:
    def __init__(self, setup: Setup, keeper: Keeper | None = None) -> None:
        self.setup, self._keeper = setup, keeper or Keeper()
        self.seed, self.steps = setup.seed, setup.steps
        streams.seed_globals(streams.stream(setup.seed, "weights"))
        self.acting = streams.stream(setup.seed, "actions")
        self.sampling = streams.stream(setup.seed, "sampling")
        self.task = Task(setup.task)
        self.environments = Environments(self.task, setup.seed, "training")
        self.metrics = Metrics()
        self.evaluations: list[dict[str, float]] = []
        self.evaluation_times: list[float] = []
        self.measurements: list[Callable[[Actor, int], dict[str, float]]] = []
        self.actor: Actor | None = None
        self.registered: list[Any] = [self.environments, self.acting, self.sampling, self.metrics]
        self._updates: list[CompiledUpdate] = []
        self._iteration = 0
        self._clock_origin = cpu_seconds()

    # For algorithms.

    @property
    def step(self) -> int:
        """Environment steps taken so far."""
        for update in self._updates:
            if update.recording_now:
                update.also_reads = lambda: self.environments.step
        return self.environments.step

    def remaining(self, horizon: int = 0) -> float:
        """Falls linearly from 1 to 0 over `horizon` steps; by default, over the budget."""
        return max(0.0, 1 - self.step / (horizon or self.steps))

    def iterations(self, *holders: Any) -> Iterator[int]:
        """Counts until the budget is spent. Pass everything that one iteration leaves to the next.

        A resumed run restores the holders here, and goes on with the iteration that was next.
        """
        self.registered += holders
        self.state_dict()  # refuses, before any training, a holder that cannot be saved
        self._clock_origin = cpu_seconds()
        self._keeper.before_first_iteration(self)
        while self.step < self.steps:
            rows_before = self.step * METRIC_ROWS // self.steps
            yield self._iteration
            self._iteration += 1
            if self.step * METRIC_ROWS // self.steps > rows_before:
                self.metrics.end_row(self.step)
            self.evaluate_due(updated=True)
            self._keeper.between_iterations(self)

    def update(
        self, function: Callable[Arguments, Mapping[str, Tensor]]
    ) -> Callable[Arguments, dict[str, float]]:
        """Marks a gradient step, to be replayed fast. The scalars that it returns are logged.

        What changes between calls is best passed as an argument: see docs/performance.md.
        """
        step: Callable[..., dict[str, float]] = plain_update(function)
        if self.setup.compiled:
            step = CompiledUpdate(function)
            self._updates.append(step)

        def logged(*arguments: Arguments.args, **named: Arguments.kwargs) -> dict[str, float]:
            values = step(*arguments, **named)
            self.metrics.add(values)
            return values

        return logged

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

    def attach(self, policy: Policy, collector: Any) -> Actor:
        """Make this the policy that is evaluated and saved. Returns an actor to collect with."""
        self.registered += [policy, collector]
        # Evaluation is never compiled, so that a saved policy scores the same without a compiler.
        self.actor = Actor(policy)
        return Actor(policy, self.setup.compiled)

    def evaluate_due(self, updated: bool = False) -> None:
        """Score the grid points passed. One at the current step waits for that step's update."""
        while not self.evaluations or self.evaluations[-1]["step"] < self.steps:
            step = min((len(self.evaluations) + 1) * self.setup.eval_every, self.steps)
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
        actor.refresh()
        was_training = actor.policy.training
        actor.policy.eval()  # so that layers with running statistics keep them
        sampled = setup.eval_actions == "sampled"
        statistics = self.environments.statistics()
        result = play_episodes(
            actor.task_action, self.task, self.seed, step, setup.eval_episodes, sampled, statistics
        )
        row = {"step": step, **result.columns()}
        for measure in self.measurements:
            row |= measure(actor, step)
        actor.policy.train(was_training)
        return row

    # For the runner.

    @property
    def training_seconds(self) -> float:
        """CPU time so far, without start-up and evaluation."""
        return cpu_seconds() - self._clock_origin

    def execute(self, train: Callable[[Any, "Run"], None], config: Any) -> None:
        torch.set_num_threads(1)
        with closing(self.environments), ExitStack() as stack:
            if self.setup.device != "cpu":
                stack.enter_context(torch.device(self.setup.device))
            try:
                train(config, self)
                if self.step < self.steps:
                    raise TrainingError(f"train returned before the budget of {self.steps} steps")
                self._verify_updates()
                self.metrics.end_row(self.step)
                self.evaluate_due(updated=True)
            except TrainingError as error:
                raise TrainingError(f"at step {self.step}: {error}") from error

    def _verify_updates(self) -> None:
        for update in self._updates:
            update.verify()

    def state_dict(self) -> dict[str, Any]:
        self._verify_updates()
        return {
            "registered": [state.capture(holder) for holder in self.registered],
            "globals": streams.global_state(),
            "iteration": self._iteration,
            "evaluations": self.evaluations,
            "evaluation_times": self.evaluation_times,
            "training_seconds": self.training_seconds,
        }

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        for holder, own in zip(self.registered, saved["registered"], strict=True):
            state.restore(holder, own)
        streams.set_global_state(saved["globals"])
        self._iteration = saved["iteration"]
        self.evaluations, self.evaluation_times = saved["evaluations"], saved["evaluation_times"]
        self._clock_origin = cpu_seconds() - saved["training_seconds"]
