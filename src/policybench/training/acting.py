"""Runs a policy on raw observations, by the cheapest route that computes the same."""

from collections.abc import Callable

import numpy as np
import torch

from policybench.training import policies
from policybench.training.fast.program import Program
from policybench.training.fast.tracing import Trace
from policybench.training.numpy_network import NumpyNetwork
from policybench.training.policies import Policy
from policybench.training.spaces import Array


class Actor:
    def __init__(self, policy: Policy, compiled: bool = False) -> None:
        self.policy, self._compiled = policy, compiled
        self._normalizer = policy.normalizer
        self._network = NumpyNetwork(policy.network)
        self._parameters = list(policy.parameters())
        self._addresses: list[int] = []
        self.refresh()

    def refresh(self) -> None:
        """Call before acting: an optimiser may have moved the weights in memory."""
        addresses = [parameter.data_ptr() for parameter in self._parameters]
        if addresses != self._addresses:
            self._addresses = addresses
            # A subclass may have changed the head, so it goes through PyTorch.
            self._fast = type(self.policy).__module__ == policies.__name__
            self._fast &= self._network.refresh()
            own = self.policy.parameters(recurse=False)
            self._extras = [parameter.detach().cpu().numpy() for parameter in own]
            self._programs: dict[int, Callable[[Array], Array]] = {}

    def __call__(self, observations: Array, noise: Array) -> Array:
        if not self._fast:
            inputs = torch.tensor(self._normalizer.normalize(observations))
            with torch.no_grad():
                return self.policy.choose(inputs, torch.tensor(noise)).cpu().numpy()
        if self._compiled:
            program = self._programs.get(len(observations)) or self._compile(observations)
            outputs = program(observations)
        else:
            outputs = self._network(self._normalizer.normalize(observations))
        return self.policy.choose_fast(outputs, noise, self._extras)

    def task_action(self, observation: Array, source: np.random.Generator | None) -> Array:
        """One action for the environment: sampled from `source`, or else deterministic."""
        policy = self.policy
        if source is None:
            noise = np.zeros((1, policy.actions.size), np.float32)
        else:
            noise = policy.noise(source, 1)
        action: Array = policy.to_task(self(observation[None], noise))[0]
        return action

    def _compile(self, example: Array) -> Callable[[Array], Array]:
        inputs = torch.tensor(example)
        normalizer = self._normalizer
        shift, std, bound = map(
            torch.from_numpy, (normalizer.shift, normalizer.std, normalizer.bound)
        )
        with torch.no_grad():
            trace = Trace(
                lambda: self.policy.network(((inputs - shift) / std).clamp(-bound, bound))
            )
        program, place = Program(trace), inputs.numpy()

        def outputs(observations: Array) -> Array:
            place[...] = observations
            program.run()
            return program.result

        self._programs[len(example)] = outputs
        return outputs
