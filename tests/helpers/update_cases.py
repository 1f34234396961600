"""Updates that mix tensors with Python state, in the ways that people write them.

Each case is given a decorator for its update, and returns a function that makes call number `n`.
What that function returns must be the same whether or not the update is replayed.
"""

import collections
import contextlib
import dataclasses
import enum
import functools
import io
import itertools
import math
import random
from types import SimpleNamespace

import numpy as np
import torch
from torch import distributions, nn
from torch.nn import functional
from torch.nn.utils import parametrizations
from torch.utils.checkpoint import checkpoint

from policybench.training.fast.update import Replayer
from policybench.training.metrics import Metrics
from policybench.training.optimizers import Adam
from policybench.training.updates import Update

REPLAYED, PLAIN = {}, {}  # PLAIN also has words that the explanation must contain


def replayed(case):
    REPLAYED[case.__name__] = case
    return case


def plain(words):
    def register(case):
        PLAIN[case.__name__] = case, words
        return case

    return register


def start(case, compiled):
    """The case's step function, and the list that gets the reasons for running plain."""
    torch.manual_seed(0), np.random.seed(0), random.seed(0)
    notes = []

    def wrap(function):
        return Update(function, Replayer(notes.append) if compiled else None, Metrics(budget=1))

    return case(wrap), notes


class Learner:
    """A small regression, so that every case does the work of a real update."""

    def __init__(self, *middle):
        self.network = nn.Sequential(nn.Linear(4, 16), *middle, nn.Tanh(), nn.Linear(16, 2))
        # With a large ε, a gradient that is 0 but for rounding does not become a whole step.
        self.optimizer = Adam(self.network, learning_rate=1e-3, epsilon=1e-3)

    def loss(self, x):
        return ((self.network(x) - x[:, :2]) ** 2).mean()

    def learn(self, x, weight=1.0):
        loss = weight * self.loss(x)
        return {"loss": loss, "norm": self.optimizer.minimize(loss)}


def batch(rows=8):
    return torch.randn(rows, 4)


def in_window(n):
    """True for two stretches of calls, one of them a single call."""
    return n == 3 or 7 <= n < 11


def with_setting(wrap, read, write):
    """A weight that the loop changes for a while, kept wherever `read` and `write` put it."""
    learner = Learner()
    update = wrap(lambda x: learner.learn(x, read()))

    def step(n):
        write(-2.0 if in_window(n) else 1.0)
        return update(batch())

    return step


# State that the loop changes, and the update reads.


@replayed
def variable(wrap):
    weight = 1.0

    def write(value):
        nonlocal weight
        weight = value

    return with_setting(wrap, lambda: weight, write)


GLOBAL_WEIGHT = 1.0


@replayed
def global_variable(wrap):
    return with_setting(wrap, lambda: GLOBAL_WEIGHT, lambda v: globals().update(GLOBAL_WEIGHT=v))


@replayed
def deep_attribute(wrap):
    top = SimpleNamespace(parts=[{"inner": SimpleNamespace(weight=1.0)}])
    write = functools.partial(setattr, top.parts[0]["inner"], "weight")
    return with_setting(wrap, lambda: top.parts[0]["inner"].weight, write)


@replayed
def class_attribute_shadowed_later(wrap):
    class Schedule:
        weight = 1.0

    schedule = Schedule()

    def write(value):
        vars(schedule).clear() if value == 1 else vars(schedule).update(weight=value)

    return with_setting(wrap, lambda: schedule.weight, write)


@replayed
def class_attribute(wrap):
    class Base:
        weight = 1.0

    schedule = type("Schedule", (Base,), {})()
    return with_setting(wrap, lambda: schedule.weight, functools.partial(setattr, Base, "weight"))


@replayed
def slot_behind_a_property(wrap):
    class Schedule:
        __slots__ = ("_hidden",)

        @property
        def weight(self):
            return self._hidden

    schedule = Schedule()
    write = functools.partial(setattr, schedule, "_hidden")
    return with_setting(wrap, lambda: schedule.weight, write)


@replayed
def computed_attribute_name(wrap):
    holder, parts = SimpleNamespace(weight=1.0), ["wei", "ght"]
    write = functools.partial(setattr, holder, "weight")
    return with_setting(wrap, lambda: getattr(holder, "".join(parts)), write)


