"""Threads for large array loops. NumPy releases the GIL, so they run side by side."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

# These loops are bound by memory bandwidth, which a few threads saturate.
THREADS = min(4, os.cpu_count() or 1)
MIN_ELEMENTS = 1 << 20


def thread_map(function: Callable[[T], R], items: Sequence[T], elements: int) -> list[R]:
    """Map `function` over `items`, on threads if the job has enough `elements` to repay them."""
    if elements < MIN_ELEMENTS or len(items) < 2:
        return [function(item) for item in items]

    def run_share(bounds: tuple[int, int]) -> list[R]:
        return [function(item) for item in items[slice(*bounds)]]

    with ThreadPoolExecutor(THREADS) as pool:
        shares = pool.map(run_share, split(len(items), 2 * THREADS))
        return [result for share in shares for result in share]


def split(size: int, parts: int) -> list[tuple[int, int]]:
    """Cut `range(size)` into at most `parts` non-empty (start, stop) pieces."""
    step = max(1, -(-size // parts))
    return [(start, min(start + step, size)) for start in range(0, size, step)]
