"""The rows about arrays: comparing, flattening, selecting and a recurrent training step."""

import multiprocessing
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

import nncompat
from _timing import Row, seconds
from nncompat import reference
from nncompat.reference import nn

LARGE, SMALL = 33_110_448, 10_000
RNG = np.random.default_rng(0)


def compare(size: int) -> Iterator[Row]:
    expected = RNG.normal(size=size).astype(np.float32)
    # Equal arrays are the easy case. These differ everywhere, by more than the absolute tolerance.
    actual = expected * np.float32(1 + 1e-4)
    assert nncompat.compare(actual, expected, rtol=1e-3, atol=1e-5)
    yield Row(
        f"compare {size:,} floats",
        partial(seconds, nncompat.compare, actual, expected, rtol=1e-3, atol=1e-5),
        "assert_allclose",
        partial(seconds, np.testing.assert_allclose, actual, expected, rtol=1e-3, atol=1e-5),
        goal=10 if size == LARGE else None,
    )
    tracemalloc.start()
    nncompat.compare(actual, expected, rtol=1e-3, atol=1e-5)
    print(f"  extra memory: {tracemalloc.get_traced_memory()[1] / 2**20:.1f} MiB (goal: under 32)")
    tracemalloc.stop()


def time_our_flatten(width: int, layers: int) -> float:
    model = nn.Sequential(*(nn.Linear(width, width).float() for _ in range(layers)))
    _alive = [tensor.whole() for tensor in model.all_tensors()]  # As the peer's stay alive.
    return seconds(model.get_parameters)


def time_peer_flatten(width: int, layers: int) -> float:
    model = torch.nn.Sequential(*(torch.nn.Linear(width, width) for _ in range(layers)))
    for weight in model.parameters():
        weight.grad = torch.ones_like(weight)
    to_vector = torch.no_grad()(torch.nn.utils.parameters_to_vector)
    return seconds(
        lambda: (to_vector(model.parameters()), to_vector(w.grad for w in model.parameters()))
    )


def in_own_process(function: Callable[..., float], *args: Any) -> float:
    """The fastest of eight turns. On a virtual machine, the first few wait for memory."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return min(pool.starmap(function, [args] * 8))


def flatten(size: int) -> Iterator[Row]:
    """Each side has its own process, or it would be handed the huge pages that the other freed."""
    for layers in (8, 80, 512) if size == LARGE else (8,):
        shape = int((size / layers) ** 0.5), layers
        yield Row(
            f"flatten {size:,} weights and gradients in {2 * layers} tensors",
            partial(in_own_process, time_our_flatten, *shape),
            "parameters_to_vector",
            partial(in_own_process, time_peer_flatten, *shape),
            goal=2 if size == LARGE else None,
        )


def masks(size: int) -> Iterator[tuple[str, Any, Any]]:
    values = RNG.normal(size=size).astype(np.float32)
    for share in (0.01, 0.5, 0.99) if size == LARGE else (0.5,):
        yield f"{share:.0%} of {size:,}", values, RNG.random(size) < share


def select_numpy(size: int) -> Iterator[Row]:
    for name, values, mask in masks(size):
        ours, peer = reference.tensor([values, mask]), [*map(torch.from_numpy, (values, mask))]
        assert nncompat.compare(ours[0].masked_select(ours[1]), torch.masked_select(*peer))
        yield Row(
            f"masked select on NumPy, {name}",
            partial(seconds, ours[0].masked_select, ours[1]),
            "torch.masked_select",
            partial(seconds, torch.masked_select, *peer),
            goal=4 if size == LARGE else None,
        )


def select_opencl(size: int) -> Iterator[Row]:
    import pyopencl
    from pyopencl.algorithm import copy_if
    from pyopencl.array import to_device

    queue = pyopencl.CommandQueue(pyopencl.create_some_context(interactive=False))
    for name, values, mask in masks(size):
        tensors = reference.tensor([values, mask], "opencl")
        arrays = to_device(queue, values), to_device(queue, mask.view(np.uint8))

        def ours(tensors: Any = tensors) -> Any:
            selected = tensors[0].masked_select(tensors[1])
            return selected, selected[-1].item()  # Reading an element waits for the kernels.

        def peer(arrays: Any = arrays) -> Any:
            out, count, _ = copy_if(arrays[0], "mask[i]", extra_args=[("mask", arrays[1])])
            return out[: int(count.get())]

        assert nncompat.compare(ours()[0], peer().get())
        work = f"masked select on OpenCL, {name}"
        yield Row(
            work,
            partial(seconds, ours),
            "copy_if",
            partial(seconds, peer),
            goal=2 if size == LARGE else None,
        )


def select_cupy(size: int) -> Iterator[Row]:
    try:
        reference.get_backend("cupy")
    except reference.BackendUnavailable as error:
        print(f"masked select on CuPy: not run ({error.reason})")
        return
    import cupy

    def waited(select: Callable[..., Any], *args: Any) -> float:
        return seconds(lambda: (select(*args), cupy.cuda.Device().synchronize()))

    for name, values, mask in masks(size):
        tensor, kept = reference.tensor([values, mask], "cupy")
        peers = {"CuPy's indexing": (cupy.asarray, 2)}
        if torch.cuda.is_available():
            peers["PyTorch's indexing"] = partial(torch.as_tensor, device="cuda"), 1
        for peer_name, (upload, goal) in peers.items():
            ours = partial(waited, tensor.masked_select, kept)
            peer = partial(waited, upload(values).__getitem__, upload(mask))
            goal = goal if size == LARGE else None
            yield Row(f"masked select on CuPy, {name}", ours, peer_name, peer, goal)


def lstm(size: int) -> Iterator[Row]:
    """The peer is the same cell, written out in PyTorch and differentiated by autograd."""
    steps, batch, units = (35, 64, 512) if size == LARGE else (10, 4, 16)
    values = RNG.normal(size=(steps, batch, units)).astype(np.float32)
    layer, x = nn.SeqLSTM(units, units).float(), reference.tensor(values)
    weight, bias = (torch.tensor(w.numpy(), requires_grad=True) for w in (layer.weight, layer.bias))
    sequence = torch.tensor(values, requires_grad=True)

    def ours() -> None:
        layer.zero_grad_parameters()
        layer.forward(x)
        layer.backward(x, x)
        layer.update_parameters(1e-6)

    def peer() -> None:
        weight.grad = bias.grad = sequence.grad = None
        outputs, hidden, cell = [], torch.zeros(batch, units), torch.zeros(batch, units)
        for step in sequence:
            write, keep, emit, new = torch.addmm(bias, torch.cat([step, hidden], 1), weight).chunk(
                4, 1
            )
            cell = keep.sigmoid() * cell + write.sigmoid() * new.tanh()
            outputs.append(hidden := emit.sigmoid() * cell.tanh())
        torch.stack(outputs).backward(sequence.detach())
        with torch.no_grad():
            for parameter in weight, bias:
                parameter.sub_(parameter.grad, alpha=1e-6)

    ours(), peer()
    assert nncompat.compare(layer.weight.grad, weight.grad, rtol=1e-3, atol=1e-3)
    work = f"LSTM training step, {steps} steps of {batch}x{units}"
    goal = 1 if size == LARGE else None
    yield Row(work, partial(seconds, ours), "eager PyTorch", partial(seconds, peer), goal)
