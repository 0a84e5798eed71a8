"""What the old release does with each recorded call, as data for replay to compare with."""

import re
from typing import Any

import torch

from . import tensors
from .catching import class_name
from .exercise import exercise
from .rebuild import Bench
from .snapshot import numpy_types
from .store import Store, Unrecordable, known_type

_UNINITIALISED = re.compile(r"\.(empty\w*|new_empty\w*|resize\w*)$")
_BY_SIZE_OR_DATA = re.compile(r"(Tensor|\.new)$")


def kept(value: Any, store: Store, values: bool = True, most: int = tensors.WHOLE_RESULT) -> Any:
    """A result. Of a large one, the values at some of its elements."""
    node: dict[str, Any]
    if torch.is_tensor(value):
        node = {
            "is": "tensor",
            "dtype": known_type(tensors.dtype_name(value)),
            "shape": list(value.shape),
        }
        if not value.is_sparse:
            node["strides"] = list(value.stride())
        if values:
            node.update(data=store.add(tensors.to_bytes(tensors.sample(value, most))), most=most)
        return node
    if isinstance(value, numpy_types()):
        node = {"is": "array", "dtype": known_type(value.dtype.name), "shape": list(value.shape)}
        if values:
            node.update(data=store.add(value.flat[:most].tobytes()), most=most)
        return node
    return {"is": "plain", "dtype": type(value).__name__, "text": str(value) if values else None}


def _has_no_values(call: Any) -> bool:
    """Whether its result is whatever the memory held, as that of `torch.Tensor(2, 3)` is."""
    args = call["args"]["items"]
    by_size = args and (
        type(args[-1]) is int or (isinstance(args[-1], dict) and args[-1].get("kind") == "Size")
    )
    name = call["operation"]
    return bool(_UNINITIALISED.search(name) or (by_size and _BY_SIZE_OR_DATA.search(name)))


def expect(call: Any, store: Store) -> None:
    """Run the call on its recorded inputs, and add what it did."""
    bench = Bench(store.read)
    call["complex_gradients"] = "conjugate" if tensors.CONJUGATES_GRADIENTS else "plain"
    outcome = exercise(call, bench)
    values = [*outcome.inputs, *outcome.results.values()]
    if not any(torch.is_tensor(each) and tensors.is_complex(each) for each in values):
        del call["complex_gradients"]
    elif outcome.stage == "backward":  # Its real results may have a derivative all the same.
        del call["complex_gradients"]
        outcome = exercise(call, bench)
    if outcome.stage == "backward":  # It has no derivative, and the script asked for none.
        call["no_backward"] = True
    elif outcome.error:
        raise Unrecordable(f"it fails when run alone: {str(outcome.error)[:200]}")
    fixed = not (outcome.random or _has_no_values(call))
    most = tensors.WHOLE_RESULT if store.has_room(0, 0.85) else 1024
    call["results"] = {
        path: kept(value, store, fixed, most) for path, value in outcome.results.items()
    }
    call["gradients"], call["changes"] = {}, {}
    if not fixed:
        call["random"] = True
        return
    for index, gradient in outcome.gradients.items():
        call["gradients"][index] = kept(gradient, store, most=most)
    for position, tensor in enumerate(outcome.inputs):
        node = call["tensors"][position]
        if not tensor.is_sparse and _differ(tensor, bench.load(node)):
            call["changes"][str(position)] = kept(tensor, store, most=most)


def expect_error(call: Any, store: Store) -> None:
    """Make sure that the error which the script caught comes of the call's arguments."""
    call.update(no_backward=True, results={}, gradients={}, changes={})
    outcome, expected = exercise(call, Bench(store.read)), call["raised"]["type"]
    if outcome.stage != "call" or class_name(type(outcome.error)) != expected:
        raise Unrecordable(f"it raised {expected}, and does not when run alone")


def _differ(one: Any, other: Any) -> bool:
    ends = [tensors.to_bytes(tensors.sample(each, tensors.WHOLE_RESULT)) for each in (one, other)]
    return one.shape != other.shape or ends[0] != ends[1]
