"""Several tensors as one."""

from collections.abc import Sequence

from nncompat.reference.layout import describe, resolve
from nncompat.reference.operands import check_type
from nncompat.reference.tensors import Tensor


def concatenate(parts: Sequence[Tensor], dim: int = 0) -> Tensor:
    first = parts[0]
    dim = resolve(dim, first.ndim, "dimension")
    before, after = first.shape[:dim], first.shape[dim + 1 :]
    length = 0
    for part in parts:
        check_type(first, part)
        shape = part.shape
        if shape != first.shape and (
            len(shape) != first.ndim or (shape[:dim], shape[dim + 1 :]) != (before, after)
        ):
            raise ValueError(f"cannot join {describe(first.shape)} and {describe(shape)}")
        length += shape[dim]
    out = first.new_empty(*before, length, *after)
    out.backend.join(out, parts, dim)
    return out


def stack(parts: Sequence[Tensor], dim: int = 0) -> Tensor:
    return concatenate([part.unsqueeze(dim) for part in parts], dim)
