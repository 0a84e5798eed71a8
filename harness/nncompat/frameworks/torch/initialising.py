"""Building a model again without drawing its random weights again.

Every case builds the model, and drawing takes ten times as long as copying. A fill depends only on
its arguments and the generator's state, so a copy of its values and of the next state is exact.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from torch import Tensor

_FILLS = ("uniform_", "normal_")
_LEAST_ELEMENTS = 1 << 13
_MOST_BYTES = 512 << 20


class _Drawn(NamedTuple):
    values: Tensor
    state_after: Tensor


_last_build: dict[Hashable, _Drawn] = {}


def _can_copy(tensor: Tensor, arguments: list[Any]) -> bool:
    return (
        type(tensor) in (Tensor, torch.nn.Parameter)
        and all(type(value) in (int, float, type(None)) for value in arguments)  # No generator.
        and not (torch._C._is_tracing() or (tensor.requires_grad and torch.is_grad_enabled()))
        and tensor.is_cpu
        and tensor.layout is torch.strided
        and tensor.numel() >= _LEAST_ELEMENTS
        and tensor.is_contiguous()
    )


class _Build:
    def __init__(self) -> None:
        self.drawn: dict[Hashable, _Drawn] = {}
        self.room = _MOST_BYTES

    def finish(self) -> None:
        _last_build.clear()
        _last_build.update(self.drawn)
        self.drawn.clear()  # A function mode may keep the patches, and with them this build.

    def copying(self, fill: Callable[..., Tensor]) -> Callable[..., Tensor]:
        @wraps(fill)
        def fill_or_copy(tensor: Tensor, *args: Any, **kwargs: Any) -> Tensor:
            if not _can_copy(tensor, [*args, *kwargs.values()]):
                return fill(tensor, *args, **kwargs)
            generator = torch.default_generator
            with torch._C.DisableTorchFunction():
                state = generator.get_state().numpy().tobytes()
                key = fill, tensor.shape, tensor.dtype, args, tuple(kwargs.items()), state
                if known := _last_build.pop(key, None):
                    tensor.copy_(known.values)
                    generator.set_state(known.state_after)
                else:
                    fill(tensor, *args, **kwargs)
                self.room -= tensor.numel() * tensor.element_size()
                if self.room >= 0:
                    self.drawn[key] = known or _Drawn(tensor.clone(), generator.get_state())
            return tensor

        return fill_or_copy


@contextmanager
def copying_the_last_build() -> Iterator[None]:
    build = _Build()
    with ExitStack() as stack:
        stack.callback(build.finish)
        for name in _FILLS:
            stack.enter_context(patch.object(Tensor, name, build.copying(getattr(Tensor, name))))
        yield