@replayed
def key_of_a_dictionary(wrap):
    table = {}
    return with_setting(wrap, lambda: sum(table), lambda v: table.clear() or table.update({v: 0}))


@replayed
def member_of_a_set(wrap):
    members = set()
    return with_setting(wrap, lambda: max(members), lambda v: members.clear() or members.add(v))


@replayed
def bounded_deque(wrap):
    recent = collections.deque(maxlen=1)
    return with_setting(wrap, lambda: recent[-1], recent.append)


@replayed
def numpy_array(wrap):
    weights = np.ones(3)
    return with_setting(wrap, lambda: float(weights.mean()), weights.fill)


@replayed
def default_argument(wrap):
    def read(box=[1.0]):  # noqa: B006
        return box[0]

    return with_setting(wrap, read, functools.partial(read.__defaults__[0].__setitem__, 0))


@replayed
def enum_member(wrap):
    Phase = enum.Enum("Phase", {"USUAL": 1.0, "ODD": -2.0})
    state = SimpleNamespace()
    return with_setting(
        wrap, lambda: state.phase.value, lambda v: setattr(state, "phase", Phase(v))
    )


@replayed
def swapped_function(wrap):
    chosen, options = {}, {1.0: lambda: 1.0, -2.0: lambda: -2.0}
    return with_setting(wrap, lambda: chosen["f"](), lambda v: chosen.update(f=options[v]))


@replayed
def new_but_equal_objects_at_each_call(wrap):
    state = SimpleNamespace()
    return with_setting(
        wrap, lambda: state.plan["w"][0], lambda v: setattr(state, "plan", {"w": [v + 0]})
    )


@replayed
def unrelated_counter_on_the_same_object(wrap):
    learner = Learner()
    learner.mean = learner.steps = 0  # the optimiser has attributes of these names
    update = wrap(learner.learn)

    def step(n):
        learner.steps = learner.mean = n
        return update(batch())

    return step


@replayed
def modes_switched_around_the_update(wrap):
    learner = Learner(nn.BatchNorm1d(16), nn.Dropout(0.3))
    update = wrap(learner.learn)

    def step(n):
        learner.network.train(n % 3 > 0)
        logs = update(batch())
        learner.network.eval()
        return logs, learner.network[1].running_var.clone()

    return step


@replayed
def modes_switched_inside(wrap):
    learner = Learner(nn.BatchNorm1d(16))

    @wrap
    def update(x):
        learner.network.eval()
        before = learner.loss(x)
        learner.network.train()
        return learner.learn(x) | {"before": before}

    return lambda n: update(batch())


@replayed
def layer_replaced_frozen_rebound_and_hooked(wrap):
    learner = Learner()
    update, network = wrap(learner.learn), learner.network
    changes = {
        2: lambda: network.__setitem__(1, nn.ReLU()),
        4: lambda: network[0].weight.requires_grad_(False),
        6: lambda: setattr(network[2].weight, "data", 0.5 * network[2].weight.detach()),
        8: lambda: network[2].register_forward_hook(lambda layer, inputs, output: 2 * output),
    }

    def step(n):
        changes.get(n, lambda: None)()
        return update(batch()), network[0].weight.clone(), network[2].weight.clone()

    return step


@plain("reads agent.weight, which keeps changing")
def schedule_in_an_attribute(wrap):
    learner, agent = Learner(), SimpleNamespace()
    update = wrap(lambda x: learner.learn(x, agent.weight))

    def step(n):
        agent.weight = 1 / (n + 1)
        return update(batch())

    return step


@plain("keeps changing")
def batch_in_an_outer_variable(wrap):
    learner, x = Learner(), None
    update = wrap(lambda: learner.learn(x))

    def step(n):
        nonlocal x
        x = batch()
        return update()

    return step


# State that the update changes, and sources of numbers that are not tensors.


def with_weight_from(wrap, draw):
    learner = Learner()
    update = wrap(lambda x: learner.learn(x, draw()))
    return lambda n: update(batch())


@plain("changes agent.updates")
def counter_in_an_attribute(wrap):
    agent = type("Agent", (), {"updates": 0})()
    agent.updates = 0

    def draw():
        agent.updates += 1
        return float(agent.updates % 5 == 0)

    return with_weight_from(wrap, draw)


