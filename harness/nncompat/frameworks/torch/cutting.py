"""Cutting a batch down to two samples, where that leaves out nothing that a case could see."""

from collections.abc import Callable
from contextlib import suppress
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from nncompat.catalog import Shortcut
from nncompat.comparison import compare
from nncompat.frameworks import Example
from nncompat.frameworks.torch import calling, structure, tracing, trees
from nncompat.frameworks.torch.surroundings import Surroundings

_FEWEST_SAMPLES = 4


class _Call(NamedTuple):
    path: list[object]  # Each operation, with its line and its layer.
    outputs: dict[str, NDArray[Any]]
    leaves_state: bool  # Which would grow with the samples, and may lead later calls elsewhere.
    treats_samples_alike: bool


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


def _state(model: nn.Module) -> dict[str, object]:
    def identity(leaf: Any) -> object:
        if isinstance(leaf, torch.Tensor):
            return structure.memory_of(leaf), leaf.shape
        return leaf if isinstance(leaf, Number | str) else id(leaf)

    return {path: identity(leaf) for path, leaf in trees.leaves(structure.attributes(model))}


def _writes_to_the_model(record: tracing.Trace) -> bool:
    """Batch normalisation's statistics aside."""
    ops = (op for op in record.ops if not isinstance(op.layer, nn.modules.batchnorm._NormBase))
    written = {structure.memory_of(tensor) for op in ops for tensor in op.written}
    return bool(written) and not written.isdisjoint(structure.paths_by_memory(record.model))


def _treats_samples_alike(record: tracing.Trace, example: Example) -> bool:
    """Not with labels, masks, indices or choices, which may single a sample out."""
    inputs = list(trees.input_tensors(example).values())
    flow = list(record.downstream(*inputs))
    values = *inputs, *(tensor for op in flow for tensor in op.outputs)
    # Normalising two numbers leaves only their order.
    norms_vectors = any(op.name == "batch_norm" and op.inputs[0].ndim == 2 for op in flow)
    return len(inputs) == 1 and all(t.is_floating_point() for t in values) and not norms_vectors


@torch.no_grad()
def _call(example: Example, training: bool) -> _Call:
    model, given = example.model, calling.fresh_inputs(example)
    calling.set_mode(model, training)
    state, surroundings = _state(model), Surroundings(model)
    record = tracing.observe(given, training, copy_inputs=False)
    paths = {module: path for path, module in model.named_modules()}
    outputs = trees.arrays(record.output)
    path: list[object] = [
        (op.name, op.at, op.layer is None or paths[op.layer]) for op in record.ops
    ]
    path += [(name, bool(np.isnan(values).any())) for name, values in outputs.items()]
    is_unchanged = _state(model) == state and surroundings.are_unchanged()
    leaves_state = _writes_to_the_model(record) or not is_unchanged
    return _Call(path, outputs, leaves_state, _treats_samples_alike(record, given))


def _calls(example: Example) -> list[_Call]:
    return [_call(example, training) for training in (False, True)]


def _are_typical(whole: list[_Call], part: list[_Call]) -> bool:
    """Whether each output has a row for each of the two, which in evaluation is the batch's."""
    outputs = [values for call in part for values in call.outputs.values()]
    return (
        all(call.treats_samples_alike for call in whole)
        and all(v.shape[:1] == (2,) and not np.array_equal(*v) for v in outputs)
        and all(
            compare(part[0].outputs[name], values[[0, -1]], rtol=1e-3, atol=1e-4)
            for name, values in whole[0].outputs.items()
        )
    )


def sound_cuts(example: Example, build: Callable[[], Example]) -> set[Shortcut]:
    if _samples(example) >= _FEWEST_SAMPLES and not trees.has_packed_input(example):
        with suppress(Exception):  # It need not take two samples.
            whole, part = _calls(build()), _calls(cut(build()))
            pairs = zip(whole, part, strict=True)
            if all(a.path == b.path and not a.leaves_state for a, b in pairs):
                is_typical = _are_typical(whole, part)
                return {"two samples", "two typical samples"} if is_typical else {"two samples"}
    return set()
