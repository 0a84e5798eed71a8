"""Layers count from 1, as Torch7 files do, and tensors from 0. The translation is here."""

from nncompat.reference.storage import LONG
from nncompat.reference.tensors import Tensor


def position(number: int, size: int, what: str) -> int:
    """The 0-based form of a 1-based dimension or index, where -1 is the last."""
    if not 1 <= abs(number) <= size:
        raise IndexError(f"{what} {number} is out of range: there are {size}, counted from 1")
    return number - 1 if number > 0 else size + number


def dimension(number: int, input: Tensor, sample_dims: int | None = None) -> int:
    """As `position`, skipping the batch if `input` has one dimension more than a sample."""
    batched = number > 0 and sample_dims is not None and input.ndim == sample_dims + 1
    return position(number + batched, input.ndim, "dimension")


def indices(values: Tensor, first: int, last: int, what: str) -> Tensor:
    """A checked, 0-based vector from indices that run from `first` to `last`, of any type."""
    flat = values.reshape(values.size)
    if flat.size:
        for extreme in (flat.min().item(), flat.max().item()):
            if not first <= extreme <= last:
                raise IndexError(f"{what} {extreme:g} is outside {first} to {last}")
    whole = flat.to(dtype=LONG)
    if flat.dtype.kind == "f" and whole.to(dtype=flat.dtype).ne(flat).sum().item():
        raise ValueError(f"each {what} must be a whole number")
    return whole - first
