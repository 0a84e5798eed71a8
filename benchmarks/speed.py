"""Time each feature beside its peer, in one run: python benchmarks/speed.py [ROW]...

Needs Linux, and the `torch`, `opencl` and `dev` extras.
"""

import multiprocessing
import resource
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

import nncompat
from nncompat import reference
from nncompat.reference import nn

LARGE, SMALL = 33_110_448, 10_000
RNG = np.random.default_rng(0)


@dataclass
class Row:
    work: str
    ours: Callable[[], float]  # Does the work once, and returns the seconds that it took.
    peer_name: str
    peer: Callable[[], float]
    goal: float


def seconds(function: Callable[..., Any], *args: Any, **kwargs: Any) -> float:
    started = time.perf_counter()
    _kept = function(*args, **kwargs)  # Freeing the result is not part of the work.
    return time.perf_counter() - started


def best_times(row: Row) -> tuple[float, float]:
    """The fastest of at least three turns each. They alternate, so both meet the same noise."""
    deadline, turns = time.monotonic() + 3, []
    while len(turns) < 3 or time.monotonic() < deadline:
        turns.append((row.ours(), row.peer()))
    ours, peer = zip(*turns, strict=True)
    return min(ours), min(peer)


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
        goal=10,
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
    """The fastest of four turns. On a virtual machine, the first waits for the host's memory."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return min(pool.starmap(function, [args] * 4))


def flatten(size: int) -> Iterator[Row]:
    """Each side has its own process, or it would be handed the huge pages that the other freed."""
    for layers in (8, 80, 512) if size == LARGE else (8,):
        shape = int((size / layers) ** 0.5), layers
        yield Row(
            f"flatten {size:,} weights and gradients in {2 * layers} tensors",
            partial(in_own_process, time_our_flatten, *shape),
            "parameters_to_vector",
            partial(in_own_process, time_peer_flatten, *shape),
            goal=2,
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
            goal=4,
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
        yield Row(work, partial(seconds, ours), "copy_if", partial(seconds, peer), goal=2)


def worker_memory() -> None:
    with TemporaryDirectory() as folder:
        started = time.perf_counter()
        command = [sys.executable, "-m", "nncompat", "run"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20  # Linux counts in KiB.
    taken = time.perf_counter() - started
    print(f"nncompat run: {taken:.1f} s, largest worker {peak:.2f} GiB (goal: under 2)")


def main(names: list[str]) -> None:
    if not names or "worker" in names:
        worker_memory()  # First: a child's peak memory starts from its parent's.
    for benchmark in (compare, flatten, select_numpy, select_opencl):
        for size in (SMALL, LARGE) if not names or benchmark.__name__ in names else ():
            for row in benchmark(size):
                ours, peer = best_times(row)
                goal = f" (goal: {row.goal}x)" if size == LARGE else ""
                times = f"{ours * 1e3:.3f} ms, {row.peer_name} {peer * 1e3:.3f} ms"
                print(f"{row.work}: {times}: {peer / ours:.1f}x{goal}")


if __name__ == "__main__":
    main(sys.argv[1:])
