"""The settings that decide how coarsely PyTorch computes: TF32 and autocast."""

import contextlib
import functools
import warnings
from typing import Any

import torch

from .draws import patch

HALVES = ("float16", "bfloat16")
_SHORTCUTS = {
    "cudnn.allow_tf32": False,
    "cudnn.benchmark": False,
    "cuda.matmul.allow_tf32": False,
    "cuda.matmul.allow_fp16_accumulation": False,
    "cuda.matmul.allow_fp16_reduced_precision_reduction": False,
    "cuda.matmul.allow_bf16_reduced_precision_reduction": False,
    # Since 2.9, what the flags above have switched off inherits from these.
    "fp32_precision": "none",
    "cudnn.fp32_precision": "none",
}


def coarsest(types: Any) -> str:
    """Of the half-precision types among these names, if there are any."""
    return min(set(types).intersection(HALVES), default="")


def make_full() -> None:
    """For the rest of the process. TF32 keeps 10 bits, and which kernels use it varies."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if hasattr(torch, "set_float32_matmul_precision"):
            torch.set_float32_matmul_precision("highest")
        for path, value in _SHORTCUTS.items():
            *owners, name = path.split(".")
            with contextlib.suppress(AttributeError, AssertionError):  # Not in this release.
                setattr(functools.reduce(getattr, owners, torch.backends), name, value)
    # cuDNN's attention reuses the plan of the script's own backward pass, and so misreads a
    # gradient that is laid out otherwise. The plain kernel takes whatever no other one does.
    switches: Any = getattr(torch.backends, "cuda", None)
    if hasattr(switches, "enable_cudnn_sdp"):
        switches.enable_cudnn_sdp(False)
        switches.enable_math_sdp(True)


def autocast_state() -> "dict[str, str]":
    """The type that autocast gives, for each kind of device that it is on for."""
    if hasattr(torch, "get_autocast_dtype"):  # Since 2.4.
        kinds = [kind for kind in ("cpu", "cuda") if torch.is_autocast_enabled(kind)]
        return {kind: str(torch.get_autocast_dtype(kind))[6:] for kind in kinds}
    state = {}
    if getattr(torch, "is_autocast_enabled", bool)():  # Since 1.6.
        state["cuda"] = str(getattr(torch, "get_autocast_gpu_dtype", lambda: torch.half)())[6:]
    if getattr(torch, "is_autocast_cpu_enabled", bool)():
        state["cpu"] = str(torch.get_autocast_cpu_dtype())[6:]
    return state


def enter_autocast(stack: Any, state: "dict[str, str]") -> None:
    """Put autocast in just this state, until `stack` is closed."""
    for kind in {*autocast_state(), *state}:
        if hasattr(torch, "autocast"):  # Since 1.10.
            dtype = getattr(torch, state[kind]) if kind in state else None
            options: Any = {"dtype": dtype} if dtype else {"enabled": False}
            stack.enter_context(torch.autocast(kind, **options))
        else:
            stack.enter_context(torch.cuda.amp.autocast(kind in state))


def forbid_autocast(stack: Any) -> None:
    """Until `stack` is closed, no code can switch it on."""
    enter_autocast(stack, {})
    for name in vars(torch).keys() & {"set_autocast_enabled", "set_autocast_cpu_enabled"}:
        patch(stack, torch, name, functools.partial(_switch_off, getattr(torch, name)))


def _switch_off(switch: Any, *args: Any) -> None:
    switch(*args[:-1], False)
