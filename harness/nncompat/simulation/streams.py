"""Streams and events. All work is done at once, so they only keep time and know each other."""

import threading
import time
from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch

from nncompat.simulation import devices, session, strays
from nncompat.simulation.marks import CUDA
from nncompat.simulation.patching import Patches


def _nothing(*args: Any, **kwargs: Any) -> None:
    pass


class Event:
    def __init__(self, enable_timing: bool = False, *args: Any, **kwargs: Any) -> None:
        self._is_timed, self._time = enable_timing, 0.0

    def record(self, stream: Any = None) -> None:
        self._time = time.perf_counter()

    def elapsed_time(self, end_event: "Event") -> float:
        if not all(event._is_timed and event._time for event in (self, end_event)):
            error = ValueError("Both events must be made with enable_timing=True, and recorded")
            strays.report_call(error, "Make each with enable_timing=True, and call record() on it.")
        return 1000 * (end_event._time - self._time)

    def query(self) -> bool:
        return True

    wait = synchronize = _nothing


class Stream:
    device, device_index, cuda_stream = CUDA, 0, 0

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._outer: list[Stream] = []

    def __enter__(self) -> "Stream":
        self._outer.append(_current.stream)
        _current.stream = self
        return self

    def __exit__(self, *exception: object) -> None:
        _current.stream = self._outer.pop()

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record()
        return event

    def query(self) -> bool:
        return True

    @staticmethod
    def priority_range() -> tuple[int, int]:
        return 0, -3

    def is_capturing(self) -> bool:
        return False

    wait_event = wait_stream = synchronize = _nothing


class _Current(threading.local):
    stream = Stream()


_current = _Current()


def _record_stream(tensor: torch.Tensor, stream: Any) -> None:
    if tensor.is_cpu:
        error = NotImplementedError("Could not run 'aten::record_stream' on a CPU tensor")
        strays.report_call(error, "Call it only on a tensor that is on the GPU.")


def _on_any_device(real: type, kind: type, /, device: Any = None, *args: Any, **kwargs: Any) -> Any:
    """`torch.Stream` and `torch.Event`, which are for the accelerator unless they are told."""
    is_simulated = device is None or devices.is_accelerator(device)
    return kind(*args, **kwargs) if is_simulated else real(device, *args, **kwargs)


def _set_sync_debug_mode(debug_mode: int | str) -> None:
    modes = {"default": 0, "warn": 1, "error": 2}
    devices.state.sync_debug_mode = modes[debug_mode] if isinstance(debug_mode, str) else debug_mode
    if devices.state.sync_debug_mode == 2:
        judged = "reading values, blocking moves, nonzero, masked_select and unique"
        session.current().note(f"Of the calls that synchronize, only {judged} were judged.")


def install(patches: Patches) -> None:
    cuda, _current.stream = torch.cuda, _Current.stream
    for owner in cuda, getattr(torch, "accelerator", SimpleNamespace()):
        patches.answer(owner, "default_stream", _Current.stream)
        patches.function(owner, "current_stream", lambda device=None: _current.stream)
        patches.function(owner, "set_stream", lambda stream: setattr(_current, "stream", stream))
    patches.function(cuda, "stream", lambda stream: stream or nullcontext())
    patches.function(cuda, "set_sync_debug_mode", _set_sync_debug_mode)
    patches.function(cuda, "get_sync_debug_mode", lambda: devices.state.sync_debug_mode)
    patches.function(torch.Tensor, "record_stream", _record_stream)
    for name, kind in ("Stream", Stream), ("Event", Event):
        patches.value(cuda, name, kind)
        patches.constructor(torch, name, partial(_on_any_device, getattr(torch, name), kind), kind)
