"""Why a stray tensor is where it is: the line to change, and what to change there."""

from typing import NamedTuple

from torch import Tensor, nn
from torch.optim import Optimizer

from nncompat import locations
from nncompat.frameworks.torch import structure
from nncompat.frameworks.torch.trees import tensors_in
from nncompat.locations import Location
from nncompat.simulation import asking, stacks
from nncompat.simulation.marks import CUDA, Place, device_of, place_of

_FOLLOW = (
    "Make it on the device of the tensors that it meets, with device=x.device or .to(x.device)."
)
_MOVE = "Move it with .to(device), and keep the result: a tensor's .to() does not act in place."


class Cause(NamedTuple):
    message: str
    fix: str
    at: Location | None = None  # By default, the line that failed.
    module: str | None = None
    role: str = ""


def show(at: Location | None) -> str:
    return f"{locations.display(at.file)}:{at.line}" if at else "a line outside your code"


def _running_modules() -> list[nn.Module]:
    """Outermost first."""
    calls = [frame for frame in stacks.frames() if frame.f_code.co_name == "_call_impl"]
    found = (frame.f_locals.get("self") for frame in reversed(calls))
    return [module for module in found if isinstance(module, nn.Module)]


def _kept_as(model: nn.Module, place: Place) -> tuple[str, bool] | None:
    """The path at which the model keeps the tensor, and whether it is registered there."""
    registered = dict((*model.named_parameters(), *model.named_buffers()))
    held = (registered | structure.held_tensors(model)).items()
    path = next((path for path, tensor in held if place_of(tensor) is place), None)
    if path is None or path in registered:
        return (path, True) if path else None
    # For a tensor inside a list or a dict, that container is the attribute.
    attributes = structure.attributes(model)
    return next(key for key in structure.prefixes(path) if key in attributes), False


def made_at(place: Place) -> Location | None:
    """A library's line, if one call to it both made and met the tensor. Else the caller's."""
    own, now = stacks.own_step(place.origin), stacks.capture()
    if own and own != place.origin[0] and own in now[1:]:
        made_in, met_in = (stack[stack.index(own) - 1] for stack in (place.origin, now))
        if (made_in.file, made_in.function) == (met_in.file, met_in.function):
            return place.origin[0].at
    return own.at if own else None


def _built_at(module: nn.Module, stray: Tensor) -> Location | None:
    """The line that called the module's constructor, which its weights' origins have in common."""
    origin = place_of(stray).origin
    shared = set(origin).intersection(*(place_of(weight).origin for weight in module.parameters()))
    own = {f"{kind.__qualname__}.__init__" for kind in type(module).__mro__}
    inside = [index for index, step in enumerate(origin) if step.function in own]
    outside = origin[max(inside, default=-1) + 1 :]
    step = stacks.own_step(tuple(step for step in outside if step in shared))
    return step.at if step else None


def _unmoved(modules: list[nn.Module], stray: Tensor) -> nn.Module | None:
    """The outermost running module that has the stray among its weights, all of them beside it."""
    for module in modules:
        kept = _kept_as(module, place_of(stray))
        if kept and kept[1] and all(device_of(w) is device_of(stray) for w in module.parameters()):
            return module
    return None


def _is_optimizer_state(stray: Tensor) -> bool:
    running = (
        frame.f_locals.get("self") for frame in stacks.frames() if "step" in frame.f_code.co_name
    )
    states = [each.state.values() for each in running if isinstance(each, Optimizer)]
    kept = tensors_in(value for each in states for state in each for value in state.values())
    return any(place_of(tensor) is place_of(stray) for tensor in kept)


def cause_of(stray: Tensor, meeting: str) -> Cause:
    place, modules = place_of(stray), _running_modules()
    at, device = made_at(place), place.device
    path, is_registered = (_kept_as(modules[0], place) if modules else None) or (None, False)
    if path and not is_registered:
        message = f"{path} is a plain attribute, so it stays on {device}, and {meeting}"
        fix = "Register it with register_buffer(name, tensor, persistent=False), so that it moves."
        return Cause(message, fix, at, path)
    if (module := _unmoved(modules, stray)) is not None:
        name = type(module).__name__
        message = f"this {name} is on {device}, where its tensor {meeting}"
        return Cause(
            message, "Move the module with .to(device).", _built_at(module, stray), None, name
        )
    if _is_optimizer_state(stray):
        message = f"the optimizer's state is on {device}, and {meeting}"
        return Cause(message, "Move the model before its optimizer is made or loaded.")
    if device is CUDA and (asked := asking.asked_before(place.origin)):
        message = f"the tensor made at {show(at)} goes to CUDA because there is one, and {meeting}"
        return Cause(message, _FOLLOW, asked, path)
    subject = place.role or path or ("a tensor made here" if at else "a tensor")
    fix = _MOVE if place.role or not at else _FOLLOW
    return Cause(f"{subject} is on {device}, and {meeting}", fix, at, path, place.role)
