"""Switching the simulation on, and off again with nothing left behind."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from nncompat.simulation import (
    asking,
    compilers,
    devices,
    generators,
    gradients,
    libraries,
    mode,
    processes,
    recurrent,
    runtime,
    saving,
    session,
    streams,
    torchscript,
    typed,
)
from nncompat.simulation.patching import Patches
from nncompat.simulation.session import Simulation

_PARTS = (
    *(runtime, streams, generators, typed, saving, recurrent),
    *(libraries, processes, compilers, torchscript),
)


def _leave_default_device(before: torch.device | None) -> None:
    """A default device that was set to CUDA would make every later factory fail."""
    now = devices.default()
    if now is not None and now != before and now.type == "cuda":
        torch.set_default_device(before)


@contextmanager
def _installed(imports_see_it: bool) -> Iterator[None]:
    patches = Patches()
    for part in _PARTS:
        part.install(patches)
    gradients.install(patches, mode.watching)
    with ExitStack() as stack:
        stack.callback(_leave_default_device, devices.default())
        stack.callback(devices.state.reset)
        stack.callback(asking.forget)
        stack.callback(patches.undo)
        asking.begin(imports_see_it)
        generators.default.manual_seed(torch.initial_seed())
        patches.apply()
        stack.enter_context(compilers.running_eagerly(patches))
        yield


@contextmanager
def running(simulation: Simulation, imports_see_it: bool) -> Iterator[None]:
    with ExitStack() as stack:
        if not session.active:
            stack.enter_context(_installed(imports_see_it))
        session.active.append(simulation)
        stack.callback(session.active.pop)
        stack.enter_context(mode.watching())
        yield
