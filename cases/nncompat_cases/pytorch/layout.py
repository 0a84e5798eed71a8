"""Memory layout is only layout."""

from typing import Any

from nncompat import Example, Trial
from nncompat_cases import _sources
from nncompat_cases._outputs import expect_same_outputs
from nncompat_cases.pytorch._toolkit import (
    calling,
    model_case,
    outputs_and_sampling,
    structure,
    torch,
    tracing,
    trees,
)
from nncompat_cases.pytorch.state import evaluation_repeats


def _relaid(tensor: Any) -> Any:
    """The same values in the layout that a permute leaves: channels last, or columns first."""
    if not tensor.is_floating_point() or tensor.ndim < 2 or not trees.is_dense(tensor):
        return tensor
    if tensor.ndim < 4:
        return tensor.transpose(-1, -2).contiguous().transpose(-1, -2)
    return tensor.movedim(1, -1).contiguous().movedim(-1, 1)


def _initial_states(example: Example) -> set[str]:
    """The inputs that go straight into a recurrent layer's state, which cuDNN wants contiguous."""
    if not any(isinstance(part, torch.nn.RNNBase) for part in example.model.modules()):
        return set()
    given = calling.fresh_inputs(example)
    ops = tracing.trace(given, copy_inputs=False).ops
    states = (t for op in ops if op.name in tracing.RECURRENT for t in op.inputs[1:])
    memory = set(map(structure.memory_of, states))
    return {n for n, t in trees.input_tensors(given).items() if structure.memory_of(t) in memory}


@model_case(
    kind="shape",
    source=_sources.TENSOR_VIEWS,
    fix="Use reshape or flatten in place of view: they copy when the memory layout needs it.",
    requires=[evaluation_repeats],
    compares_outputs=True,
)
def input_layout_is_free(trial: Trial) -> None:
    """An input that is channels-last or transposed in memory gives the same output."""
    example = trial.build()
    example.inputs()
    states = _initial_states(example)
    inputs = trees.input_tensors(example).items()
    relaid = trees.with_inputs(example, {n: _relaid(t) for n, t in inputs if n not in states})
    if all(t.is_contiguous() for t in trees.dense_inputs(relaid).values()):
        trial.skip("no input is a floating-point tensor that has another layout")
    with trial.attempt("with an input that is not contiguous, the forward pass"):
        actual = trial.outputs(relaid)
    expected, is_sampling = outputs_and_sampling(trial, example)
    if not is_sampling:  # Random numbers are dealt out in memory order.
        message = "an input that is not contiguous gives another output"
        expect_same_outputs(trial, actual, expected, message)