@plain("changes agent")
def counter_that_starts_on_the_class(wrap):
    agent = type("Agent", (), {"updates": 0})()

    def draw():
        agent.updates += 1
        return agent.updates

    return with_weight_from(wrap, draw)


@plain("changes count")
def counter_in_a_variable(wrap):
    count = 0

    def draw():
        nonlocal count
        count += 1
        return count

    return with_weight_from(wrap, draw)


@plain("changes counts")
def counter_in_an_array(wrap):
    counts = np.zeros(2)
    return with_weight_from(wrap, lambda: float(np.add(counts, 1, out=counts)[0]))


@plain("uses ticks")
def iterator(wrap):
    ticks = itertools.count()
    return with_weight_from(wrap, lambda: next(ticks))


@plain("uses np.random")
def numpy_global_stream(wrap):
    return with_weight_from(wrap, lambda: np.random.rand())


@plain("uses random.")
def python_global_stream(wrap):
    return with_weight_from(wrap, lambda: random.gauss(0, 1))


@plain("uses random.")
def stream_imported_inside(wrap):
    def draw():
        import random

        return random.random()

    return with_weight_from(wrap, draw)


@plain("uses source")
def numpy_generator(wrap):
    source = np.random.default_rng(0)
    return with_weight_from(wrap, lambda: source.random())


@plain("resets PyTorch's random stream")
def reseeding(wrap):
    return with_weight_from(wrap, lambda: torch.manual_seed(5) and torch.rand(()))


@plain("resets PyTorch's random stream")
def activation_checkpointing(wrap):
    learner = Learner(nn.Dropout(0.5))

    @wrap
    def update(x):
        loss = checkpoint(learner.loss, x, use_reentrant=False)
        return {"norm": learner.optimizer.minimize(loss)}

    return lambda n: update(batch())


@plain("calls load_state_dict")
def copy_by_state_dict(wrap):
    learner, target = Learner(), Learner()

    @wrap
    def update(x):
        target.network.load_state_dict(learner.network.state_dict())
        return learner.learn(x, target.loss(x).detach())

    return lambda n: update(batch())


@plain("writes to it through a tensor")
def array_behind_a_tensor(wrap):
    learner, array = Learner(), np.zeros(1, np.float32)
    tensor = torch.from_numpy(array)

    @wrap
    def update(x, value):
        tensor.fill_(value)
        return learner.learn(x, float(array[0]))

    return lambda n: update(batch(), float(n))


@plain("uses print")
def printing(wrap):
    learner = Learner()
    update = wrap(lambda x: print("called") or learner.learn(x))

    def step(n):
        with contextlib.redirect_stdout(io.StringIO()) as text:
            return update(batch()), len(text.getvalue())

    return step


@plain("changes agent")
def tensor_left_in_an_attribute(wrap):
    learner, agent = Learner(), SimpleNamespace(average=torch.zeros(()))

    @wrap
    def update(x):
        agent.average = 0.9 * agent.average + 0.1 * x.mean()
        return learner.learn(x, agent.average)

    return lambda n: (update(batch()), agent.average)


@plain("changes")
def data_rebound_inside(wrap):
    learner = Learner()

    @wrap
    def update(x):
        weight = learner.network[0].weight
        weight.data = 0.9 * weight.data
        return learner.learn(x)

    return lambda n: update(batch())


@plain("changes")
def list_argument_appended_to(wrap):
    learner, losses = Learner(), []
    update = wrap(lambda x, log: log.append(x.mean()) or learner.learn(x))
    return lambda n: (update(batch(), losses), len(losses), losses.pop() if n % 2 else 0)


@plain("reads the value")
def update_within_an_update(wrap):
    learner = Learner()
    inner = wrap(learner.learn)
    outer = wrap(lambda x: inner(2 * x))
    return lambda n: outer(batch())


@replayed
def state_changed_only_in_a_branch_not_taken(wrap):
    learner, options = Learner(), SimpleNamespace(debug=False)

    @wrap
    def update(x):
        if options.debug:
            print(np.random.rand())
        return learner.learn(x, math.exp(-1))

    return lambda n: update(batch())


