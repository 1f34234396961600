"""Optimisers that hold all their weights in one vector, so that a step is a few operations."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from policybench.errors import TrainingError, UsageError


class Weights:
    """The trainable parameters of some modules, seen as one vector.

    The parameters are moved side by side in memory, so that the vector is a view of them. They may
    be apart all the same: if another `Weights` had placed some of them first, or after an
    assignment to `.data`. Everything here is right in that case too, and only a little slower.
    """

    def __init__(self, *owners: nn.Module | Tensor) -> None:
        groups = [o.parameters() if isinstance(o, nn.Module) else [o] for o in owners]
        # A shared trunk appears in two modules, and must be stepped once.
        everything = list(dict.fromkeys(parameter for group in groups for parameter in group))
        self.parameters = [parameter for parameter in everything if parameter.requires_grad]
        self._left_out = [parameter for parameter in everything if not parameter.requires_grad]
        if not self.parameters:
            raise ValueError("there are no weights to train: none of them requires a gradient")
        self._vector = self.copy()
        if (view := self._view_where_they_lie()) is not None:
            self._vector = view
        elif not any(map(_is_part_of_a_vector, self.parameters)) and self._have_one_type():
            self._move_into_vector()

    @property
    def vector(self) -> Tensor:
        """A view of the parameters: writing to it changes them."""
        if not self._is_in_vector():
            if (view := self._view_where_they_lie()) is not None:
                self._vector.data = view
            else:
                self._vector.data = self.copy()
                self._move_into_vector()
        return self._vector

    @vector.setter
    def vector(self, values: Tensor) -> None:
        self.vector.copy_(values)

    def copy(self) -> Tensor:
        return _concatenate([parameter.detach() for parameter in self.parameters])

    def change(self, step: Callable[[Tensor], None]) -> None:
        """Let `step` change the weights, given as one vector. Frozen ones keep their values."""
        if any(parameter.requires_grad for parameter in self._left_out):
            raise TrainingError(
                "a weight was frozen when its optimiser was made, and is not now; "
                "make the optimiser first and freeze the weight afterwards, or make a new one"
            )
        if self._is_in_vector() and all(parameter.requires_grad for parameter in self.parameters):
            step(self._vector)
            return
        step(vector := self.copy())
        for parameter, piece in zip(self.parameters, self._pieces(vector), strict=True):
            if parameter.requires_grad:
                parameter.detach().copy_(piece)

    def gradient(
        self, output: Tensor, keep_graph: bool = False, create_graph: bool = False
    ) -> Tensor:
        """The gradient with respect to these weights and no others. It is 0 for a frozen one."""
        trained = [parameter for parameter in self.parameters if parameter.requires_grad]
        found = iter(
            torch.autograd.grad(
                output,
                trained,
                retain_graph=keep_graph or create_graph,
                create_graph=create_graph,
                materialize_grads=True,
            )
            if trained
            else ()
        )
        return _concatenate(
            [next(found) if p.requires_grad else torch.zeros_like(p) for p in self.parameters]
        )

    def _pieces(self, vector: Tensor) -> list[Tensor]:
        pieces = torch.split(vector, [parameter.numel() for parameter in self.parameters])
        return [piece.view_as(p) for piece, p in zip(pieces, self.parameters, strict=True)]

    def _move_into_vector(self) -> None:
        for parameter, piece in zip(self.parameters, self._pieces(self._vector), strict=True):
            parameter.data = piece

    def _have_one_type(self) -> bool:
        return len({parameter.dtype for parameter in self.parameters}) == 1

    def _is_in_vector(self) -> bool:
        return self._lie_in_a_row(start=self._vector.data_ptr())

    def _lie_in_a_row(self, start: int) -> bool:
        for parameter in self.parameters:
            if parameter.data_ptr() != start or not parameter.is_contiguous():
                return False
            start += parameter.nbytes
        return True

    def _view_where_they_lie(self) -> Tensor | None:
        """A view of the parameters where they are, if they already lie side by side."""
        first = self.parameters[0].detach()
        storages = {parameter.untyped_storage().data_ptr() for parameter in self.parameters}
        if len(storages) > 1 or not self._lie_in_a_row(start=first.data_ptr()):
            return None
        return first.as_strided((len(self._vector),), (1,))


def _is_part_of_a_vector(parameter: Tensor) -> bool:
    return parameter.untyped_storage().nbytes() > parameter.nbytes


def _concatenate(tensors: Sequence[Tensor]) -> Tensor:
    return torch.cat([tensor.reshape(-1) for tensor in tensors])


class Optimizer(nn.Module):
    def __init__(
        self,
        *owners: nn.Module | Tensor,
        learning_rate: float,
        max_grad_norm: float = 0,
        epsilon: float = 1e-8,
        weight_decay: float = 0,
    ) -> None:
        """A `max_grad_norm` of 0 leaves gradients unclipped. Weight decay is as in AdamW."""
        super().__init__()
        if weight_decay < 0:
            raise UsageError(f"weight_decay must not be negative, and is {weight_decay}")
        self.weights = Weights(*owners)
        self.max_grad_norm, self.epsilon = max_grad_norm, epsilon
        self.weight_decay = weight_decay
        self.initial_learning_rate = learning_rate
        self.learning_rate = nn.Buffer(torch.tensor(float(learning_rate)))
        self.steps = nn.Buffer(torch.zeros(()))
        self.mean = nn.Buffer(torch.zeros_like(self.weights.copy()))
        self.mean_square = nn.Buffer(torch.zeros_like(self.weights.copy()))

    def scale_learning_rate(self, factor: float) -> None:
        self.learning_rate.fill_(factor * self.initial_learning_rate)

    def minimize(self, loss: Tensor) -> Tensor:
        """Take one step down the loss. Returns the norm of the gradient before clipping."""
        return self.descend(self.weights.gradient(loss))

    def descend(self, gradient: Tensor) -> Tensor:
        norm: Tensor = torch.linalg.vector_norm(gradient)
        if self.max_grad_norm:
            gradient = gradient * (self.max_grad_norm / (norm + 1e-6)).clamp(max=1)
        self.steps.add_(1)
        self.weights.change(lambda vector: self._decay_and_step(vector, gradient))
        return norm

    def _decay_and_step(self, vector: Tensor, gradient: Tensor) -> None:
        if self.weight_decay:
            vector.mul_(1 - self.learning_rate * self.weight_decay)
        self._step(vector, gradient)

    def _step(self, vector: Tensor, gradient: Tensor) -> None:
        raise NotImplementedError


class Adam(Optimizer):
    def __init__(
        self,
        *owners: nn.Module | Tensor,
        betas: tuple[float, float] = (0.9, 0.999),
        **options: float,
    ) -> None:
        """The other options are those of `Optimizer`."""
        super().__init__(*owners, **options)
        if not all(0 <= beta < 1 for beta in betas):
            raise UsageError(f"Adam's betas must be at least 0 and below 1, and are {betas}")
        self.beta1, self.beta2 = betas

    def _step(self, vector: Tensor, gradient: Tensor) -> None:
        # The kernel behind `torch.optim.Adam(fused=True)`, without the cost of that class.
        torch._fused_adam_(
            [vector],
            [gradient],
            [self.mean],
            [self.mean_square],
            [],
            [self.steps],
            lr=self.learning_rate,
            beta1=self.beta1,
            beta2=self.beta2,
            weight_decay=0,
            eps=self.epsilon,
            amsgrad=False,
            maximize=False,
        )


class RMSProp(Optimizer):
    """As in PyTorch: the mean square decays by 0.99, and ε is added after taking its root."""

    def _step(self, vector: Tensor, gradient: Tensor) -> None:
        self.mean_square.lerp_(gradient * gradient, 0.01)
        scaled = gradient / (self.mean_square.sqrt() + self.epsilon)
        vector.sub_(self.learning_rate * scaled)
