"""A row of the speed benchmark, and how it is timed."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass
class Row:
    work: str
    ours: Callable[[], float]  # Does the work once, and returns the seconds that it took.
    peer_name: str
    peer: Callable[[], float]
    goal: float | None = None  # The speed-up to reach. Small inputs have none.
    turns: int = 3  # At least. A goal that is within the noise needs more.


def seconds(function: Callable[..., Any], *args: Any, **kwargs: Any) -> float:
    started = time.perf_counter()
    _kept = function(*args, **kwargs)  # Freeing the result is not part of the work.
    return time.perf_counter() - started


def best_times(row: Row) -> tuple[float, float]:
    """Each side's fastest turn. They alternate, so both meet the same noise."""
    deadline, turns = time.monotonic() + 3, []
    while len(turns) < row.turns or time.monotonic() < deadline:
        turns.append((row.ours(), row.peer()))
    ours, peer = zip(*turns, strict=True)
    return min(ours), min(peer)
