"""Gathering parameters into one vector, without breaking any tie.

Each storage is appended once, in its own memory order, without the elements that no parameter
uses. Gradients get the same layout, so that element i of one vector belongs to element i of the
other. Nothing moves until the whole plan is known to be sound.
"""

import gc
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncompat.reference import layout
from nncompat.reference.errors import SharingError
from nncompat.reference.footprint import Footprint, by_storage, window
from nncompat.reference.joining import concatenate
from nncompat.reference.layout import Shape
from nncompat.reference.parameter import Parameter
from nncompat.reference.storage import Storage
from nncompat.reference.tensors import Tensor
from nncompat.reference.values import tensor
from nncompat.reference.view import View

Place = tuple[int, Shape]  # A view's offset and strides in the flat vector.

_DROPPED = -1


class _NoPlace(Exception):
    """A view lies partly outside the flat vector, or no strides describe it there."""


def flatten(parameters: Mapping[str, Parameter]) -> tuple[Tensor, Tensor]:
    """Make the named parameters and their gradients views of two vectors, and return those."""
    _check_uniform(parameters)
    distinct = list(dict.fromkeys(parameters.values()))
    if not distinct:
        return tensor([]), tensor([])
    weights = _Plan(distinct)
    grads = _Plan([parameter.grad for parameter in distinct])
    if any(weights.places[p] != grads.places[p.grad] for p in distinct):
        grads = _AlignedPlan(parameters, weights)
    for plan in (weights, grads):
        plan.place_followers(parameters)
    flat_weights, flat_grads = weights.gather(), grads.gather()
    return weights.move_to(flat_weights), grads.move_to(flat_grads)


def _check_uniform(parameters: Mapping[str, Parameter]) -> None:
    empty = [name for name, parameter in parameters.items() if not parameter.size]
    if empty:
        raise SharingError(f"cannot flatten: {len(empty)} tensors have no storage: {_list(empty)}")
    kinds: dict[tuple[Any, ...], str] = {}
    for name, parameter in parameters.items():
        if parameter.grad.shape != parameter.shape:
            raise SharingError(f"cannot flatten: {name} and its gradient differ in shape")
        for storage in (parameter.storage, parameter.grad.storage):
            kinds.setdefault((storage.dtype, storage.backend.name), name)
    if len(kinds) > 1:
        found = (f"{name} is {dtype} on {backend}" for (dtype, backend), name in kinds.items())
        raise TypeError(f"cannot flatten a mixed model: {', '.join(found)}")


def _list(names: Sequence[str], most: int = 4) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def _fit(positions: NDArray[np.int64], view: View) -> Place | None:
    """The place of a view whose elements go to `positions`; None if they all stay behind."""
    if positions.max() == _DROPPED:
        return None
    offset = int(positions.flat[0])
    strides = []
    for dim, size in enumerate(view.shape):
        steps = np.diff(positions, axis=dim)
        strides.append(int(steps.flat[0]) if size > 1 else 1)
        if strides[-1] < 0 or (steps != strides[-1]).any():
            raise _NoPlace
    if positions.min() == _DROPPED:
        raise _NoPlace
    return offset, tuple(strides)


class _Segment:
    """The used elements of one storage, and where they go."""

    __slots__ = ("base", "footprint", "positions", "storage")

    def __init__(self, views: Sequence[Tensor], base: int) -> None:
        self.storage = views[0].storage
        self.footprint = used = Footprint(views)
        self.base = base
        self.positions: NDArray[np.int64] | None = None
        if used.mask is not None:
            self._number(used.mask)
            try:
                for view in views:
                    self.place(view)
            except _NoPlace:
                # Dropping the holes would bend a strided view, so those inside views stay.
                for view in views:
                    used.mask[view.offset - used.start : view.end - used.start] = True
                self._number(used.mask)

    def _number(self, mask: NDArray[np.bool_]) -> None:
        self.positions = np.full(self.storage.size, _DROPPED, np.int64)
        kept = self.positions[self.footprint.start : self.footprint.stop]
        kept[mask] = np.arange(self.base, self.base + self.footprint.size)

    def place(self, view: View) -> Place | None:
        if self.positions is not None:
            return _fit(window(self.positions, view), view)
        start, stop = self.footprint.start, self.footprint.stop
        if start <= view.offset and view.end <= stop:
            return view.offset - start + self.base, _canonical(view)
        if view.end <= start or stop <= view.offset:
            return None
        raise _NoPlace

    def gather(self) -> Tensor:
        used = self.footprint
        values = Tensor(self.storage, used.start, (used.stop - used.start,), (1,))
        if used.mask is None:
            return values
        return values.masked_select(Tensor.upload(used.mask, values.backend))


def _canonical(view: View) -> Shape:
    """The strides, with 1 for dimensions of size 1, where any stride would do."""
    if 1 not in view.shape:
        return view.strides
    return tuple(s if size > 1 else 1 for size, s in zip(view.shape, view.strides, strict=True))


