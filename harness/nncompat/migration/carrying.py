"""What is new about a call's results, to be handed on to the calls that use them."""

from collections.abc import Iterator, Mapping

import torch

from nncompat.migration import schema
from nncompat.migration.recorder import tensors
from nncompat.migration.recorder.exercise import Outcome
from nncompat.migration.verdicts import Carried, Cause, Problem, Verdict


def received(call: schema.Call, known: Mapping[int, Verdict]) -> dict[str, Carried]:
    """By the label of an input."""
    return {
        tensor.label: change
        for tensor in call.tensors
        if tensor.origin and tensor.origin[0] in known
        if (change := known[tensor.origin[0]].carried.get(tensor.origin[1]))
    }


def changes(
    call: schema.Call,
    outcome: Outcome,
    inputs: Mapping[str, Carried],
    problems: list[Problem],
    layouts: bool,
) -> Iterator[tuple[str, Carried]]:
    causes = [problem.cause for problem in problems if problem.cause]
    retyped = next((cause for cause in causes if cause.kind in ("mask", "dtype")), None)
    arranged = next((each.arranged_by for each in inputs.values() if each.arranged_by), None)
    for path, value in outcome.results.items():
        old = call.results.get(path)
        if not (old and isinstance(value, torch.Tensor)) or value.layout != torch.strided:
            continue
        dtype, strides = tensors.dtype_name(value), list(value.stride())
        change = Carried(list(value.shape))
        # Bool cannot hold recorded values that this call has just been reported to lose.
        is_lossy = dtype == "bool" and any(problem.kind == "value" for problem in problems)
        if dtype != old.dtype and not is_lossy:
            own = Cause(call.id, "mask" if (old.dtype, dtype) == ("uint8", "bool") else "dtype")
            change = change._replace(dtype=dtype, retyped_by=retyped or own)
        if layouts and _order(strides, old.shape) != _order(old.strides or [], old.shape):
            change = change._replace(
                strides=strides, arranged_by=arranged or Cause(call.id, "layout")
            )
        if _is_one_of_views(value):
            change = change._replace(one_of_views=True, arranged_by=Cause(call.id, "view"))
        if change.retyped_by or change.arranged_by:
            yield path, change


def _order(strides: list[int], shape: list[int]) -> list[int]:
    """The strides that matter."""
    return [stride for stride, size in zip(strides, shape, strict=False) if size > 1]


def _is_one_of_views(tensor: torch.Tensor) -> bool:
    made_by = tensor.grad_fn.name() if tensor.grad_fn else ""
    return made_by.startswith(("SplitBackward", "SplitWithSizesBackward", "UnbindBackward"))
