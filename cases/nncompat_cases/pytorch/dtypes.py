"""The model works in the other floating-point types."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from nncompat import Example, Trial
from nncompat_cases import _sources
from nncompat_cases._shortcuts import ANY_SAMPLES
from nncompat_cases.numerics import model_trains
from nncompat_cases.pytorch._toolkit import (
    blame,
    calling,
    halves,
    model_case,
    placing,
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
    if placing.uses_outside_tensors(example, floats_only=True):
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
            # A loss is better off in float32, however it got there.
            stray = tensor.is_floating_point() and tensor.dtype != wanted and tensor.ndim > 0
            if stray and not _is_deliberate(record, tensor, wanted):
                message = f"in {dtype}, {name} is silently promoted to {tensor.dtype}"
                trial.fail(message, **blame.stray_origin(record, tensor, None))


def _expect_finite(
    trial: Trial, example: Example, output: Any, setting: str, training: bool = False
) -> None:
    suspects = {name: v for name, v in trees.arrays(output).items() if not np.isfinite(v).all()}
    if not suspects:
        return
    with torch.autocast(_device_type(trial), enabled=False):
        expected = trial.outputs(trial.build(), training)
    for name, values in suspects.items():
        if name in expected and values.shape == expected[name].shape:
            # A masked logit may become minus infinity, which means the same.
            spoiled = np.isnan(values) | (np.isinf(values) & (np.abs(expected[name]) < 1e8))
            spoiled &= ~np.isnan(expected[name])
            if spoiled.any():
                trial.fail(
                    f"in {setting}, {name} is not finite", **blame.first_nan(example, training)
                )


def _device_type(trial: Trial) -> str:
    return str(trial.framework.tensor(np.zeros(1)).device.type)


def _check_cast(trial: Trial, dtype: str, train: bool) -> None:
    example = _cast(trial, dtype)
    trial.reseed()
    with trial.attempt(f"in {dtype}, the forward pass"), blame.explaining(example, training=False):
        output = calling.call(example)
    _expect_own_type(trial, example, dtype, output)
    _expect_finite(trial, example, output, dtype)
    trial.reseed()
    with trial.attempt(f"in {dtype}, a training step"), blame.explaining(example, training=True):
        output = calling.call(example, training=True)
        if train:
            calling.backward(example, output)
    trial.framework.zero_gradients(example.model)  # The trial keeps it, and they may be large.
    _expect_finite(trial, example, output, dtype, training=True)


@model_case(
    kind="dtype",
    source=_sources.ACCURACY,
    fix=_CAST_FIX,
    requires=[model_trains],
    shortcuts=ANY_SAMPLES,
)
def runs_in_float64(trial: Trial) -> None:
    """After .double(), new or used, the model runs and trains in float64."""
    _check_cast(trial, "float64", train=True)
    used = _cast(trial, "float64", used=True)
    with trial.attempt("in float64, after a call in its own type, the forward pass"):
        trial.outputs(used)


@model_case(kind="dtype", source=_sources.ACCURACY, fix=_CAST_FIX, requires=[model_trains])
def runs_in_bfloat16(trial: Trial) -> None:
    """After .bfloat16(), the model runs and trains in bfloat16."""
    with halves.quick_products("bfloat16"):
        _check_cast(trial, "bfloat16", train=True)


@model_case(kind="dtype", source=_sources.ACCURACY, fix=_CAST_FIX, requires=[model_trains])
def runs_in_float16(trial: Trial) -> None:
    """After .half(), the model runs in float16 and its output stays finite."""
    with halves.quick_products("float16"):
        _check_cast(trial, "float16", train=False)  # Gradients in float16 need a loss scaler.


@model_case(
    kind="dtype",
    source=_sources.AUTOCAST,
    fix="Under autocast a layer's output and its input differ in type: cast where the two meet.",
    requires=[model_trains],
)
def runs_under_autocast(trial: Trial) -> None:
    """The model runs and trains under autocast."""
    example = trial.build()
    held = (*trees.input_tensors(example).values(), *structure.held_tensors(example.model).values())
    if not all(map(trees.is_dense, held)):
        trial.skip("PyTorch's sparse and nested operations do not support autocast")
    device = _device_type(trial)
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
                _expect_finite(trial, example, output, "autocast")
    with trial.attempt("after autocast, the backward pass"):
        calling.backward(example, output)
