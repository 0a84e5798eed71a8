"""Losses. `forward` returns a Python float, and `backward` its gradient for the input."""

from nncompat.reference import values
from nncompat.reference.joining import stack
from nncompat.reference.layout import describe
from nncompat.reference.nn import counting
from nncompat.reference.nn.component import Component
from nncompat.reference.nn.masking import zero_samples
from nncompat.reference.storage import LONG
from nncompat.reference.tensors import Tensor
from nncompat.reference.values import Value


class Criterion(Component):
    """Keeps nothing between calls, so one criterion can serve every time step."""

    def forward(self, input: Value, target: Value) -> float:
        raise NotImplementedError

    def backward(self, input: Value, target: Value) -> Value:
        raise NotImplementedError


class MSECriterion(Criterion):
    def __init__(self, size_average: bool = True) -> None:
        self.size_average = size_average

    def _scale(self, input: Tensor) -> float:
        return 1 / input.size if self.size_average else 1

    def forward(self, input: Tensor, target: Tensor) -> float:
        error = input - target.reshape(*input.shape)
        return (error * error).sum().item() * self._scale(input)

    def backward(self, input: Tensor, target: Tensor) -> Tensor:
        return (input - target.reshape(*input.shape)) * (2 * self._scale(input))


class ClassNLLCriterion(Criterion):
    """Takes log-probabilities and classes counted from 1. The mean is weighted by `weights`."""

    def __init__(
        self, weights: Tensor | None = None, size_average: bool = True, ignore_index: int = -100
    ) -> None:
        self.weights = weights
        self.size_average = size_average
        self.ignore_index = ignore_index

    def _picks(self, input: Tensor, target: Tensor | int) -> tuple[Tensor, Tensor]:
        """The position in `input` of each sample's class, and its factor in the loss."""
        if not isinstance(target, Tensor):
            target = values.tensor([target], input.backend, LONG)
        classes = input.shape[-1]
        if input.ndim not in (1, 2) or target.size != input.size // classes:
            shapes = describe(input.shape), describe(target.shape)
            raise ValueError(f"{shapes[0]} log-probabilities do not match {shapes[1]} targets")
        target = target.reshape(target.size).to(dtype=LONG if target.dtype.kind == "u" else None)
        counted = target.ne(self.ignore_index)
        chosen = counting.indices(target.masked_select(counted), 1, classes, "class")
        if self.weights is None:
            factors = input.new_empty(len(chosen)).fill_(1)
        else:
            factors = self.weights.gather(chosen)
        total = factors.sum().item() if self.size_average else 1
        positions = target.arange(len(target)).masked_select(counted) * classes + chosen
        return positions, factors / -(total or 1)

    def forward(self, input: Tensor, target: Tensor | int) -> float:
        positions, factors = self._picks(input, target)
        return (input.reshape(input.size).gather(positions) * factors).sum().item()

    def backward(self, input: Tensor, target: Tensor | int) -> Tensor:
        positions, factors = self._picks(input, target)
        return input.new_zeros(input.size).scatter_add_(positions, factors).view(*input.shape)


class MaskZeroCriterion(Criterion):
    """Applies `criterion` to the samples of a batch whose input is not all zeros."""

    def __init__(self, criterion: Criterion, sample_dims: int) -> None:
        self.criterion = criterion
        self.sample_dims = sample_dims

    def kept_rows(self, input: Value) -> Tensor:
        padding = zero_samples(input, self.sample_dims)
        if not padding.ndim:
            raise ValueError("MaskZeroCriterion needs a batch, not a single sample")
        return padding.arange(len(padding)).masked_select(padding.eq(0))

    def forward(self, input: Value, target: Value) -> float:
        rows = self.kept_rows(input)
        return self.criterion.forward(*_gather([input, target], rows)) if rows.size else 0.0

    def backward(self, input: Value, target: Value) -> Value:
        rows, grad = self.kept_rows(input), values.zeros_like(input)
        if rows.size:
            kept = self.criterion.backward(*_gather([input, target], rows))
            values.map_tensors(lambda whole, part: whole.scatter_add_(rows, part), grad, kept)
        return grad


def _gather(value: Value, rows: Tensor) -> Value:
    return values.map_tensors(lambda tensor: tensor.gather(rows), value)


class SequencerCriterion(Criterion):
    """Sums `criterion` over the steps of a sequence, or with `size_average` averages it."""

    def __init__(self, criterion: Criterion, size_average: bool = False) -> None:
        self.criterion = criterion
        self.size_average = size_average

    def _steps(self, input: Value, target: Value) -> list[tuple[Value, Value]]:
        if len(input) != len(target):
            raise ValueError(f"{len(input)} steps do not match {len(target)} targets")
        return list(zip(input, target, strict=True))

    def forward(self, input: Value, target: Value) -> float:
        total = sum(self.criterion.forward(*step) for step in self._steps(input, target))
        return total / len(input) if self.size_average else total

    def backward(self, input: Value, target: Value) -> Value:
        grads = [self.criterion.backward(*step) for step in self._steps(input, target)]
        if self.size_average:
            grads = values.map_tensors(lambda grad: grad / len(input), grads)
        return stack(grads) if isinstance(input, Tensor) else grads
