"""What the GPU would raise. It is raised, or becomes a finding at the line that caused it."""

import os
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from nncompat import locations
from nncompat.locations import Location
from nncompat.results import Finding
from nncompat.simulation import session, stacks
from nncompat.simulation.blaming import Cause, cause_of, show
from nncompat.simulation.marks import CUDA, HOST, Place, device_of, place_of

_EXPECTED = "Code that runs on the CPU runs on a GPU too."
_process = os.getpid()


def report(error: Exception, *causes: Cause) -> None:
    """Returns only if the simulation keeps going."""
    simulation, stack = session.current(), stacks.capture()
    failed_at = stack[0].at if stack else None
    # A forked child has no way to pass a finding on, except the one that an exception takes.
    is_heard = simulation.on_finding is not None or os.getpid() == _process
    is_probe = bool(stack) and stacks.expects(stack[0], type(error).__name__)
    if simulation.keep_going and is_probe:
        simulation.note(f"{show(failed_at)} raises on a GPU, and catches the error: {error}")
    if not (simulation.keep_going and is_heard) or is_probe:
        for cause in causes:
            error.add_note(f"nncompat: {show(cause.at or failed_at)}: {cause.message}. {cause.fix}")
        error.is_simulated = True  # type: ignore[attr-defined]
        raise error
    for cause in causes:
        at = cause.at or failed_at
        other = failed_at if failed_at != at else None
        finding = Finding(
            kind="device",
            message=cause.message,
            expected=_EXPECTED,
            file=at and locations.display(at.file),
            line=at and at.line,
            failed_file=other and locations.display(other.file),
            failed_line=other and other.line,
            module=cause.module,
            blames="module" if cause.module else "line" if at else "model",
            fix=cause.fix,
        )
        simulation.add((at, cause.role if at else cause.message), finding)


def report_call(error: Exception, fix: str, at: Location | None = None) -> None:
    """For a call that is wrong in itself."""
    message = f"on a GPU it raises {type(error).__name__}: {error}"
    report(error, Cause(message, fix, at, role=fix))  # Its line may make a stray tensor as well.


def report_in_backward(
    results: Sequence[Tensor], error: Exception, fix: str, stack: stacks.Stack
) -> None:
    """For results that a GPU computes, and refuses to differentiate."""

    def refuse(gradients: Any) -> None:
        if session.active:
            report_call(error, fix, stack[0].at if stack else None)

    for result in results:
        if result.grad_fn is not None:
            result.grad_fn.register_prehook(refuse)


def report_mixed(what: str, tensors: list[Tensor], message: str | None = None) -> Place:
    """Blames those that are not where the rest of the program is. Returns that place."""
    places = [place_of(tensor) for tensor in tensors]
    simulation = session.current()
    home = simulation.home or CUDA
    right = min(places, key=lambda place: (place.device is not home, place.device is not HOST))
    wrong = [
        t for t, place in zip(tensors, places, strict=True) if place.device is not right.device
    ]
    # Finding a cause searches the model, and each of its layers may have the same stray.
    encounter = stacks.capture(1), *((p.origin, p.role) for p in map(place_of, wrong)), right.device
    if encounter in simulation.causes:
        return right
    first, second = sorted(map(str, (right.device, device_of(wrong[0]))), key="cpu".__eq__)
    error = RuntimeError(
        message
        or "Expected all tensors to be on the same device, but found at least two devices, "
        f"{first} and {second}!"
    )
    meeting = f"meets one on {right.device} in {what}"
    report(error, *dict.fromkeys(cause_of(tensor, meeting) for tensor in wrong))
    simulation.causes.add(encounter)
    return right
