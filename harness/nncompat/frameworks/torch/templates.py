"""Copies that stand in for new builds, as a factory may take a hundred times as long.

If two builds are alike and change nothing around them, a third would be alike too.
"""

import gc
import weakref
from collections.abc import Callable
from contextlib import suppress
from itertools import filterfalse, pairwise
from types import FunctionType, ModuleType
from typing import Any

import torch
from torch import Tensor

from nncompat.frameworks import Copier, Example
from nncompat.frameworks.torch import calling, lazy_copies, origins
from nncompat.frameworks.torch.recipes import (
    HookNumber,
    Memory,
    Recipe,
    Uncopyable,
    fields_of,
    is_made_by_a_call,
    recipe_of,
)
from nncompat.frameworks.torch.surroundings import Surroundings


def _reachable(root: Any) -> dict[int, Any]:
    """By id, each object that `root` holds. Importable classes and globals are not looked into."""
    found, pending = dict[int, Any](), [root]
    while pending:
        if id(value := pending.pop()) not in found:
            found[id(value)] = value
            if type(value) is weakref.ref:
                pending.append(value())
            elif type(value) is FunctionType:
                found[id(value.__globals__)] = value.__globals__
                pending += [value.__code__, value.__closure__, *fields_of(value).values()]
            elif isinstance(value, type):
                pending += gc.get_referents(value) if is_made_by_a_call(value) else ()
            elif not isinstance(value, ModuleType):
                pending += gc.get_referents(value)
    return found


def _are_alike(ours: Any, theirs: Any) -> bool:
    if type(ours) is type(theirs) is Memory:
        a, b = ours.values, theirs.values
        is_same_type = (a.dtype, a.device) == (b.dtype, b.device)
        return is_same_type and (_block(a) == _block(b) or torch.equal(a, b))
    return ours is theirs or (type(ours) is type(theirs) and type(ours) in (str, HookNumber))


def _match(first: Recipe, second: Recipe) -> bool:
    """Strings are compared in any order, as a set of them has none."""
    ours, theirs = (sorted(p for p in each.parts if type(p) is str) for each in (first, second))
    is_same_text = first.steps == second.steps and ours == theirs
    return is_same_text and all(map(_are_alike, first.parts, second.parts))


def _block(values: Tensor) -> tuple[int, int]:
    return lazy_copies.address(values), values.numel() * values.element_size()


def _outside_blocks(first: Recipe, second: Recipe) -> set[tuple[int, int]]:
    """The memory that both builds view, as an input does that is a slice of a data set."""
    pairs = zip(first.parts, second.parts, strict=True)
    blocks = ((_block(a.values), _block(b.values)) for a, b in pairs if type(a) is Memory)
    return {ours for ours, theirs in blocks if ours == theirs and ours[1]}


def _share_memory(recipes: list[Recipe], outside: set[tuple[int, int]]) -> bool:
    tensors = (part.values for each in recipes for part in each.parts if type(part) is Memory)
    arrays = ((array.ctypes.data, array.nbytes) for each in recipes for array in each.arrays)
    blocks = sorted([*outside, *arrays, *filterfalse(outside.__contains__, map(_block, tensors))])
    filled = (block for block in blocks if block[1])
    return any(start + size > later for (start, size), (later, _) in pairwise(filled))


def _kept(part: Any, outside: set[tuple[int, int]]) -> Any:
    """A part as the template holds it. A build's own memory may be a file's, or be written to."""
    if type(part) is not Memory:
        return part
    if _block(part.values) in outside:
        return Memory(part.values, Tensor.detach)
    return Memory(part.values.clone(), part.copy)


class _Template:
    def __init__(self, first: Example, second: Example, surroundings: Surroundings) -> None:
        self._surroundings, self._is_settled = surroundings, surroundings.are_unchanged()
        ours, theirs = _reachable(first), _reachable(second)
        outside = ours.keys() & theirs.keys()
        recipe, other = recipe_of(first, outside), recipe_of(second, outside)
        blocks = _outside_blocks(recipe, other)
        if not _match(recipe, other) or _share_memory([recipe, other], blocks):
            raise Uncopyable
        self._recipe = Recipe(recipe.steps, [_kept(part, blocks) for part in recipe.parts], [])
        self._give_origins = origins.carrier(calling.as_module(first.model))
        if not self._describes(self._recipe.make()):
            raise Uncopyable

    def _describes(self, example: Example) -> bool:
        with suppress(Exception):
            return _match(self._recipe, recipe_of(example, set(map(id, self._recipe.parts))))
        return False

    def instance(self, build: Callable[[], Example]) -> Example:
        if self._is_settled and self._surroundings.are_unchanged():
            example: Example = self._recipe.make()
            self._give_origins(calling.as_module(example.model))
            return example
        # The factory may reset what has changed, or read it. If it does neither, copies go on.
        self._is_settled = False
        self._surroundings.note()
        example = build()
        self._is_settled = self._surroundings.are_unchanged() and self._describes(example)
        return example


def copier(first: Example, build_again: Callable[[], Example]) -> Copier | None:
    surroundings = Surroundings(calling.as_module(first.model))
    second = build_again()
    with suppress(Exception):  # Pickling refuses in many ways.
        return _Template(first, second, surroundings).instance
    return None
