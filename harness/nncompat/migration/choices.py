"""What PyTorch leaves to the kernel: ties, signs, writes to one place, and casts."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from nncompat.migration.differences import Seen
from nncompat.migration.recorder import tensors

# The position of `dim` among the arguments, and its default.
_RANKINGS = {
    **dict.fromkeys(("max", "min", "argmax", "argmin"), (1, None)),
    **dict.fromkeys(("sort", "argsort", "median", "nanmedian", "mode"), (1, -1)),
    **dict.fromkeys(("topk", "kthvalue"), (2, -1)),
}
# How to read what each writes, from its first arguments.
_READERS: dict[str, Any] = {
    "setitem": lambda places, index, *_: places[index],
    "index_put": lambda places, indices, *_: places[tuple(indices)],
    "scatter": lambda places, dim, index, *_: places.gather(dim, index),
    "index_copy": lambda places, dim, index, *_: places.index_select(dim, index),
    "put": lambda places, index, *_: places.take(index),
}
_CASTS = {"long", "int", "short", "char", "byte", "to", "type", "type_as", "tensor", "as_tensor"}
# These sum nothing, so that no order can change a result, and rounding an input makes it jump.
_EXACT = {"floordiv", "ifloordiv", "floor_divide", "div", "mod", "imod", "remainder", "fmod"}
_EXACT |= {"floor", "ceil", "round", "trunc", "frac"}


def _name(operation: str) -> str:
    return operation.rpartition(".")[2].rstrip("_")


def index_path(operation: str) -> str | None:
    """Where in its result a ranking has its indices."""
    name = _name(operation)
    return ("result" if name.startswith("arg") else "result[1]") if name in _RANKINGS else None


class Ranking:
    """What a call such as `sort` or `max` ranks, and along which dimension."""

    def __init__(self, operation: str, args: Any, kwargs: Any) -> None:
        position, default = _RANKINGS[_name(operation)]
        ranked = (args[0] if args else kwargs["input"]).detach()
        dim = args[position] if len(args) > position else kwargs.get("dim", kwargs.get("axis"))
        dim = default if dim is None else dim
        self._ranked, self._dim = (ranked.reshape(-1), 0) if dim is None else (ranked, dim)
        self._by_count = is_mode(operation)

    def ties(self, by_count: bool = False) -> NDArray[np.int64]:
        """For each element, flat, a number that it shares with those that rank the same."""
        groups = _equals(torch.atleast_1d(self._ranked), self._dim)
        if by_count:
            groups = _equals(groups.flatten().bincount()[groups], self._dim)
        return groups.flatten().numpy()

    def picks_equal_values(self, new: torch.Tensor, old: Any, most: int) -> bool:
        """`old` has the recorded indices, at the sample of `most` elements."""
        picked = [self._ranked.gather(self._dim, each) for each in self._both(new, old, most)]
        return self._are_level(*picked)

    def has_level_values(self, new: torch.Tensor, old: Any, most: int) -> bool:
        """The same for recorded values."""
        return self._are_level(*self._both(new, old, most))

    def _both(self, new: torch.Tensor, old: Any, most: int) -> list[torch.Tensor]:
        new = new.detach().cpu()
        mixed = new.contiguous().clone()
        tensors.sample(mixed, most).copy_(torch.tensor(old))
        shape = list(self._ranked.shape)
        shape[self._dim] = -1
        return [new.reshape(shape), mixed.reshape(shape)]

    def _are_level(self, one: torch.Tensor, other: torch.Tensor) -> bool:
        if self._by_count:
            one, other = ((self._ranked == each).sum(self._dim) for each in (one, other))
        return bool(((one == other) | (one.isnan() & other.isnan())).all())


def _equals(values: torch.Tensor, dim: int) -> torch.Tensor:
    ordered, order = values.movedim(dim, -1).sort()
    before = ordered.roll(1, -1)
    starts = (ordered != before) & ~(ordered.isnan() & before.isnan())
    starts[..., 0] = True
    numbers = starts.flatten().cumsum(0).view(order.shape) - 1
    return torch.empty_like(order).scatter(-1, order, numbers).movedim(-1, dim)


def totals(gradient: Seen, ties: NDArray[np.int64], most: int) -> Seen:
    """Its sum over each tie. If it is a sample of `most`, over those that are wholly in it."""
    assert gradient.values is not None
    sampled = tensors.sample(torch.from_numpy(ties), most).numpy()
    sizes = np.bincount(ties)
    is_whole = np.bincount(sampled, minlength=sizes.size) == sizes
    sums = np.bincount(sampled, gradient.values, sizes.size)[is_whole]
    return replace(gradient, shape=[sums.size], values=sums)


def is_mode(operation: str) -> bool:
    return _name(operation) == "mode"


def is_exact(operation: str) -> bool:
    return _name(operation) in _EXACT


def has_any_sign(operation: str, path: str) -> bool:
    """Whether this part of its result is a factor, whose vectors may each be negated."""
    name = _name(operation)
    is_vectors = name in ("eig", "eigh", "symeig") and path == "result[1]"
    return is_vectors or (name in ("svd", "qr", "geqrf") and path.startswith("result"))


def casts(operation: str) -> bool:
    return _name(operation) in _CASTS


def out_of_range(source: Any, cast: Any) -> torch.Tensor | None:
    """Where a float does not fit the integer that it is cast to. C++ leaves that undefined."""
    if not (torch.is_tensor(source) and torch.is_tensor(cast) and source.shape == cast.shape):
        return None
    is_integer = not (cast.is_floating_point() or cast.is_complex() or cast.dtype == torch.bool)
    if source.is_sparse or not (source.is_floating_point() and is_integer):
        return None
    whole, limits = source.detach().double().trunc(), torch.iinfo(cast.dtype)
    return ~((whole >= float(limits.min)) & (whole < float(limits.max + 1)))


def writes(operation: str) -> bool:
    return _name(operation) in _READERS


def writes_twice(operation: str, args: Any, kwargs: Any) -> bool:
    """Whether it writes several values to one place. On a GPU, any one of them may stay."""
    reader = _READERS[_name(operation)]
    if not (args and torch.is_tensor(args[0])):
        return False
    named = [kwargs[name] for name in ("dim", "index", "indices") if name in kwargs]
    places = reader(torch.arange(args[0].numel()).view(args[0].shape), *args[1:], *named)
    return bool(places.unique().numel() < places.numel())
