"""A resumed run equals an unbroken one, wherever the algorithm keeps its state."""

import io
import textwrap

import pytest
import torch
from training_helpers import new_run

from policybench.checking.subject import outcome
from policybench.experiments.loading import load_algorithm
from policybench.experiments.sources import MAIN, Source
from policybench.training.run import Keeper
from policybench.training.state import CannotRestore, CannotSave

ALGORITHM = """
import collections, copy, enum, functools, itertools, random
from dataclasses import dataclass, field
from types import SimpleNamespace
import numpy as np, torch
from torch import nn
from policybench.training.networks import QFunction, mlp, soft_update, target_copy
from policybench.training.optimizers import Adam
from policybench.training.policies import DeterministicPolicy
from policybench.training.replay import Replay

@dataclass(frozen=True)
class Config:
    batch_size: int = 8
    buffer_size: int = 30
    warmup_steps: int = 5
    reward_scale: float = 0.1
    normalize_observations: bool = True
    bootstrap_time_limits: bool = True
    hidden_sizes: tuple = (8,)
    activation: str = "relu"
    initialization: str = "uniform"

TOTAL = 0

class Agent:
    calls = 0

def train(config, run):
    global TOTAL
    policy = DeterministicPolicy(mlp(3, 1, config), run.task, 0.2)
    critic = QFunction(run.task, config)
    optimizer, critic_optimizer = Adam(policy, learning_rate=0.01), Adam(critic, learning_rate=0.01)
    replay = Replay(run, policy, config)
    agent, holders = Agent(), []
    agent.factor = 1.0
{setup}

    @run.update
    def update(batch, weight):
        errors = critic(batch.observations, batch.actions) - weight * agent.factor * batch.rewards
        critic_optimizer.minimize((errors**2).mean())
        return {{"norm": optimizer.minimize(-critic(batch.observations, policy(batch.observations)).mean())}}

    for {loop}:
        replay.collect(2)
        weight = 1.0
{body}
        for _, batch in replay.batches(1):
            update(batch, float(weight))
"""

# The set-up, and the lines in the loop. Each makes the training depend on something it carries.
SAVED = {
    "a counter": ("count = 0", "count += 1; weight = 1 / count"),
    "a global": ("", "TOTAL += 1; weight = TOTAL"),
    "a class attribute": ("", "Agent.calls += 1; weight = Agent.calls"),
    "an attribute of a network": ("critic.seen = 0", "critic.seen += 1; weight = critic.seen"),
    "an attribute of the run": ("run.seen = 0", "run.seen += 1; weight = run.seen"),
    "an attribute of the replay": ("replay.seen = [1]", "replay.seen.append(n); weight = len(replay.seen)"),
    "a variable first assigned in the loop": ("", "last = last + 1 if n else 0; weight = last"),
    "a closure's variable": (
        "def counter():\n    at = 0\n    def tick():\n        nonlocal at\n        at += 1\n        return at\n    return tick\ntick = counter()",
        "weight = tick()",
    ),
    "containers": (
        "recent, seen, table = collections.deque(maxlen=3), set(), collections.defaultdict(list)\nadd = recent.append",
        "add((n, np.float32(n))); seen.add(n % 7); table[n % 2].append(slice(n)); weight = recent[0][1] + len(seen) + len(table[1])",
    ),
    "a shared list that is replaced": (
        "first = second = []",
        "if n == 4: first = second = [0]\nfirst.append(n); weight = len(second)",
    ),
    "an enum and a dataclass": (
        "Phase = enum.Enum('Phase', 'A B')\n@dataclass(slots=True)\nclass Note:\n    phase: Phase\nnotes = []",
        "notes.append(Note(Phase(1 + n % 2))); weight = sum(x.phase is Phase.B for x in notes)",
    ),
    "generators": (
        "a, b, c = np.random.default_rng(0), random.Random(0), torch.Generator()",
        "if n == 3: d = np.random.RandomState(1)\nweight = a.random() + b.random() + torch.rand((), generator=c) + (d.rand() if n > 3 else 0)",
    ),
    "the action space's stream": ("", "weight = run.task.actions.space.sample()[0]"),
    "views of one array": (
        "table = np.zeros((4, 2))",
        "if n == 2: table = np.ones((4, 2)); row, whole = table[1], torch.from_numpy(table)\nif n >= 2: row += 1; whole *= 0.9\nweight = table.sum()",
    ),
    "an array in a state_dict": (
        "class Held:\n    ticks, values = None, np.ones(2)\n    def state_dict(self): return {'values': self.values}\n    def load_state_dict(self, state): self.values = state['values']\nheld = Held(); held.ticks = (x for x in 'ab'); holders = [held]",
        "held.values = held.values * 1.1; weight = held.values[0]",
    ),
    "what a state_dict forgets": (
        "class Held:\n    def state_dict(self): return {}\n    def load_state_dict(self, state): pass\nheld = Held(); held.count = 0; holders = [held]",
        "held.count += 1; weight = held.count",
    ),
    "a new optimiser": ("", "if n == 4: critic_optimizer = Adam(critic, learning_rate=0.1)"),
    "a new and wider network": (
        "",
        "if n == 4:\n    policy.network = nn.Sequential(nn.Linear(3, 20), nn.BatchNorm1d(20), nn.Linear(20, 1))\n    optimizer = Adam(policy, learning_rate=0.01)",
    ),
    "snapshots of a network": (
        "snapshots = []",
        "snapshots = [*snapshots, copy.deepcopy(critic)][-3:]\nweight = snapshots[0].predict(torch.ones(1, 3), torch.ones(1, 1))",
    ),
    "a frozen layer and rebound data": (
        "",
        "if n == 3: critic.network[0].requires_grad_(False)\nif n == 5: policy.network[0].weight.data = torch.ones(8, 3)",
    ),
    "torch's optimiser, schedule and kept gradients": (
        "scale = nn.Parameter(torch.ones(2)); adam = torch.optim.Adam([scale], 0.1)\nschedule = torch.optim.lr_scheduler.LambdaLR(adam, lambda step: 0.9**step)",
        "(scale**2).sum().backward()\nif n % 4 == 3: adam.step(); schedule.step(); adam.zero_grad()\nweight = scale[0].detach()",
    ),
    "a loss kept for logging": ("agent.loss = torch.ones(())", "weight = agent.loss.item(); agent.loss = critic.network[0].weight.mean()"),
    "an iterator that is never advanced": ("agent.ticks = itertools.count()", ""),
    "an iterator that only lives within an iteration": ("", "pairs = zip('ab', itertools.count()); next(pairs)"),
    # These decide when an update stops being replayed, and so how it is rounded.
    "a setting that changes at every call": ("", "agent.factor = 1 / (1 + n)"),
    "a setting that goes round": ("", "agent.factor = 1.0 + n % 5 + n // 12"),
    "a tensor that is replaced now and then": ("", "if n % 2: agent.factor = torch.ones(())"),
}  # fmt: skip
NAMED = {
    "ticks (of type count)": ("ticks = itertools.count()", "weight = next(ticks)"),
    "agent.plan[0] (of type generator)": ("agent.plan = {0: (x for x in range(99))}", "next(agent.plan[0])"),
    "own.env.env.env.data (of type MjData)": ("import gymnasium\nown = gymnasium.make('Hopper-v5'); own.reset(seed=0)", "own.step(np.zeros(3))"),
    "agent.rule (of type function)": ("", "agent.rule = lambda: 1"),
}  # fmt: skip


