"""In half precision the model loses what rounding must lose, and no more."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from nncompat import Blame, Trial
from nncompat_cases import _sources
from nncompat_cases.pytorch._toolkit import (
    build_module,
    halves,
    model_case,
    outputs_and_sampling,
    torch,
    tracing,
    trees,
)
from nncompat_cases.pytorch.dtypes import runs_in_bfloat16, runs_in_float16

if TYPE_CHECKING:
    from nncompat.frameworks.torch.tracing import Op, Trace

_WRONG = 0.05  # In the output: a dozen roundings in bfloat16.
_RUINED = 0.1  # In one operation's result.
_SUDDEN = 10  # The growth of the error within one operation that marks it as the cause.


def _error(rough: Any, exact: Any) -> float:
    """The root-mean-square error, relative to the values."""
    if rough.shape != exact.shape or not (rough.is_floating_point() and exact.is_floating_point()):
        return 0.0
    rough, exact = (t.detach().to_dense().double() for t in (rough, exact))
    usable = exact.abs() < 1e8  # The rest stand in for minus infinity.
    size = exact[usable].norm().item()
    return (
        (rough - exact)[usable].nan_to_num(torch.inf, torch.inf, torch.inf).norm().item() / size
        if size > 1e-6
        else 0.0
    )


def _decisions_differ(rough: Op, exact: Op) -> bool:
    pairs = zip(rough.outputs, exact.outputs, strict=False)
    return any(
        a.shape != b.shape or not (a.is_floating_point() or torch.equal(a, b)) for a, b in pairs
    )


def _ruining_op(rough: Trace, exact: Trace) -> Op | None:
    """Where the error leaps from rounding to ruin, in the user's own arithmetic."""
    for ours, theirs in zip(rough.ops, exact.ops, strict=False):
        if (ours.name, ours.at) != (theirs.name, theirs.at) or _decisions_differ(ours, theirs):
            return None  # Rounding tipped a choice, as it may, and the two runs part here.
        before = max(map(_error, ours.inputs, theirs.inputs), default=0)
        after = max(map(_error, ours.outputs, theirs.outputs), default=0)
        is_step = ours.name.strip("_") in ("round", "floor", "ceil", "sign", "trunc")
        if after > _RUINED and after > _SUDDEN * before and ours.outputs[0].numel() > 1:
            return None if is_step or ours.in_library else _lossy_cast(rough, ours) or ours
    return None


def _lossy_cast(record: Trace, culprit: Op) -> Op | None:
    """The cast of large integers, such as positions, whose lost digits `culprit` brings out."""
    for op in record.ops:
        if len(op.inputs) == len(op.outputs) == 1 and op.inputs[0].shape == op.outputs[0].shape:
            whole, cast = op.inputs[0], op.outputs[0]
            is_cast = (
                op.name in ("to", "type")
                and cast.is_floating_point()
                and not whole.is_floating_point()
            )
            if is_cast and (cast.long() != whole).any() and culprit in record.downstream(cast):
                return op
    return None


def _check_accuracy(trial: Trial, dtype: str) -> None:
    example = build_module(trial)
    # Both get the same rounded weights and inputs, so that only the arithmetic differs.
    rough = trial.framework.cast(trial.build(), dtype)
    with torch.no_grad():
        for weight, rounded in zip(
            example.model.parameters(), rough.model.parameters(), strict=False
        ):
            weight.copy_(rounded)
    originals, rounded_inputs = trees.input_tensors(example), trees.input_tensors(rough)
    exact = trees.with_inputs(
        example, {name: rounded_inputs[name].to(t.dtype) for name, t in originals.items()}
    )
    theirs, is_sampling = outputs_and_sampling(trial, exact)
    if is_sampling:
        trial.skip("the model samples, and draws other numbers in another type")
    with halves.quick_products(dtype):
        ours = trial.outputs(rough)
    errors = (
        _error(torch.tensor(ours[n]), torch.tensor(v)) for n, v in theirs.items() if n in ours
    )
    worst, culprit, cause = max(errors, default=0), None, Blame()
    if worst > _WRONG:
        with halves.quick_products(dtype):
            record = tracing.observe(rough)
        culprit = _ruining_op(record, tracing.observe(exact))
        cause = record.blame(culprit)
    message = (
        f"in {dtype} the output is off by {worst:.0%}, which starts at {culprit and culprit.name}"
    )
    trial.expect(culprit is None, message, **cause)


@model_case(
    kind="dtype",
    source=_sources.ACCURACY,
    fix="Compute this part in float32 and cast the result: bfloat16 has eight bits, so positions "
    "past 256 collide and differences of large numbers vanish.",
    requires=[runs_in_bfloat16],
    compares_outputs=True,
)
def bfloat16_is_accurate(trial: Trial) -> None:
    """In bfloat16, no single step turns rounding into an output that is simply wrong."""
    _check_accuracy(trial, "bfloat16")


@model_case(
    kind="dtype",
    source=_sources.ACCURACY,
    fix="Compute this part in float32 and cast the result: float16 ends at 65,504.",
    requires=[runs_in_float16],
    compares_outputs=True,
)
def float16_is_accurate(trial: Trial) -> None:
    """In float16, no overflow on the way leaves an output that is finite but wrong."""
    _check_accuracy(trial, "float16")
