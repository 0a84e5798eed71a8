"""The model works in the other floating-point types, and counts in integers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from nncompat import Example, Trial
from nncompat_cases import _sources
from nncompat_cases._weights import snapshot
from nncompat_cases.numerics import model_trains
from nncompat_cases.pytorch._toolkit import (
    blame,
    build_module,
    calling,
    model_case,
    structure,
    torch,
    tracing,
    trees,
)

if TYPE_CHECKING:
    from nncompat.frameworks.torch.tracing import Trace

_CAST_FIX = (
    "Take the type from the data, as in x.new_zeros(...), .to(x.dtype) and torch.finfo(x.dtype), "
    "keep constants in buffers, and compute what needs range or precision in float32."
)


def _cast(trial: Trial, dtype: str, used: bool = False) -> Example:
    example = trial.build()
    if isinstance(example.model, calling.FunctionModel):
        record, given = (
            tracing.trace(example, copy_inputs=False),
            trees.input_tensors(example).values(),
        )
        outside = (t for op in record.ops for t in op.inputs if t.ndim and not record.producer(t))
        if any(t.is_floating_point() and not any(t is x for x in given) for t in outside):
            trial.skip("the function uses tensors from outside, which cannot be cast with it")
    if used:
        trial.outputs(example)
    return trial.framework.cast(example, dtype)


def _is_deliberate(record: Trace, tensor: Any, dtype: Any) -> bool:
    """Whether `tensor` is an explicit cast of the model's values, or never met them."""
    pending, seen, promoted = [tensor], set(), False
    while pending:
        if (op := record.producer(pending.pop())) and op not in seen:
            seen.add(op)
            same = [t for t in op.inputs if t.dtype == tensor.dtype]
            if any(t.dtype == dtype for t in op.inputs):
                if not same or op.name in ("to", "type_as"):
                    return True
                promoted = True
            pending += same
    return not promoted


def _expect_own_type(trial: Trial, example: Example, dtype: str, output: Any) -> None:
    wanted = getattr(torch, dtype)
    if any(t.is_floating_point() and t.dtype != wanted for t in trees.tensors(output).values()):
        record = tracing.trace(example)
        for name, tensor in trees.tensors(record.output, "output").items():
            stray = tensor.is_floating_point() and tensor.dtype != wanted
            if stray and not _is_deliberate(record, tensor, wanted):
                message = f"in {dtype}, {name} is silently promoted to {tensor.dtype}"
                trial.fail(message, **blame.stray_origin(record, tensor, None))


def _expect_finite(
    trial: Trial, example: Example, outputs: Any, expected: Any, setting: str
) -> None:
    for name, values in outputs.items():
        if name in expected and values.shape == expected[name].shape:
            # A masked logit may become minus infinity, which means the same.
            spoiled = np.isnan(values) | (np.isinf(values) & (np.abs(expected[name]) < 1e8))
            if spoiled.any():
                trial.fail(f"in {setting}, {name} is not finite", **blame.first_nan(example))


def _check_cast(trial: Trial, dtype: str, train: bool) -> None:
    expected, example = trial.outputs(trial.build()), _cast(trial, dtype)
    trial.reseed()
    with trial.attempt(f"in {dtype}, the forward pass"), blame.explaining(example, training=False):
        output = calling.call(example)
    _expect_own_type(trial, example, dtype, output)
    _expect_finite(trial, example, trees.arrays(output), expected, dtype)
    with trial.attempt(f"in {dtype}, a training step"):
        if train:
            trial.framework.backward(example)
        else:
            trial.outputs(example, training=True)


@model_case(kind="dtype", source=_sources.ACCURACY, fix=_CAST_FIX, requires=[model_trains])
def runs_in_float64(trial: Trial) -> None:
    """After .double(), new or used, the model runs and trains in float64."""
    _check_cast(trial, "float64", train=True)
    used = _cast(trial, "float64", used=True)
    with trial.attempt("in float64, after a call in its own type, the forward pass"):
        trial.outputs(used)


@model_case(kind="dtype", source=_sources.ACCURACY, fix=_CAST_FIX, requires=[model_trains])
def runs_in_bfloat16(trial: Trial) -> None:
    """After .bfloat16(), the model runs and trains in bfloat16."""
    _check_cast(trial, "bfloat16", train=True)


@model_case(kind="dtype", source=_sources.ACCURACY, fix=_CAST_FIX, requires=[model_trains])
def runs_in_float16(trial: Trial) -> None:
    """After .half(), the model runs in float16 and its output stays finite."""
    _check_cast(trial, "float16", train=False)  # Gradients in float16 need a loss scaler.


@model_case(
    kind="dtype",
    source=_sources.AUTOCAST,
    fix="Under autocast a layer's output and its input differ in type: cast where the two meet.",
    requires=[model_trains],
)
def runs_under_autocast(trial: Trial) -> None:
    """The model runs and trains under autocast."""
    expected, example = trial.outputs(trial.build()), trial.build()
    device = trial.framework.tensor(np.zeros(1)).device.type
    for training in (False, True):
        with trial.attempt("under autocast, the forward pass"), torch.autocast(device):
            try:
                trial.reseed()
                with blame.explaining(example, training):
                    output = calling.call(example, training)
            except Exception as error:
                op = tracing.trace(example, training).failed
                if op and op.in_library:
                    trial.skip(f"PyTorch's {type(op.layer).__name__} refuses autocast: {error}")
                raise
            if not training:
                _expect_finite(trial, example, trees.arrays(output), expected, "autocast")
    with trial.attempt("after autocast, the backward pass"):
        calling.backward(example, output)


def _float_state(model: Any) -> dict[str, Any]:
    held = structure.held_tensors(model) | {
        n: w for n, w in model.named_parameters() if not w.requires_grad
    }
    return {
        n: t.detach() for n, t in held.items() if t.is_floating_point() and t.dtype != torch.float64
    }


@model_case(
    kind="dtype",
    source=_sources.OPENCL_PORT,
    fix="Keep the count in torch.long, which casts also leave alone.",
    requires=[model_trains],
)
def counters_keep_counting(trial: Trial) -> None:
    """A count that grows with each step is not kept in floating point, where it stops."""
    example, history = build_module(trial), []
    for _ in range(3):
        trial.outputs(example, training=True)
        history.append(snapshot(trial, _float_state(example.model)))
    counters = {}
    for name, last in history[2].items():
        if all(name in earlier and earlier[name].shape == last.shape for earlier in history):
            steps = np.diff([earlier[name].reshape(-1) for earlier in history], axis=0)
            if (
                (steps >= 0).all()
                and steps.any(axis=1).all()
                and (np.abs(steps - steps.round()) < 1e-3 * (steps > 0.5) + 1e-30).all()
            ):
                counters[name] = 2.0 ** (24 + np.ceil(np.log2(steps.max())) + (steps.max() > 1))
    if not counters:
        trial.skip("the model keeps no count in floating point")
    for name, limit in counters.items():
        _float_state(example.model)[name].fill_(limit)
    trial.outputs(example, training=True)
    for name, limit in counters.items():
        is_stuck = bool((_float_state(example.model)[name] == limit).all())
        trial.expect(
            not is_stuck,
            f"{name} stops counting at {limit:,.0f}, and far sooner in half precision",
            module=name,
        )
