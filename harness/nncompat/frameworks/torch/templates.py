"""Copies that stand in for new builds, as a factory may take a hundred times as long.

If two builds are alike and change nothing around them, a third would be alike too.
"""

import gc
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import pairwise
from types import FunctionType, ModuleType
from typing import Any

import torch

from nncompat.frameworks import Copier, Example
from nncompat.frameworks.torch import calling, origins
from nncompat.frameworks.torch.recipes import (
    HookNumber,
    Memory,
    Recipe,
    Uncopyable,
    fields_of,
    recipe_of,
)
from nncompat.frameworks.torch.surroundings import Surroundings


def _reachable(root: Any) -> dict[int, Any]:
    """By id, each object that `root` holds. Classes and globals are not looked into."""
    found, pending = dict[int, Any](), [root]
    while pending:
        if id(value := pending.pop()) not in found:
            found[id(value)] = value
            if type(value) is weakref.ref:
                pending.append(value())
            elif type(value) is FunctionType:
                found[id(value.__globals__)] = value.__globals__
                pending += [value.__code__, value.__closure__, *fields_of(value).values()]
            elif not isinstance(value, type | ModuleType):
                pending += gc.get_referents(value)
    return found


def _are_alike(ours: Any, theirs: Any) -> bool:
    if type(ours) is type(theirs) is Memory:
        a, b = ours.values, theirs.values
        return (a.dtype, a.device) == (b.dtype, b.device) and torch.equal(a, b)
    return ours is theirs or (type(ours) is type(theirs) and type(ours) in (str, HookNumber))


def _match(first: Recipe, second: Recipe) -> bool:
    """Strings are compared in any order, as a set of them has none."""
    ours, theirs = (sorted(p for p in each.parts if type(p) is str) for each in (first, second))
    is_same_text = first.steps == second.steps and ours == theirs
    return is_same_text and all(map(_are_alike, first.parts, second.parts))


def _blocks(recipe: Recipe) -> Iterator[tuple[int, int]]:
    """The address and the length of each block of numbers."""
    tensors = (part.values for part in recipe.parts if type(part) is Memory)
    yield from ((t.data_ptr(), t.numel() * t.element_size()) for t in tensors)
    yield from ((array.ctypes.data, array.nbytes) for array in recipe.arrays)


def _share_memory(*recipes: Recipe) -> bool:
    blocks = sorted(block for recipe in recipes for block in _blocks(recipe) if block[1])
    return any(start + size > later for (start, size), (later, _) in pairwise(blocks))


class _Template:
    def __init__(self, first: Example, second: Example, surroundings: Surroundings) -> None:
        ours, theirs = _reachable(first), _reachable(second)
        outside = ours.keys() & theirs.keys()
        recipe, other = recipe_of(first, outside), recipe_of(second, outside)
        if not _match(recipe, other) or _share_memory(recipe, other):
            raise Uncopyable
        own = [Memory(p.values.clone()) if type(p) is Memory else p for p in recipe.parts]
        self._recipe, self._surroundings = Recipe(recipe.steps, own, []), surroundings
        self._give_origins = origins.carrier(calling.as_module(first.model))
        if not _match(recipe, recipe_of(self._recipe.make(), outside)):
            raise Uncopyable

    def copy(self) -> Example | None:
        """None if a call of the factory might now give something else."""
        if not self._surroundings.are_unchanged():
            return None
        example: Example = self._recipe.make()
        self._give_origins(calling.as_module(example.model))
        return example


def copier(first: Example, build_again: Callable[[], Example]) -> Copier | None:
    surroundings = Surroundings(calling.as_module(first.model))
    second = build_again()
    if surroundings.are_unchanged():
        with suppress(Exception):  # Pickling refuses in many ways.
            return _Template(first, second, surroundings).copy
    return None