# Tensors whose values reach Python.


def with_weight_of_batch(read):
    def case(wrap):
        learner = Learner()
        update = wrap(lambda x: learner.learn(x, read(x)))
        return lambda n: update(batch())

    return case


for name, read, words in [
    ("item", lambda x: x.mean().item(), "reads the value"),
    ("if_on_a_tensor", lambda x: 1 if x.mean() > 0 else -1, "reads the value"),
    ("to_numpy", lambda x: float(x.numpy()[0, 0]), "reads the value"),
    ("list_of_tensors", lambda x: torch.tensor([x[0, 0], x[1, 1]]).sum(), "reads the value"),
    ("legacy_constructor", lambda x: torch.Tensor([x[0, 0]]).sum(), "reads the value"),
    ("mask", lambda x: x[x > 0].sum(), "shape depends on the data"),
    ("own_generator", lambda x: torch.rand((), generator=torch.Generator()), "random generator"),
]:
    PLAIN[name] = with_weight_of_batch(read), words

for name, read in {
    "random_draws": lambda x: (torch.randn_like(x) * torch.rand(4)).mean() + torch.randint(3, ()),
    "indexing": lambda x: x[torch.randperm(8)[:3], 1].sum() + x[[0, 2]].mean(),
    "gather_and_sort": lambda x: x.gather(1, x.argmax(1, keepdim=True)).mean() + x.sort()[0][0, 0],
    "assignment_by_mask": lambda x: x.clone().index_put_((x > 0,), torch.tensor(1.0)).mean(),
    "constants": lambda x: (x * torch.tensor([1.0, 2, 3, 4]).mul_(2)).mean(),
    "double_precision": lambda x: x.double().cumsum(0).sin().mean().float(),
}.items():
    REPLAYED[name] = with_weight_of_batch(read)


@plain("uses .backward()")
def torch_optimizer(wrap):
    learner = Learner()
    optimizer = torch.optim.SGD(learner.network.parameters(), 0.01)

    @wrap
    def update(x):
        optimizer.zero_grad()
        (loss := learner.loss(x)).backward()
        optimizer.step()
        return {"loss": loss}

    return lambda n: update(batch())


@replayed
def torch_generator(wrap):
    generator = torch.Generator().manual_seed(1)
    return with_weight_from(wrap, lambda: torch.rand((), generator=generator))


@replayed
def torch_distributions(wrap):
    learner = Learner()

    @wrap
    def update(x):
        outputs = learner.network(x)
        choice = distributions.Categorical(logits=outputs)
        normal = distributions.Independent(distributions.Normal(outputs, outputs.exp()), 1)
        squashed = distributions.TransformedDistribution(normal, [distributions.TanhTransform(1)])
        one_hot = distributions.OneHotCategorical(logits=outputs).sample()
        beta = distributions.Beta(functional.softplus(outputs) + 1, 2.0)
        prior = distributions.Normal(torch.zeros(2), 1.0)
        loss = (
            choice.log_prob(choice.sample()) - choice.entropy()
            + squashed.log_prob(squashed.rsample()) + (one_hot * outputs).sum(-1)
            + beta.log_prob(x[:, :2].sigmoid()).sum(-1)
            + distributions.kl_divergence(normal.base_dist, prior).sum(-1)
        ).mean()  # fmt: skip
        return {"loss": loss, "norm": learner.optimizer.minimize(loss)}

    return lambda n: update(batch())


@plain("may catch")
def error_that_is_caught(wrap):
    learner = Learner()

    @wrap
    def update(x, scale):
        try:
            weight = distributions.Normal(0.0, scale).entropy()
        except ValueError:
            weight = 0.0
        return learner.learn(x, weight)

    return lambda n: update(batch(), -1.0 if in_window(n) else 1.0)


# Arguments and results.


@replayed
def dataclass_as_the_batch(wrap):
    @dataclasses.dataclass(frozen=True)
    class Batch:
        x: torch.Tensor
        extras: dict

        def scaled(self):
            return self.x * self.extras["scale"]

    learner = Learner()
    update = wrap(lambda data, weight: learner.learn(data.scaled(), weight))
    return lambda n: update(Batch(batch(), {"scale": torch.rand(4)}), weight=n / 10)


