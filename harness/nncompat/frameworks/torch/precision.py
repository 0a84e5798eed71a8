"""Keeping TF32 out of a cell. It rounds to 10 bits, in some kernels and at some sizes only."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from operator import attrgetter
from typing import Any

import torch

_Setting = tuple[Callable[[], Any], Callable[[Any], None], Any]  # Read, write, and the exact value.


def _flag(path: str, name: str, exact: Any) -> _Setting:
    def write(value: Any) -> None:
        setattr(attrgetter(path)(torch.backends), name, value)

    return partial(attrgetter(f"{path}.{name}"), torch.backends), write, exact


# The older settings come first, as writing one of them overwrites the newer ones.
_SETTINGS = [
    (torch.get_float32_matmul_precision, torch.set_float32_matmul_precision, "highest"),
    _flag("cudnn", "allow_tf32", False),
    *(
        _flag(path, "fp32_precision", "ieee")
        for path in ("cuda.matmul", "mkldnn.matmul", "cudnn.conv", "cudnn.rnn")
    ),
]


@contextmanager
def without_tf32() -> Iterator[None]:
    found = []
    for read, write, exact in _SETTINGS:
        # The newer ones came in 2.9, and once they are used, reading the older ones raises.
        with suppress(AssertionError, AttributeError, RuntimeError):
            found.append((write, read(), exact))
    try:
        for write, _, exact in found:
            write(exact)
        yield
    finally:
        for write, before, _ in found:
            write(before)
