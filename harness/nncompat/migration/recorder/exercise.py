"""Running one recorded call alone. The recorder does, and replay compares its own run."""

import argparse
import contextlib
import io
from typing import Any

import torch
from torch import nn

from . import operations, precision, tensors
from .rebuild import Bench, Values
from .snapshot import numpy_types

_SCHEDULE = 100  # Steps for which a scheduler's rates are compared.
_ITEMS = 64  # Of a long result, such as that of `split` or `tolist`, so many parts are compared.
_ANY_PHASE = ("svd", "eig", "eigh", "symeig")  # Each complex vector that they give may be turned.


class Outcome:
    """What a call did. Each value is a tensor, an array, a number, text or None."""

    def __init__(self) -> None:
        self.stage = "build"  # Then "call", "backward" and "done": where `error` came from.
        self.error: BaseException | None = None
        self.random = False
        self.results: dict[str, Any] = {}
        self.gradients: dict[str, Any] = {}  # By the index of an input.
        self.inputs: list[Any] = []  # As the call left them.


def flatten(value: Any, path: str = "result", depth: int = 0) -> "dict[str, Any]":
    """The parts of a value, by their paths."""
    if isinstance(value, (list, tuple)) and depth < 4:
        if isinstance(value, nn.utils.rnn.PackedSequence):
            value = value[:2]  # Later releases add fields.
        found = {f"len({path})": len(value)}
        for index, item in enumerate(value[: _ITEMS >> (2 * depth)]):
            found.update(flatten(item, f"{path}[{index}]", depth + 1))
        return found
    if isinstance(value, numpy_types()) and value.dtype.kind not in "biufc":
        return {path: f"an array of {value.dtype.name}"}
    if isinstance(value, (torch.Tensor, int, float, str, type(None), *numpy_types())):
        return {path: value}
    return {}


def exercise(call: Any, bench: Bench) -> Outcome:
    outcome = Outcome()
    previous = torch.get_default_dtype()
    try:
        torch.set_default_dtype(getattr(torch, call.get("default_dtype", "float32")))
        with torch.enable_grad():
            _run(call, bench, outcome)
    except Exception as error:
        outcome.error = error
    finally:
        torch.set_default_dtype(previous)
    return outcome


def _run(call: Any, bench: Bench, outcome: Outcome) -> None:
    values = Values(call["tensors"], bench)
    args, kwargs = values.build(call["args"]), values.build(call["kwargs"])
    cleared = [values.leaves[index] for index in call.get("cleared", ())]
    if cleared:  # Nothing gave these a gradient, so they have what `zero_grad` leaves.
        torch.optim.SGD(cleared, lr=1).zero_grad()
    outcome.stage = "call"
    state = tensors.random_state()
    with torch.set_grad_enabled(not call.get("no_grad")), contextlib.ExitStack() as stack:
        precision.enter_autocast(stack, call.get("autocast", {}))
        result = _invoke(call["operation"], args, kwargs)
    if kwargs.get("non_blocking") and torch.cuda._initialized:
        torch.cuda.synchronize()
    outcome.random, outcome.inputs = tensors.random_state() != state, values.now()
    if isinstance(result, nn.Module):
        outcome.results, outcome.random = _describe(result), False
    else:
        outcome.results = flatten(result)
    outcome.stage = "backward"
    if not call.get("no_backward"):
        outcome.gradients = _gradients(call, values, outcome)
    outcome.stage = "done"


def _invoke(name: str, args: Any, kwargs: Any) -> Any:
    owner, _, last = name.rpartition(".")
    if name == operations.LEGACY_FUNCTION:
        methods = {"forward": lambda self, x: x * 2, "backward": lambda self, x: x * 2}
        return type("Function", (torch.autograd.Function,), methods)()(torch.ones(1))
    if name == operations.LOAD:
        return _load(*args, **kwargs)
    if name == operations.CLEARED_GRADIENT:
        return args[0].grad
    if name not in operations.METHODS:
        function = operations.resolve(name)
        if last == "topk":  # Unsorted, it promises no order.
            args, kwargs = args[:4], dict(kwargs, sorted=True)
        return function(*args, **kwargs)
    kind = operations.resolve(owner)
    if ".lr_scheduler." in name:
        return _schedule(kind(*args, **kwargs), args[0] if args else kwargs["optimizer"])
    if not isinstance(args[0], kind):
        raise TypeError(f"{name} is not called on a {kind.__name__}")
    return getattr(args[0], last)(*args[1:], **kwargs)


def _load(holds_objects: bool, weights_only: Any = None) -> None:
    """No file of the user's is read: one that is made here stands for it."""
    file = io.BytesIO()
    torch.save(argparse.Namespace() if holds_objects else 0, file)
    file.seek(0)
    options: dict[str, Any] = {} if weights_only is None else {"weights_only": weights_only}
    torch.load(file, **options)


def _schedule(scheduler: Any, optimizer: Any) -> Any:
    rates = []
    with contextlib.suppress(ValueError, ZeroDivisionError):  # Some have an end.
        for _ in range(_SCHEDULE):
            scheduler.step()
            rates.append(optimizer.param_groups[0]["lr"])
    return torch.tensor(rates, dtype=torch.float64)


def _describe(layer: Any) -> "dict[str, Any]":
    """What a new layer starts with. Random values differ anyway, so only their kind is told."""
    found: dict[str, Any] = {}
    if isinstance(layer, nn.ModuleDict):
        return {"the order of its keys": ", ".join(layer.keys())}
    for name, weight in layer.named_parameters():
        some = tensors.sample(weight, 64).tolist()
        if len(some) > 1:
            found[f"the initial {name}"] = f"all {some[0]:g}" if len(set(some)) == 1 else "random"
    return found


def _gradients(call: Any, values: Values, outcome: Outcome) -> "dict[str, Any]":
    produced = list(outcome.results.values())
    if call["operation"] == "operator.setitem":
        produced = values.tensors[:1]
    outputs = [each for each in produced if torch.is_tensor(each) and each.requires_grad]
    if not call.get("gradients"):  # Otherwise what made a copy may now return its argument.
        outputs = [each for each in outputs if each.grad_fn is not None]
    if not call.get("complex_gradients"):
        outputs = [each for each in outputs if each.dtype.is_floating_point]
    outputs = [each for each in outputs if not each.is_sparse]
    wanted = [index for index, leaf in enumerate(values.leaves) if leaf.requires_grad]
    if not (outputs and wanted):
        return {}
    stepped = [values.leaves[index] for index in call.get("stepped", ())]
    for weight in stepped:  # An optimizer moved these between the call and its backward pass.
        weight.grad = torch.zeros_like(weight)
        torch.optim.SGD([weight], lr=1).step()
    inputs = [values.leaves[index] for index in wanted]
    directions = [_direction(call["operation"], each) for each in outputs]
    found = torch.autograd.grad(outputs, inputs, directions, allow_unused=True)
    return {str(wanted[i]): each for i, each in enumerate(found) if each is not None}


def _direction(operation: str, output: Any) -> Any:
    if tensors.is_complex(output) and operation.rpartition(".")[2] in _ANY_PHASE:
        # That of a loss on magnitudes. One that depends on the phase has no gradient.
        return tensors.direction(output) * output.detach()
    return tensors.direction(output, imaginary=True)