@replayed
def arguments_written(wrap):
    learner, table, scale = Learner(), torch.zeros(8, 3), torch.ones(())

    @wrap
    def update(x, errors, scale):
        errors.copy_(x[:, 0].abs())
        errors.contiguous().mul_(5)  # a copy, since the argument is a column
        scale.lerp_(x.std(), 0.1)
        return learner.learn(x, scale)

    return lambda n: (update(batch(), table[:, n % 3], scale), table.clone(), scale.clone())


@replayed
def overlapping_arguments_that_are_only_read(wrap):
    learner = Learner()
    update = wrap(lambda before, after, row: learner.learn(after - before + row))

    def step(n):
        x = batch(9)
        return update(x[:-1], x[1:], x[0].expand(8, 4))

    return step


@plain("shares with another tensor")
def argument_that_becomes_an_alias(wrap):
    learner, total = Learner(), torch.zeros(8, 4)

    @wrap
    def update(x):
        total.add_(1)
        return learner.learn(x)

    return lambda n: update(total if in_window(n) else batch())


@replayed
def networks_as_arguments(wrap):
    learners = Learner(), Learner()
    update = wrap(lambda learner, x, flag: learner.learn(x if flag else -x))
    return lambda n: update(learners[n % 2], batch(), n % 4 < 2)


@replayed
def tensors_returned(wrap):
    learner, kept = Learner(), collections.deque(maxlen=2)

    @wrap
    def update(x):
        errors = learner.network(x)[:, 0] - x[:, 0]
        return {"errors": errors, "x": x, "fixed": 3, "pair": (errors[0], None)} | learner.learn(x)

    return lambda n: kept.append(update(batch())) or list(kept)


@replayed
def nothing_or_one_tensor_returned(wrap):
    learner = Learner()
    silent, bare = wrap(lambda x: learner.learn(x) and None), wrap(learner.loss)
    return lambda n: (silent(batch()), bare(batch()))


@plain("ever new shapes")
def batches_of_changing_size(wrap):
    update = wrap(Learner().learn)
    return lambda n: update(batch(2 + n % 50))


@plain("uses its arguments")
def argument_with_a_graph(wrap):
    learner = Learner()
    update = wrap(lambda loss: {"norm": learner.optimizer.minimize(loss)})
    return lambda n: update(learner.loss(batch()))


@replayed
def array_argument(wrap):
    learner, weights = Learner(), np.ones(2)
    update = wrap(lambda x, weights: learner.learn(x, float(weights[0])))
    return lambda n: update(batch(), weights * (2 if in_window(n) else 1))


# Less usual parts of PyTorch.


def with_layer(make):
    def case(wrap):
        learner = Learner(make())
        update = wrap(learner.learn)
        return lambda n: update(batch())

    return case


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.memory = nn.GRU(16, 16)

    def forward(self, x):
        return self.memory(x)[0]


class Ensemble(nn.Module):
    def __init__(self):
        super().__init__()
        self.weights = nn.Parameter(0.1 * torch.randn(3, 16, 16))

    def forward(self, x):
        return torch.vmap(lambda weight: x @ weight)(self.weights).mean(0)


class Reversal(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        return -gradient


class Reversed(nn.Module):
    def forward(self, x):
        return Reversal.apply(x)


class Sparse(nn.Module):
    def forward(self, x):
        return torch.sparse.mm(torch.eye(8).to_sparse(), x)


REPLAYED["recurrent_layer"] = with_layer(Recurrent)
REPLAYED["vectorised_ensemble"] = with_layer(Ensemble)
REPLAYED["own_backward_pass"] = with_layer(Reversed)
REPLAYED["attention"] = with_layer(lambda: nn.TransformerEncoderLayer(16, 2, 16))
REPLAYED["spectral_norm"] = with_layer(lambda: parametrizations.spectral_norm(nn.Linear(16, 16)))
REPLAYED["weight_norm"] = with_layer(lambda: parametrizations.weight_norm(nn.Linear(16, 16)))
PLAIN["cumulative_batch_norm"] = (
    with_layer(lambda: nn.BatchNorm1d(16, momentum=None)),
    "uses a BatchNorm1d that reads",
)
PLAIN["sparse_tensor"] = with_layer(Sparse), "cannot be recorded"
