"""Cutting a batch down to two samples, for the cases that are not about its values."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import torch

from nncompat.frameworks import Example
from nncompat.frameworks.torch import tracing, trees

_FEWEST_SAMPLES = 4


def _samples(example: Example) -> int:
    return next((len(t) for t in trees.dense_inputs(example).values() if t.ndim > 1), 0)


def cut(example: Example) -> Example:
    """Keeps the first and the last: in a sorted batch, those with the least and most padding."""
    size, inputs = _samples(example), trees.dense_inputs(example).items()
    batched = {name: tensor for name, tensor in inputs if tensor.shape[:1] == (size,)}
    ends = {n: t.detach()[:: size - 1].clone() for n, t in batched.items()}
    return trees.with_inputs(
        example, {n: t.requires_grad_(batched[n].requires_grad) for n, t in ends.items()}
    )


def _path(example: Example) -> list[object]:
    """In each mode: every operation with its line and layer, and which outputs hold NaN."""
    steps: list[object] = []
    for training in (False, True):
        with torch.no_grad():
            record = tracing.observe(example, training)
        paths = {module: path for path, module in example.model.named_modules()}
        steps += [(op.name, op.at, op.layer is not None and paths[op.layer]) for op in record.ops]
        steps += [bool(np.isnan(values).any()) for values in trees.arrays(record.output).values()]
    return steps


def can_cut(example: Example, build: Callable[[], Example]) -> bool:
    """Whether two samples lead the model through the same operations as the whole batch does."""
    if _samples(example) >= _FEWEST_SAMPLES and not trees.has_packed_input(example):
        with suppress(Exception):  # It need not take them.
            return _path(build()) == _path(cut(build()))
    return False
