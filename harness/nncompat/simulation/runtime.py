"""`torch.cuda` and `torch.accelerator`, for a machine with one GPU that is never busy."""

import uuid
from collections import defaultdict
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch

from nncompat.simulation import asking, devices, session, strays
from nncompat.simulation.patching import Patches

NAME = "Simulated CUDA device"
_MEMORY, _IN_USE = 80 << 30, 2 << 20  # Not none, as code divides by it.
_PROPERTIES = SimpleNamespace(
    name=NAME,
    major=9,
    minor=0,
    total_memory=_MEMORY,
    multi_processor_count=132,
    warp_size=32,
    max_threads_per_multi_processor=2048,
    shared_memory_per_block=48 << 10,
    regs_per_multiprocessor=1 << 16,
    L2_cache_size=50 << 20,
    uuid=uuid.UUID(int=0),
    is_integrated=0,
    is_multi_gpu_board=0,
)
_USAGE = ("memory_allocated", "memory_reserved", "memory_cached")
_STATISTICS = [
    f"{kind}_bytes.all.{when}"
    for kind in ("allocated", "reserved", "active")
    for when in ("current", "peak", "allocated", "freed")
]
_NO_EFFECT = (
    *("empty_cache", "init", "_lazy_init", "ipc_collect", "_sleep"),
    *("reset_peak_memory_stats", "reset_accumulated_memory_stats", "reset_max_memory_allocated"),
    *("reset_max_memory_cached", "set_per_process_memory_fraction"),
)
_REFUSED = {
    "CUDAGraph": "a CUDA graph",
    "graph": "a CUDA graph",
    "graph_pool_handle": "a CUDA graph",
    "make_graphed_callables": "a CUDA graph",
    "cudart": "a direct call to the CUDA runtime",
    "caching_allocator_alloc": "a direct call to the CUDA allocator",
    "_compile_kernel": "a custom CUDA kernel",
}


def _read_memory(reading: Any, /, *args: Any, **kwargs: Any) -> Any:
    session.current().read_memory = True
    return reading


def _select(device: Any) -> int:
    """Choosing the current device only has to name one that exists."""
    if device is not None and not (isinstance(device, int) and device < 0):
        devices.resolve(device)
    return 0


def _set_device(device: Any) -> None:
    if not isinstance(device, int) and torch.device(device).type != "cuda":
        error = ValueError(f"Expected a cuda device, but got: {device}")
        strays.report_call(error, "Call it only for a CUDA device.")
    _select(device)


def _about_device(answer: Any, /, device: Any = None) -> Any:
    if device is not None:
        _set_device(getattr(device, "idx", device))  # It may be a `torch.cuda.device`.
    return answer


def install(patches: Patches) -> None:
    cuda = torch.cuda
    accelerator: Any = getattr(torch, "accelerator", SimpleNamespace())
    for owner in cuda, accelerator:
        patches.wrap(owner, "is_available", asking.answering(True))
        patches.wrap(owner, "device_count", asking.answering(1))
    patches.wrap(accelerator, "current_accelerator", asking.answering(torch.device("cuda")))
    patches.wrap(torch._C, "_get_accelerator", asking.answering(torch.device("cuda")))
    patches.wrap(cuda, "is_bf16_supported", asking.answering(True))
    patches.wrap(cuda, "is_tf32_supported", asking.answering(True))
    patches.wrap(torch.backends.cuda, "is_built", asking.answering(True))
    cudnn = vars(torch.backends.cudnn)["m"]  # The module behind the object that stands for it.
    patches.wrap(cudnn, "is_available", asking.answering(True))
    patches.answer(cudnn, "_init", True)
    patches.answer(cudnn, "version", 90000)
    patches.value(torch._C, "_cuda_get_cudnn_benchmark_limit", lambda: 10)
    patches.value(torch._C, "_cuda_set_cudnn_benchmark_limit", lambda limit: None)
    answers: dict[str, Any] = {
        **dict.fromkeys(_NO_EFFECT),
        **dict.fromkeys(("current_device", "current_device_index", "current_device_idx"), 0),
        "is_current_stream_capturing": False,
        "memory_summary": f"{NAME}: memory is not tracked.",
        "utilization": 0,
        "get_arch_list": ["sm_90"],
    }
    for name, answer in answers.items():
        for owner in cuda, accelerator:
            patches.answer(owner, name, answer)
    readings: dict[str, Any] = {
        **dict.fromkeys((*_USAGE, *(f"max_{name}" for name in _USAGE)), _IN_USE),
        **dict.fromkeys(("mem_get_info", "get_memory_info"), (_MEMORY - _IN_USE, _MEMORY)),
        "memory_stats": defaultdict(lambda: _IN_USE, dict.fromkeys(_STATISTICS, _IN_USE)),
    }
    for name, reading in readings.items():
        for owner in cuda, accelerator:
            patches.function(owner, name, partial(_read_memory, reading))
    patches.value(torch.version, "cuda", torch.version.cuda or "12.8")
    for name, answer in {
        "synchronize": None,
        "get_device_name": NAME,
        "get_device_properties": _PROPERTIES,
        "get_device_capability": (_PROPERTIES.major, _PROPERTIES.minor),
    }.items():
        patches.function(cuda, name, partial(_about_device, answer))
    patches.function(accelerator, "synchronize", partial(_about_device, None))
    patches.function(cuda, "is_initialized", lambda: devices.state.is_used)
    for name in "set_device", "set_device_index", "set_device_idx":
        for owner in cuda, accelerator:
            patches.function(owner, name, _set_device)
    for name in "_exchange_device", "_maybe_exchange_device":
        patches.function(cuda, name, _select)
    for name in "_accelerator_exchangeDevice", "_accelerator_maybeExchangeDevice":
        patches.function(torch._C, name, _select)
    for name in "range_push", "range_pop", "range_start", "range_end", "mark":
        patches.answer(cuda.nvtx, name, 0)
    for name in "start", "stop":
        patches.answer(cuda.profiler, name, None)
    patches.value(cuda, "_initialized", True)  # Or checkpointing would not restore the generator.
    for name, what in _REFUSED.items():
        is_class = isinstance(getattr(cuda, name, None), type)
        owner, attribute = (getattr(cuda, name), "__new__") if is_class else (cuda, name)
        patches.function(
            owner, attribute, lambda *_, what=what, **__: session.current().refuse(what)
        )
