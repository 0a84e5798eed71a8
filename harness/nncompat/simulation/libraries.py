"""The parts of PyTorch that decide by device in C++, or by means that the mode cannot see."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.parallel import _functions
from torch.utils._pytree import keystr, tree_leaves_with_path
from torch.utils.data import dataloader

from nncompat.simulation import marks, session, strays
from nncompat.simulation.marks import HOST, Place
from nncompat.simulation.patching import Patches


def _group(original: Callable[..., Any], lists: list[list[Any]], with_indices: bool = False) -> Any:
    """Optimizers and gradient clipping sort their tensors by device with this."""
    with torch._C.DisableTorchFunction():
        by_device: dict[torch.device, list[int]] = {}
        for index, tensor in enumerate(lists[0]):
            by_device.setdefault(marks.device_of(tensor), []).append(index)
    groups = {}
    for device, indices in by_device.items():
        chosen = [[tensors[index] for index in indices] if tensors else [] for tensors in lists]
        for (real, dtype), (grouped, positions) in original(chosen, with_indices).items():
            key = device if real.type == "cpu" else real, dtype
            groups[key] = grouped, [indices[position] for position in positions]
    return groups


def _next_batch(original: Callable[..., Any], iterator: Any) -> Any:
    """It is the loop over a loader that should move a batch, not the line that made the data."""
    batch = original(iterator)
    origin = marks.here(HOST).origin
    for path, leaf in tree_leaves_with_path(batch):
        if isinstance(leaf, Tensor) and marks.device_of(leaf) is HOST:
            marks.mark(leaf, Place(HOST, origin, f"batch{keystr(path)}"))
    return batch


def _scatter(target_gpus: Any, chunk_sizes: Any, dim: int, input: Tensor) -> tuple[Tensor]:
    if len(target_gpus) > 1:
        session.current().refuse("more than one GPU")
    return (input.cuda(target_gpus[0]),)


def _gather(target_device: Any, dim: int, *inputs: Tensor) -> Tensor:
    if any(marks.device_of(each) is HOST for each in inputs):
        error = AssertionError("Gather function not implemented for CPU tensors")
        strays.report_call(error, "Use torch.cat, which takes tensors on the CPU too.")
    return torch.cat([torch.atleast_1d(each.to(target_device)) for each in inputs], dim)


def _process_group(
    original: Callable[..., Any], backend: Any = None, *args: Any, **kwargs: Any
) -> Any:
    if backend is None or "nccl" in str(backend).lower():
        session.current().refuse("NCCL")
    return original(backend, *args, **kwargs)


def _profile(original: Callable[..., None], *args: Any, **kwargs: Any) -> None:
    kwargs.pop("use_cuda", None)
    original(*args, **{**kwargs, "use_device": None, "use_cpu": True})


def install(patches: Patches) -> None:
    patches.wrap(torch.autograd.profiler.profile, "__init__", _profile)
    # A loader's worker collates into this.
    patches.wrap(torch.TypedStorage, "_new_shared", lambda new, self, size, **_: new(self, size))
    patches.wrap(torch._C, "_group_tensors_by_device_and_dtype", _group)
    patches.wrap(dataloader._BaseDataLoaderIter, "__next__", _next_batch)
    patches.function(_functions.Scatter, "apply", _scatter)
    patches.function(_functions.Gather, "apply", _gather)
    patches.wrap(torch.distributed, "init_process_group", _process_group)
