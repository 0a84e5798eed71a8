"""The plain gradient step, applied once to each weight however many layers share it."""

from collections.abc import Iterable

from nncompat.reference import layout
from nncompat.reference.footprint import Footprint
from nncompat.reference.parameter import Parameter
from nncompat.reference.tensors import Tensor


def descend(parameters: Iterable[Parameter], learning_rate: float) -> None:
    """Apply each gradient element once to each weight element that it belongs to."""
    groups: dict[object, list[Parameter]] = {}
    for parameter in parameters:
        groups.setdefault(_pairing(parameter), []).append(parameter)
    for group in groups.values():
        first = group[0]
        if len(group) == 1 or not _mirrors(first):
            first.sub_(first.grad * learning_rate)
            continue
        used = Footprint(group)
        length, shift = used.stop - used.start, first.grad.offset - first.offset
        step = first.grad.whole().narrow(0, used.start + shift, length) * learning_rate
        if used.mask is not None:
            step = step.masked_fill(Tensor.upload(~used.mask, step.backend), 0)
        first.whole().narrow(0, used.start, length).sub_(step)


def _mirrors(weight: Parameter) -> bool:
    """Whether the gradient is laid out in its storage as the weight is in its own."""
    grad = weight.grad
    return layout.collapse(weight.shape, weight.strides) == layout.collapse(
        grad.shape, grad.strides
    )


def _pairing(weight: Parameter) -> object:
    """Equal for parameters that pair weight elements with gradient elements by the same rule."""
    grad = weight.grad
    if _mirrors(weight):
        return weight.storage, grad.storage, grad.offset - weight.offset
    # Sorting the dimensions makes a transposed tie equal to its original.
    dims = sorted(zip(weight.strides, grad.strides, weight.shape, strict=True))
    return weight.storage, grad.storage, weight.offset, grad.offset, tuple(dims)
