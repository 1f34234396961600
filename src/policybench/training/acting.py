"""Runs a policy on raw observations, by the cheapest route that computes the same."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import nn

from policybench.training import policies
from policybench.training.fast.program import Program
from policybench.training.fast.tracing import Trace
from policybench.training.numpy_network import NumpyNetwork, Structure, is_altered, is_plain
from policybench.training.policies import Policy
from policybench.training.spaces import Array


class Actor:
    """A plain policy acts through a replay if `compiled`, and through NumPy if not.

    Any other policy acts through PyTorch, in `eval()` mode.
    """

    def __init__(self, policy: Policy, compiled: bool = False) -> None:
        self.policy, self._compiled = policy, compiled
        self._structure: Structure | None = None
        self.refresh()

    def refresh(self) -> None:
        """Catch up with any change to the policy. Call it before each stretch of acting."""
        policy = self.policy
        moves = self._structure.moves() if self._structure else None
        if moves is None:
            self._structure = Structure(policy)
            self._normalizer = policy.normalizer
            self._programs: dict[int, _NetworkProgram] = {}  # by the number of rows
            self._is_plain = is_plain_policy(policy)
        elif moves:
            for network_program in self._programs.values():
                network_program.program.follow(moves)
        if moves != {} and self._is_plain:
            self._network = NumpyNetwork(policy.network)
            own = policy.parameters(recurse=False)
            self._head_weights = [weight.detach().numpy() for weight in own]

    def __call__(self, observations: Array, noise: Array) -> Array:
        if not self._is_plain:
            inputs = torch.tensor(self._normalizer.normalize(observations))
            with torch.no_grad(), evaluation_mode(self.policy):
                return self.policy.choose(inputs, torch.tensor(noise)).cpu().numpy()
        if self._compiled:
            if len(observations) not in self._programs:
                self._programs[len(observations)] = _NetworkProgram(self.policy, observations)
            outputs = self._programs[len(observations)](observations)
        else:
            outputs = self._network(self._normalizer.normalize(observations))
        return self.policy.choose_fast(outputs, noise, self._head_weights)

    def task_action(self, observation: Array, source: np.random.Generator | None) -> Array:
        """One action for the environment. It is sampled from `source`, or else deterministic."""
        action: Array = self.task_actions(observation[None], source)[0]
        return action

    def task_actions(self, observations: Array, source: np.random.Generator | None) -> Array:
        policy, rows = self.policy, len(observations)
        if source is None:
            noise = np.zeros((rows, policy.actions.size), np.float32)
        else:
            noise = policy.noise(source, rows)
        return policy.to_task(self(observations, noise))

    # All else in an actor is derived from its policy, by the next `refresh`.
    def __getstate__(self) -> dict[str, Any]:
        return {"policy": self.policy, "_compiled": self._compiled}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _structure=None)


def is_plain_policy(policy: Policy) -> bool:
    has_built_in_head = type(policy).__module__ == policies.__name__
    return has_built_in_head and not is_altered(policy) and is_plain(policy.network)


class _NetworkProgram:
    """A replay of a plain policy's normaliser and network, for a fixed number of rows."""

    def __init__(self, policy: Policy, example: Array) -> None:
        inputs, normalizer = torch.tensor(example), policy.normalizer
        statistics = (normalizer.shift, normalizer.std, normalizer.bound)
        shift, std, bound = map(torch.from_numpy, statistics)  # views, which stay current
        trace = Trace()
        with torch.no_grad(), trace.recording():
            outputs = policy.network(((inputs - shift) / std).clamp(-bound, bound))
        self.program = Program(trace, keep=[outputs])
        self._inputs: Array = inputs.numpy()
        self._outputs: Array = outputs.numpy()

    def __call__(self, observations: Array) -> Array:
        self._inputs[...] = observations
        self.program.run()
        return self._outputs


@contextmanager
def evaluation_mode(module: nn.Module) -> Iterator[None]:
    """Switch to `eval()`, and afterwards give each layer back the mode that it had."""
    modes = {layer: layer.training for layer in module.modules()}
    if not any(modes.values()):
        yield
        return
    module.eval()
    try:
        yield
    finally:
        module.train(modes[module])
        for layer, was_training in modes.items():
            if layer.training != was_training:
                layer.training = was_training
