"""The batch is only a batch, and memory layout is only layout."""

from __future__ import annotations

from itertools import takewhile
from typing import TYPE_CHECKING, Any

import numpy as np

from nncompat import Blame, Example, Trial
from nncompat_cases import _sources
from nncompat_cases._outputs import Outputs, difference, expect_same_outputs
from nncompat_cases.pytorch._batches import Batch, Experiment, find_batch, is_confined
from nncompat_cases.pytorch._toolkit import is_stochastic, model_case, torch, tracing, trees
from nncompat_cases.pytorch.history import history_does_not_matter
from nncompat_cases.pytorch.state import evaluation_repeats

if TYPE_CHECKING:
    from collections.abc import Iterator

    from nncompat.frameworks.torch.tracing import Op, Trace

_ARITHMETIC = {"add", "sub", "mul", "div", "radd", "rsub", "rmul", "truediv", "mse_loss", "l1_loss"}


def _side_by_side(
    trial: Trial, first: Example, second: Example
) -> tuple[Trace, list[tuple[Op, Op]]]:
    """The operations of two runs, for as long as both take the same path."""
    records = []
    for example in (first, second):
        trial.reseed()
        records.append(tracing.trace(example))
    pairs = zip(*(record.ops for record in records), strict=False)
    return records[0], list(
        takewhile(lambda p: (p[0].name, p[0].at) == (p[1].name, p[1].at), pairs)
    )


def _mixing_op(trial: Trial, batch: Batch) -> Blame:
    """The first operation through which one sample reaches the others."""
    for sample in batch.samples:
        record, pairs = _side_by_side(trial, batch.example, batch.replacing(sample))
        for ours, theirs in pairs:
            for a, b in zip(ours.outputs, theirs.outputs, strict=False):
                if a.shape == b.shape:
                    changed = ~np.isclose(trees.to_numpy(a), trees.to_numpy(b), 1e-4, 1e-6, True)
                    is_slice = ours.name in ("__getitem__", "unbind", "select")
                    if (
                        changed.any()
                        and not is_slice
                        and not is_confined(changed, batch.size, sample)
                    ):
                        return record.blame(ours, setting=True)
    return {}


def _outer_broadcast(record: Trace, size: int) -> Op | None:
    """Arithmetic between a column and a vector, which silently makes a matrix."""
    for op in record.ops:
        if op.name.strip("_") in _ARITHMETIC and {t.shape for t in op.inputs} == {
            (size, 1),
            (size,),
        }:
            return op
    return None


def _takes_unbatched_input(record: Trace) -> bool:
    """Whether the first of PyTorch's own layers that can tell sees one sequence or one image."""
    for op in record.ops:
        if op.name.startswith("conv") and len(op.inputs) > 1:
            return op.inputs[0].ndim < op.inputs[1].ndim
        if op.name == "multi_head_attention_forward":
            return op.inputs[0].ndim == 2
        if isinstance(op.layer, torch.nn.RNNBase):
            return op.name == "unsqueeze"  # It adds the batch dimension itself.
    return False


def _mixed_per_sample(result: Experiment, baseline: Outputs) -> list[str]:
    """Of the mixed outputs, those with a part for each sample. A loss over the batch has none."""
    batch, larger = result.batch, result.larger
    if larger is None:
        is_plain = len(trees.input_tensors(batch.example)) == 1 and batch.dim == 0
        return [n for n in result.mixed if is_plain and baseline[n].shape[:1] == (batch.size,)]
    return [n for n in result.mixed if n in larger and larger[n].shape != baseline[n].shape]


def _is_graph(example: Example, size: int) -> bool:
    """Whether other inputs say how the rows relate, as an adjacency matrix or an edge list does."""
    _, *others = trees.input_tensors(example).values()
    return any(t.ndim and (t.shape[0] != size or t.shape[:2] == (size, size)) for t in others)


@model_case(
    kind="shape",
    source=_sources.BROADCASTING,
    fix="Check which dimension this works along: batch_first, dim=, a reshape where a transpose "
    "is meant, or a reduction that takes in the batch.",
    requires=[history_does_not_matter],
)
def samples_are_independent(trial: Trial) -> None:
    """In evaluation mode, a sample's output does not depend on the rest of the batch."""
    example = trial.build()
    found, first = find_batch(trial, example)
    result = found or first
    if result is None or not (result.apart or result.mixed or result.pairwise):
        trial.skip("it needs a batch of at least two samples whose outputs differ")
    batch = result.batch
    if first and first.pairwise:
        record = tracing.trace(example)
        if op := _outer_broadcast(record, first.batch.size):
            trial.fail(
                "a column and a vector broadcast to a matrix of every pair of samples",
                **record.blame(op),
            )
    mixed = _mixed_per_sample(result, trial.outputs(example)) if result.mixed else []
    if not found:
        has_no_batch = _is_graph(example, batch.size) or _takes_unbatched_input(
            tracing.trace(example)
        )
        if not mixed or has_no_batch or batch.dim != 0:
            trial.skip("no output has a part of its own for each sample")
    message = f"changing one sample changes {', '.join(mixed[:3])} for the others"
    trial.expect(not mixed, message, **(_mixing_op(trial, batch) if mixed else {}))


