"""Arithmetic on the shapes and strides of views. Strides count elements, not bytes."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod

Shape = tuple[int, ...]

MAX_RANK = 8


@lru_cache(maxsize=4096)
def contiguous_strides(shape: Shape) -> Shape:
    if len(shape) > MAX_RANK:
        raise ValueError(f"a tensor has at most {MAX_RANK} dimensions, not {len(shape)}")
    return tuple(prod(shape[dim + 1 :]) for dim in range(len(shape)))


@lru_cache(maxsize=4096)
def collapse(shape: Shape, strides: Shape) -> tuple[Shape, Shape]:
    """The fewest dimensions that visit the same elements in the same order."""
    sizes: list[int] = []
    steps: list[int] = []
    for size, stride in zip(shape, strides, strict=True):
        if size == 1:
            continue
        if steps and steps[-1] == size * stride:
            sizes[-1] *= size
            steps[-1] = stride
        else:
            sizes.append(size)
            steps.append(stride)
    return tuple(sizes), tuple(steps)


@lru_cache(maxsize=4096)
def is_contiguous(shape: Shape, strides: Shape) -> bool:
    return 0 in shape or collapse(shape, strides)[1] in ((), (1,))


@lru_cache(maxsize=4096)
def is_dense(shape: Shape, strides: Shape) -> bool:
    """Whether a view uses each element of its span once, in any order."""
    order = sorted(range(len(shape)), key=strides.__getitem__, reverse=True)
    return is_contiguous(tuple(shape[d] for d in order), tuple(strides[d] for d in order))


@lru_cache(maxsize=4096)
def span(shape: Shape, strides: Shape) -> int:
    """How many storage elements lie from a view's first element to its last."""
    if 0 in shape:
        return 0
    return 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))


def resolve(position: int, size: int, what: str) -> int:
    """Check a 0-based position, where a negative one counts from the end."""
    if not -size <= position < size:
        raise IndexError(f"{what} {position} is out of range for size {size}")
    return position % size


def infer_shape(shape: Sequence[int], elements: int) -> Shape:
    """Replace the -1 in `shape`, if any, so that it holds `elements`."""
    known = prod(size for size in shape if size != -1)
    inferred = tuple(elements // known if size == -1 and known else size for size in shape)
    if prod(inferred) != elements or min(inferred, default=0) < 0 or list(shape).count(-1) > 1:
        raise ValueError(f"cannot view {elements} elements as {describe(shape)}")
    return inferred


def broadcast_strides(shape: Shape, strides: Shape, target: Shape) -> Shape:
    padding = len(target) - len(shape)
    if padding < 0 or any(a not in (1, b) for a, b in zip(shape, target[padding:], strict=True)):
        raise ValueError(f"cannot broadcast {describe(shape)} to {describe(target)}")
    kept = (0 if size == 1 else stride for size, stride in zip(shape, strides, strict=True))
    return (0,) * padding + tuple(kept)


def describe(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape)) or "a scalar"
