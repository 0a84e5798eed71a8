"""Several tensors as one."""

from collections.abc import Sequence

from nncompat.reference.layout import describe, resolve
from nncompat.reference.operands import check_type
from nncompat.reference.tensors import Tensor
from nncompat.reference.view import View


def concatenate(parts: Sequence[Tensor], dim: int = 0) -> Tensor:
    first = parts[0]
    dim = resolve(dim, first.ndim, "dimension")
    before, after = first.shape[:dim], first.shape[dim + 1 :]
    for shape in {part.shape for part in parts}:
        if len(shape) != first.ndim or (shape[:dim], shape[dim + 1 :]) != (before, after):
            raise ValueError(f"cannot join {describe(first.shape)} and {describe(shape)}")
    out = first.new_empty(*before, sum(part.shape[dim] for part in parts), *after)
    slots, start = [], 0
    for part in parts:
        check_type(first, part)
        slots.append(View(out.storage, start * out.strides[dim], part.shape, out.strides))
        start += part.shape[dim]
    out.backend.copy_many(slots, parts)
    return out


def stack(parts: Sequence[Tensor], dim: int = 0) -> Tensor:
    return concatenate([part.unsqueeze(dim) for part in parts], dim)
