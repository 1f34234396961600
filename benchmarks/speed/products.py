"""Lists the matrix products that the updates of TD3 and SAC cannot do without."""

from itertools import pairwise
from typing import NamedTuple

from .cases import BATCH_SIZE, HIDDEN_SIZE


class LayerSize(NamedTuple):
    inputs: int
    outputs: int


class ProductShape(NamedTuple):
    """The product of a rows × inner matrix and an inner × columns one."""

    rows: int
    inner: int
    columns: int


def products_of_two_steps(algorithm: str, observations: int, actions: int) -> list[ProductShape]:
    """The products of two steps of training. TD3 updates its actor only at every second step."""
    actor_outputs = 2 * actions if algorithm == "sac" else actions  # SAC has means and deviations
    actor, critic = _layers(observations, actor_outputs), _layers(observations + actions, 1)

    # The actor picks the next action. Then each of two critics runs its target and is trained.
    critic_update = _forward(actor) + 2 * (_forward(critic) + _training_pass(critic))
    # The actor needs a critic's gradient by the action, and not by the observation.
    from_action = [LayerSize(actions, HIDDEN_SIZE), *critic[1:]]
    through_critic = _forward(critic) + _input_gradients(from_action)
    if algorithm == "sac":
        return 2 * (critic_update + _training_pass(actor) + 2 * through_critic)
    return 2 * critic_update + _training_pass(actor) + through_critic


def _layers(inputs: int, outputs: int) -> list[LayerSize]:
    return [LayerSize(*sizes) for sizes in pairwise([inputs, HIDDEN_SIZE, HIDDEN_SIZE, outputs])]


def _forward(layers: list[LayerSize]) -> list[ProductShape]:
    return [ProductShape(BATCH_SIZE, layer.inputs, layer.outputs) for layer in layers]


def _input_gradients(layers: list[LayerSize]) -> list[ProductShape]:
    return [ProductShape(BATCH_SIZE, layer.outputs, layer.inputs) for layer in layers]


def _training_pass(layers: list[LayerSize]) -> list[ProductShape]:
    """A forward and a backward pass. The first layer needs no gradient by its input."""
    weight_gradients = [ProductShape(layer.outputs, BATCH_SIZE, layer.inputs) for layer in layers]
    return _forward(layers) + _input_gradients(layers[1:]) + weight_gradients
