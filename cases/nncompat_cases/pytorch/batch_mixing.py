"""The samples of a batch do not affect each other."""

from __future__ import annotations

from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np

from nncompat import Blame, Trial
from nncompat_cases import _sources
from nncompat_cases._weights import summarise
from nncompat_cases.pytorch._batches import Batch, Experiment, find_batch, is_confined, side_by_side
from nncompat_cases.pytorch._toolkit import model_case, structure, torch, tracing, trees
from nncompat_cases.pytorch.history import history_does_not_matter

if TYPE_CHECKING:
    from nncompat.frameworks.torch.tracing import Op, Trace

_ARITHMETIC = {"add", "sub", "mul", "div", "radd", "rsub", "rmul", "truediv", "mse_loss", "l1_loss"}
_SLICING = {"__getitem__", "unbind", "select"}
_SCATTERING = ("index_add", "scatter", "index_reduce", "segment")


def _mixing_op(trial: Trial, batch: Batch) -> tuple[Trace, Op | None]:
    """The first operation through which one sample reaches the others."""
    for sample in batch.samples:
        record, pairs = side_by_side(trial, batch.example, batch.replacing(sample))
        for ours, theirs in pairs:
            for a, b in zip(ours.outputs, theirs.outputs, strict=False):
                if a.shape == b.shape and ours.name not in _SLICING:
                    changed = ~np.isclose(trees.to_numpy(a), trees.to_numpy(b), 1e-4, 1e-6, True)
                    if changed.any() and not is_confined(changed, batch.size, sample):
                        return record, ours
    return record, None


def _outer_broadcast(record: Trace, size: int) -> Op | None:
    """Arithmetic between a column and a vector, which silently makes a matrix."""
    column_and_vector = {(size, 1), (size,)}
    for op in record.ops:
        if op.name.strip("_") in _ARITHMETIC and {t.shape for t in op.inputs} == column_and_vector:
            return op
    return None


def _mixed_per_sample(result: Experiment, batch: Batch) -> list[str]:
    """Of the mixed outputs, those with a part for each sample. A loss over the batch has none."""
    shapes, larger = result.shapes, result.larger
    if larger is None:
        is_plain = len(trees.input_tensors(batch.example)) == 1 and batch.dim == 0
        return [n for n in result.mixed if is_plain and shapes[n][:1] == (batch.size,)]
    return [n for n in result.mixed if n in larger and larger[n] != shapes[n]]


def _is_one_sample(record: Trace, batch: Batch) -> bool:
    """Whether the input is a vector, or the first layer that can tell takes it as unbatched."""
    if trees.input_tensors(batch.example)[next(iter(batch.dims))].ndim == 1:
        return True
    for op in record.ops:
        if op.name.startswith("conv") and len(op.inputs) > 1:
            return op.inputs[0].ndim < op.inputs[1].ndim
        if op.name in ("multi_head_attention_forward", "scaled_dot_product_attention"):
            return op.inputs[0].ndim == 2
        if isinstance(op.layer, torch.nn.RNNBase):
            return op.name == "unsqueeze"  # It adds the batch dimension itself.
    return False


def _is_graph(record: Trace, batch: Batch) -> bool:
    """Whether the rows are nodes, related by an adjacency matrix or by lists of indices."""
    _, *others = trees.input_tensors(batch.example).values()
    held = structure.held_tensors(record.model).values()
    if any(tensor.shape == (batch.size, batch.size) for tensor in (*others, *held)):
        return True
    is_given_indices = any(tensor.dtype in (torch.int32, torch.int64) for tensor in others)
    has_other_length = any(t.dtype == torch.int64 and t.shape[:1] != (batch.size,) for t in others)
    scatters = any(op.name.startswith(_SCATTERING) for op in record.ops)
    return has_other_length or (is_given_indices and scatters)


def _judge_leading_dimension(trial: Trial, leading: Batch, apart: Batch) -> None:
    """The first dimension mixes, but another does not. That is right if the first is time."""
    record, op = _mixing_op(trial, leading)
    if op and "softmax" in op.name and op is record.ops[-1]:
        trial.fail("the output is normalised over the batch", **record.blame(op, setting=True))
    if not (op and isinstance(op.layer, torch.nn.RNNBase | torch.nn.MultiheadAttention)):
        trial.skip(f"dimension 0 mixes, which is right only if the batch is dimension {apart.dim}")


def _cause_of_mixing(trial: Trial, batch: Batch) -> Blame:
    record, op = _mixing_op(trial, batch)
    if op and type(op.layer).__module__.startswith("torch.ao."):
        trial.skip("PyTorch's dynamic quantisation takes its scale from the whole batch")
    return record.blame(op, setting=True)


@model_case(
    kind="shape",
    source=_sources.BROADCASTING,
    fix="Check which dimension this works along: batch_first, dim=, a reshape where a transpose "
    "is meant, or a reduction that takes in the batch.",
    requires=[history_does_not_matter],
    compares_outputs=True,
)
def samples_are_independent(trial: Trial) -> None:
    """In evaluation mode, a sample's output does not depend on the rest of the batch."""
    example = trial.build()
    found, first = find_batch(trial, example)
    result = found or first
    if first is None or result is None or not (result.apart or result.mixed or result.pairwise):
        trial.skip("it needs a batch of at least two samples whose outputs differ")
    if first.pairwise or first.mixed or result.mixed:
        trial.outputs(example)  # If the search is recalled, the first trace might fill a cache.
    batch, traced = result.guess.about(trial, example), cache(partial(tracing.trace, example))
    if first.pairwise and (op := _outer_broadcast(traced(), first.guess.size)):
        message = "a column and a vector broadcast to a matrix of every pair of samples"
        trial.fail(message, **traced().blame(op))
    if batch.dim != first.guess.dim and first.mixed:
        _judge_leading_dimension(trial, first.guess.about(trial, example), batch)
    mixed = _mixed_per_sample(result, batch)
    if not found and (
        not mixed or batch.dim or _is_graph(traced(), batch) or _is_one_sample(traced(), batch)
    ):
        trial.skip("no output has a part of its own for each sample")
    cause = _cause_of_mixing(trial, batch) if mixed else Blame()
    message = f"changing one sample changes {summarise(mixed)} for the others"
    trial.expect(not mixed, message, **cause)