class _Plan:
    """Where each view of some storages lands in a flat vector."""

    def __init__(self, views: Sequence[Tensor]) -> None:
        self.size = 0
        self.segments: dict[Storage, _Segment] = {}
        self.places: dict[View, Place | None] = {}
        for storage, group in by_storage(views).items():
            segment = self.segments[storage] = _Segment(group, self.size)
            for view in group:
                self.places[view] = segment.place(view)
            self.size += segment.footprint.size
        self.storages: Iterable[Storage] = self.segments

    @property
    def is_flat(self) -> bool:
        """Whether the elements already form one vector, which then stays where it is."""
        return len(self.segments) == 1 and next(iter(self.segments.values())).positions is None

    def place(self, view: View) -> Place | None:
        return self.segments[view.storage].place(view)

    def place_followers(self, parameters: Mapping[str, Parameter]) -> None:
        """Also place the views held elsewhere: clones, and vectors from an earlier flatten."""
        if self.is_flat or self._stranded() is None:
            return
        gc.collect()  # A model that is already garbage must not be the reason to refuse.
        if (storage := self._stranded()) is not None:
            names = [n for n, p in parameters.items() if storage in (p.storage, p.grad.storage)]
            raise SharingError(
                f"cannot flatten: a tensor outside this model, such as an earlier flat vector, "
                f"overlaps {_list(names)} in part and would stop sharing. Flatten a container "
                f"that holds both, or delete that tensor first"
            )

    def _stranded(self) -> Storage | None:
        found = {}
        for storage in self.storages:
            try:
                for view in storage.followers():
                    if view not in self.places and view.size:
                        found[view] = self.place(view)
            except _NoPlace:
                return storage
        self.places.update(found)
        return None

    def gather(self) -> Tensor:
        pieces = [segment.gather() for segment in self.segments.values()]
        return pieces[0] if len(pieces) == 1 else concatenate(pieces)

    def move_to(self, flat: Tensor) -> Tensor:
        if not self.is_flat:
            for view, place in self.places.items():
                if place is not None:
                    dense = layout.is_contiguous(view.shape, place[1])
                    strides = layout.contiguous_strides(view.shape) if dense else place[1]
                    view.rebind(flat.storage, place[0], view.shape, strides)
        return flat.follow()


class _AlignedPlan(_Plan):
    """Gradients that are laid out unlike their weights, rearranged to match them."""

    def __init__(self, parameters: Mapping[str, Parameter], weights: _Plan) -> None:
        self.size = weights.size
        self.segments = {}
        self.places = {p.grad: weights.places[p] for p in parameters.values()}
        self._grads = [p.grad for p in parameters.values()]
        self._positions = {
            storage: np.full(storage.size, _DROPPED, np.int64)
            for storage in by_storage(self._grads)
        }
        self.storages = self._positions
        self._check_ties(parameters)

    def _slot(self, flat: NDArray[Any], grad: Tensor) -> NDArray[Any]:
        offset, strides = self.places[grad] or (0, ())
        return window(flat, View(grad.storage, offset, grad.shape, strides))

    def _check_ties(self, parameters: Mapping[str, Parameter]) -> None:
        """Refuse unless two elements share a weight exactly when they share a gradient."""
        names, numbers = list(parameters), np.arange(self.size)
        weight_owner = np.full(self.size, _DROPPED, np.int32)
        grad_owners = {s: np.full(s.size, _DROPPED, np.int32) for s in self._positions}
        problems: dict[str, list[str]] = {}
        for number, grad in enumerate(self._grads):
            wanted, positions = (
                self._slot(numbers, grad),
                window(self._positions[grad.storage], grad),
            )
            owners = {
                "weights are shared without their gradients": self._slot(weight_owner, grad),
                "gradients are shared without their weights": window(
                    grad_owners[grad.storage], grad
                ),
            }
            apart = positions != wanted
            for problem, owner in owners.items():
                clashes = owner[apart & (owner != _DROPPED)]
                if clashes.size:
                    problems.setdefault(problem, []).append(
                        f"{names[clashes[0]]} = {names[number]}"
                    )
                    break
            else:
                positions[...] = wanted
                for owner in owners.values():
                    owner[apart] = number
        if problems:
            found = "; ".join(f"{problem}: {_list(pairs)}" for problem, pairs in problems.items())
            raise SharingError(
                f"cannot flatten: {found}. Share both, as in "
                f"clone('weight', 'bias', 'grad_weight', 'grad_bias')"
            )

    def place(self, view: View) -> Place | None:
        return _fit(window(self._positions[view.storage], view), view)

    def gather(self) -> Tensor:
        flat = self._grads[0].new_zeros(self.size)
        for grad in self._grads:
            offset, strides = self.places[grad] or (0, ())
            flat.as_strided(grad.shape, strides, offset).copy_(grad)
        return flat
