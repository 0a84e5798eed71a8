"""A tensor's `.grad`. It is where the tensor is, unless only one of the two has been moved."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from nncompat.simulation import marks, session, strays
from nncompat.simulation.blaming import cause_of
from nncompat.simulation.calls import Arguments, Function, Handler, Keywords
from nncompat.simulation.marks import Place, copied_if_elsewhere, device_of, place_of

_STAYS = "_nncompat_stays"  # On the storage of a gradient that no longer follows its tensor.


def _placed_grad(tensor: Tensor, place: Place) -> Tensor | None:
    if (gradient := tensor.grad) is None:
        return None
    placed = copied_if_elsewhere(gradient, place)
    if placed is gradient or hasattr(marks.holder(gradient), _STAYS):
        return gradient
    tensor.grad = placed
    return placed


def _leave_grad(tensor: Tensor, place: Place) -> None:
    if (gradient := _placed_grad(tensor, place)) is not None:
        setattr(marks.holder(gradient), _STAYS, True)


def _get_grad(func: Function, args: Arguments, kwargs: Keywords) -> Any:
    return _placed_grad(args[0], place_of(args[0]))


def _set_grad(func: Function, args: Arguments, kwargs: Keywords) -> None:
    tensor, gradient = args
    if gradient is not None and (found := device_of(gradient)) is not device_of(tensor):
        error = RuntimeError(
            f"attempting to assign a gradient with device type '{found.type}' "
            f"to a tensor with device type '{device_of(tensor).type}'"
        )
        strays.report(error, cause_of(gradient, f"is set as a .grad on {device_of(tensor)}"))
    func(*args)


def _set_data(func: Function, args: Arguments, kwargs: Keywords) -> None:
    tensor, data = args
    before = place_of(tensor)
    func(*args)
    if device_of(data) is not before.device:
        setattr(marks.holder(data), _STAYS, True)  # It may be a gradient itself.
        if tensor.is_leaf and tensor.requires_grad:
            with torch._C.DisableTorchFunction():
                _leave_grad(tensor, before)
                _leave_graphs(tensor, data, before)


def _leave_graphs(leaf: Tensor, data: Tensor, before: Place) -> None:
    """A forward pass from before the move still sends its gradient to where the leaf was."""
    if type(leaf) not in (Tensor, torch.nn.Parameter) or leaf.layout is not torch.strided:
        return
    if leaf.is_nested or leaf.is_inference():
        return
    with torch.inference_mode(False), torch.enable_grad():
        accumulator: Any = torch.autograd.graph.get_gradient_edge(leaf).node
    accumulator.register_prehook(partial(_before_arrival, leaf, before))
    accumulator.register_hook(partial(_after_arrival, leaf, before))
    # A change of type makes PyTorch give later graphs an accumulator of their own, as a move does.
    leaf.data = data.new_empty(0, dtype=torch.half if data.dtype is torch.float else torch.float)
    leaf.data = data


def _before_arrival(leaf: Tensor, place: Place, gradients: Any) -> None:
    if session.active and leaf.grad is not None and device_of(leaf.grad) is not place.device:
        message = f"a gradient on {place.device} is added to one on {device_of(leaf.grad)}"
        fix = "Move the model before its forward pass, or after its backward pass."
        strays.report_call(RuntimeError(message), fix)


def _after_arrival(leaf: Tensor, place: Place, *gradients: Any) -> None:
    with torch._C.DisableTorchFunction():
        _leave_grad(leaf, place)


HANDLERS: dict[str, Handler] = {
    "_grad": _get_grad,
    "grad=": _set_grad,
    "_grad=": _set_grad,
    "data=": _set_data,
}
BY_FUNCTION: dict[Any, Handler] = {vars(torch._C.TensorBase)["grad"].__get__: _get_grad}