def _sample_of(
    whole: Outputs, part: Outputs, result: Experiment, sample: int
) -> Iterator[tuple[str, Any]]:
    """The share of the whole batch's outputs that a batch of one should equal."""
    for name in result.apart:
        shapes = zip(whole[name].shape, part[name].shape, strict=True)
        dims = [(dim, full, alone) for dim, (full, alone) in enumerate(shapes) if full != alone]
        if len(dims) == 1 and dims[0][1:] == (result.batch.size, 1):
            yield name, whole[name].take([sample], dims[0][0])


def _where_ranks_part(trial: Trial, batch: Batch, alone: Example) -> Blame:
    """The first operation whose result loses or gains a dimension with the batch size."""
    record, pairs = _side_by_side(trial, batch.example, alone)
    for ours, theirs in pairs:
        if [t.ndim for t in ours.outputs[:1]] != [t.ndim for t in theirs.outputs[:1]]:
            return record.blame(ours)
    return {}


@model_case(
    kind="shape",
    source=_sources.AWD_LSTM,
    fix="Name the dimension, as in squeeze(1), and take the batch size from the input.",
    requires=[samples_are_independent],
)
def batch_size_is_free(trial: Trial) -> None:
    """A batch of one, or a larger batch, gives each sample the same output."""
    example = trial.build()
    result, _ = find_batch(trial, example)
    if result is None:
        trial.skip("it needs a batch of at least two samples, with an output for each")
    batch, whole, errors = result.batch, trial.outputs(example), []
    compares = not is_stochastic(trial, example)
    for sample in batch.samples:
        alone = batch.pick([sample])
        try:
            part = trial.outputs(alone)
        except Exception as error:
            errors.append(error)  # Padding may be owed to the longest sample, so try the others.
            continue
        for name in result.apart:
            if (
                name not in part
                or part[name].ndim != whole[name].ndim
                or part[name].size >= whole[name].size
            ):
                shape = getattr(part.get(name), "shape", None)
                shapes = f"{shape}, where a batch of {batch.size} gives {whole[name].shape}"
                trial.fail(
                    f"a batch of one gives {name} the shape {shapes}",
                    **_where_ranks_part(trial, batch, alone),
                )
        expected = dict(_sample_of(whole, part, result, sample)) if compares else {}
        found = difference(trial, {name: part[name] for name in expected}, expected)
        cause = _where_ranks_part(trial, batch, alone) if found else {}
        if not trial.expect(
            not found, f"a sample alone gives another output than in its batch: {found}", **cause
        ):
            return
    if len(errors) == len(batch.samples):
        with trial.attempt("a batch of one", **_where_ranks_part(trial, batch, batch.pick([0]))):
            raise errors[0]
    with trial.attempt(f"a batch of {batch.size + 1}"):
        trial.outputs(batch.enlarged())


def _relaid(tensor: Any) -> Any:
    """The same values in the layout that a permute leaves: channels last, or columns first."""
    if not tensor.is_floating_point() or tensor.ndim < 2 or not trees.is_dense(tensor):
        return tensor
    if tensor.ndim < 4:
        return tensor.transpose(-1, -2).contiguous().transpose(-1, -2)
    return tensor.movedim(1, -1).contiguous().movedim(-1, 1)


@model_case(
    kind="shape",
    source=_sources.TENSOR_VIEWS,
    fix="Use reshape or flatten in place of view: they copy when the memory layout needs it.",
    requires=[evaluation_repeats],
)
def input_layout_is_free(trial: Trial) -> None:
    """An input that is channels-last or transposed in memory gives the same output."""
    example = trial.build()
    example.inputs()
    relaid = trees.map_inputs(_relaid, example)
    if all(t.is_contiguous() for t in trees.input_tensors(relaid).values() if trees.is_dense(t)):
        trial.skip("no input is a floating-point tensor that has another layout")
    with trial.attempt("with an input that is not contiguous, the forward pass"):
        actual = trial.outputs(relaid)
    if not is_stochastic(trial, example):  # Random numbers are dealt out in memory order.
        message = "an input that is not contiguous gives another output"
        expect_same_outputs(trial, actual, trial.outputs(example), message)