class SavesEveryIteration(Keeper):
    def __init__(self):
        self.checkpoints = []

    def between_iterations(self, run):
        torch.save(run.state_dict(), buffer := io.BytesIO())
        self.checkpoints.append(buffer.getvalue())


class Resumes(Keeper):
    def __init__(self, checkpoint):
        self.checkpoint = checkpoint

    def before_first_iteration(self, run):
        run.load_state_dict(torch.load(io.BytesIO(self.checkpoint), weights_only=True))


def train(setup, body, keeper=None, loop="n in run.iterations(*holders)", compiled=True):
    setup, body = textwrap.indent(setup, " " * 4), textwrap.indent(body, " " * 8)
    text = ALGORITHM.format(setup=setup, body=body, loop=loop)
    module, run = (
        load_algorithm({MAIN: Source("mine.py", text)}),
        new_run("Pendulum-v1", 40, keeper, compiled=compiled),
    )
    run.execute(module.train, module.Config())
    return outcome(run), run.evaluations, run.fallbacks


@pytest.mark.parametrize("name", SAVED)
def test_it_is_saved_without_being_registered(name):
    keeper = SavesEveryIteration()
    unbroken = train(*SAVED[name], keeper)
    for iteration in (6, 13):
        assert train(*SAVED[name], Resumes(keeper.checkpoints[iteration])) == unbroken


def test_saving_changes_nothing():
    case = SAVED["a setting that goes round"]
    assert train(*case, SavesEveryIteration()) == train(*case)


@pytest.mark.parametrize("words", NAMED)
def test_what_cannot_be_saved_is_named(words):
    with pytest.raises(CannotSave) as refusal:
        train(*NAMED[words], SavesEveryIteration(), compiled=False)
    assert str(refusal.value).startswith(f"{words} cannot be saved; ")


@pytest.mark.parametrize(
    ("loop", "words"),
    [
        ("n, _ in enumerate(run.iterations())", "the enumerate around"),
        ("n, _ in zip(range(99), run.iterations())", "the zip around"),
    ],
)
def test_a_counter_hidden_in_the_loop_is_named(loop, words):
    with pytest.raises(CannotSave, match=words):
        train("", "", SavesEveryIteration(), loop, compiled=False)


def test_a_second_loop_is_named():
    first_loop = "for _ in run.iterations():\n    replay.collect(2)\n    break"
    with pytest.raises(CannotSave, match="more than once"):
        train(first_loop, "", SavesEveryIteration(), compiled=False)


def test_a_gradient_through_an_earlier_iteration_is_not_taken_to_be_zero():
    setup = "scale = nn.Parameter(torch.ones(())); adam = Adam(scale, learning_rate=0.1); kept = scale.exp()"
    case, keeper = (setup, "adam.minimize(kept); kept = scale.exp()"), SavesEveryIteration()
    train(*case, keeper, compiled=False)
    with pytest.raises(CannotRestore, match="the gradient of kept"):
        train(*case, Resumes(keeper.checkpoints[5]), compiled=False)
