"""No gradient is zero by construction."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from nncompat import Blame, Example, Trial
from nncompat_cases import _sources
from nncompat_cases._shortcuts import TYPICAL_SAMPLES
from nncompat_cases._weights import first_step, summarise, train_step
from nncompat_cases.numerics import gradients_are_finite
from nncompat_cases.pytorch._invented import vetted
from nncompat_cases.pytorch._toolkit import blame, build_module, model_case, torch, tracing, trees

if TYPE_CHECKING:
    from nncompat.frameworks.torch.tracing import Op

_STEP_FUNCTIONS = {"round", "floor", "ceil", "trunc", "sign", "sgn", "heaviside"}
_PRODUCTS = {"linear", "matmul", "mul", "mm", "bmm", "einsum", "conv1d", "conv2d", "conv3d"}
_STEPS_TO_WAKE = 4  # Zero-initialised adapters and gates start to learn a layer a step.


def _has_no_slope(op: Op, input_sizes: set[int]) -> bool:
    """Whether that is so by construction. A ReLU that is off for these inputs does have one."""
    name = op.name.strip("_")
    if name in ("softmax", "log_softmax"):
        # If an input has a dimension of 1, a longer input may well give the softmax a choice.
        dim, (values, *_) = op.argument(1, "dim"), op.inputs
        return 1 not in input_sizes and isinstance(dim, int) and values.shape[dim:][:1] == (1,)
    if name == "layer_norm":
        return op.inputs[0].shape[-1] == 1
    if name in _PRODUCTS:
        weights = [t for t in op.inputs if isinstance(t, torch.nn.Parameter) and t.requires_grad]
        return bool(weights) and not weights[0].any()
    return name in _STEP_FUNCTIONS


def _place(op: Op) -> tuple[object, ...]:
    return op.name, op.at, op.layer


def _softmaxes_with_a_choice(trial: Trial, example: Example) -> set[tuple[object, ...]]:
    """Those that have one, given a larger input. A small one may be pooled down to one element."""
    tensors = trees.dense_inputs(example)
    found = set()
    for size in {size for tensor in tensors.values() for size in tensor.shape}:
        tiled = {n: t.tile([3 if s == size else 1 for s in t.shape]) for n, t in tensors.items()}
        with suppress(Exception), torch.no_grad():  # It need not take a larger input.
            record = tracing.observe(vetted(trial, trees.with_inputs(example, tiled)), True)
            softmaxes = [op for op in record.ops if "softmax" in op.name]
            dead = {_place(op) for op in softmaxes if _has_no_slope(op, set())}
            found |= set(map(_place, softmaxes)) - dead
    return found


def _is_zero(gradient: Any) -> bool:
    return gradient is not None and not gradient.to_dense().any()


def _staying_zero(trial: Trial, example: Example) -> list[str]:
    """The parameters whose gradient is zero in each of the first steps."""
    if (peaks := trial.recall(first_step)) and all(peaks.values()):
        return []
    trial.reseed()
    trial.framework.backward(example)
    weights = {name: w for name, w in example.model.named_parameters() if w.grad is not None}
    if not weights:
        trial.skip("no parameter gets a gradient")
    zero = [name for name, weight in weights.items() if _is_zero(weight.grad)]
    for _ in range(_STEPS_TO_WAKE if zero else 0):
        train_step(trial, example)
        zero = [name for name in zero if _is_zero(weights[name].grad)]
    return zero


def _starved_by(trial: Trial, example: Example, names: list[str]) -> tuple[Op | None, Blame]:
    """The operation that turns these parameters' gradient into zeros, whatever the input."""
    sizes = {size for tensor in trees.input_tensors(example).values() for size in tensor.shape}

    def stops_gradient(op: Op, received: Any, produced: Any) -> bool:
        stops = not all(map(_is_zero, received)) and any(map(_is_zero, produced))
        return stops and _has_no_slope(op, sizes)

    record, culprits = blame.watch_backward(example, stops_gradient)
    flow = set(record.downstream(*map(example.model.get_parameter, names)))
    culprits = [op for op in culprits if op in flow]
    if any("softmax" in op.name for op in culprits):
        innocent = _softmaxes_with_a_choice(trial, example)
        if not (culprits := [op for op in culprits if _place(op) not in innocent]):
            trial.skip("this input is too small: it leaves a softmax with one element")
    culprit = next(iter(culprits), None)
    return culprit, record.blame(culprit, setting=True)


@model_case(
    kind="gradient",
    source=_sources.AUTOGRAD,
    fix="Give the operation a slope: a straight-through estimate for a rounding, another dimension "
    "for a softmax over one element, or a random start for one of two zero layers in series.",
    requires=[gradients_are_finite],
    shortcuts=TYPICAL_SAMPLES,
)
def gradients_are_not_always_zero(trial: Trial) -> None:
    """No parameter's gradient is zero by construction. One that only starts at zero is fine."""
    example = build_module(trial)
    zero = _staying_zero(trial, example)
    culprit, cause = _starved_by(trial, example, zero) if zero else (None, Blame())
    message = f"{culprit and culprit.name} always gives {summarise(zero)} a gradient of zero"
    trial.expect(culprit is None, message, **cause)
