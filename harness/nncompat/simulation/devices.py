"""The simulated machine's devices, and the names that they go by."""

import os
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._device import DeviceContext

from nncompat.simulation import session, strays
from nncompat.simulation.marks import CUDA, HOST, OTHER

CudaError: type[RuntimeError] = getattr(torch, "AcceleratorError", RuntimeError)


@dataclass
class _State:
    is_used: bool = False
    is_forked: bool = False  # From a process that had used CUDA.
    has_default_type: bool = False  # Set by `set_default_tensor_type` to a CUDA one.
    sync_debug_mode: int = 0  # At 2, making the host wait for the device is an error.

    def reset(self) -> None:
        self.is_used = self.has_default_type = False
        self.sync_debug_mode = 0


state = _State()
os.register_at_fork(after_in_child=lambda: setattr(state, "is_forked", state.is_used))


def check_process() -> None:
    state.is_used = True
    if state.is_forked:
        error = CudaError("Cannot re-initialize CUDA in forked subprocess")
        fix = "Keep a dataset's tensors on the CPU and move each batch, or set num_workers=0."
        strays.report_call(error, fix)
        state.is_forked = False  # It keeps going, and once is enough.


def synchronise() -> None:
    """The host waits for the device."""
    if state.sync_debug_mode == 2:
        fix = "Keep the value on the device, or do this outside set_sync_debug_mode('error')."
        strays.report_call(RuntimeError("called a synchronizing CUDA operation"), fix)


def accelerator() -> torch.device:
    """What a bare index stands for."""
    return OTHER if session.current().home is OTHER else CUDA


def is_accelerator(spec: Any) -> bool:
    return isinstance(spec, int) or torch.device(spec).type in ("cuda", "xpu")


def named(spec: Any) -> torch.device:
    """As `torch.device(spec)`, which refuses an index on a machine with no accelerator."""
    if isinstance(spec, int):
        if spec < 0:
            raise RuntimeError("Device index must not be negative")
        return torch.device(accelerator().type, spec)
    return torch.device(spec)


def resolve(spec: Any) -> torch.device | None:
    """The device that `spec` names. None if it is a real one, such as "meta"."""
    device = named(spec)
    if device.type == "cpu":
        return HOST
    if device.type not in ("cuda", accelerator().type):
        return None
    if device.index:
        fix = "Use cuda:0, or choose the GPU with CUDA_VISIBLE_DEVICES. The simulation has one."
        strays.report_call(CudaError("CUDA error: invalid device ordinal"), fix)
    check_process()
    return CUDA if device.type == "cuda" else OTHER


def default() -> Any:
    """What `set_default_device` chose. Its mode is at the bottom, and so comes after this one."""
    if torch._C._len_torch_function_stack():
        bottom = torch._C._get_function_stack_at(0)
        if isinstance(bottom, DeviceContext):
            return bottom.device
    return None
