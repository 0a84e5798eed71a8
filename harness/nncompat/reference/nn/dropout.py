"""Dropping activations, and dropping weights."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from nncompat.reference.nn.module import Call, Module
from nncompat.reference.parameter import Parameter
from nncompat.reference.random import bernoulli
from nncompat.reference.tensors import Tensor
from nncompat.reference.values import Value


def check_probability(p: float) -> float:
    if not 0 <= p < 1:
        raise ValueError(f"the probability of dropping is at least 0 and below 1, not {p}")
    return p


class Dropout(Module):
    """Scales up in training. With `v1`, as early Torch7 did, it scales down in evaluation.

    With `mono`, every sample of a batch gets the same mask.
    """

    mono = False

    def __init__(self, p: float = 0.5, v1: bool = False, mono: bool = False) -> None:
        self.p = check_probability(p)
        self.v1 = v1
        self.mono = mono

    def update_output(self, input: Tensor) -> tuple[Tensor, Tensor | float | None]:
        if not self.p or not (self.train or self.v1):
            return input, None
        scale: Tensor | float = 1 - self.p
        if self.train:
            shape = (1, *input.shape[1:]) if self.mono else input.shape
            scale = bernoulli(input, shape, 1 - self.p) / (1 if self.v1 else 1 - self.p)
        return input * scale, scale

    def update_gradients(self, input: Tensor, grad_output: Tensor, saved: Any) -> Tensor:
        return grad_output if saved is None else grad_output * saved


class WeightDrop(Module):
    """Runs `module` with some of its weights dropped, by one mask for a whole forward pass.

    `names` are keys of `module.named_parameters()`. With `rows`, whole rows are dropped, which
    on a lookup table drops whole words. The undropped weights are the ones trained and saved.
    """

    takes = object

    def __init__(self, module: Module, names: list[str], p: float, rows: bool = False) -> None:
        if missing := set(names) - set(module.named_parameters()):
            raise ValueError(f"the module has no parameter {', '.join(sorted(missing))}")
        self.module = module
        self.names = list(names)
        self.p = check_probability(p)
        self.rows = rows

    def draw_mask(self, weight: Tensor) -> Tensor:
        shape = (len(weight), *(1,) * (weight.ndim - 1)) if self.rows else weight.shape
        return bernoulli(weight, shape, 1 - self.p) / (1 - self.p)

    @contextmanager
    def dropped(self, weight: Parameter, mask: Tensor) -> Iterator[None]:
        """Make `weight` view its dropped values, then pass on the gradient that they collected."""
        raw, raw_grad = Tensor(*weight.address), Tensor(*weight.grad.address)
        weight.set_(raw * mask)
        weight.grad.set_(raw.zeros_like())
        try:
            yield
            raw_grad.add_(weight.grad * mask)
        finally:
            weight.set_(raw)
            weight.grad.set_(raw_grad)

    @contextmanager
    def _all_dropped(self, masks: dict[Parameter, Tensor]) -> Iterator[None]:
        with ExitStack() as stack:
            for weight, mask in masks.items():
                stack.enter_context(self.dropped(weight, mask))
            yield

    def update_output(self, input: Value) -> tuple[Value, Any]:
        weights = self.module.named_parameters()
        names = self.names if self.train else []
        masks = {weights[name]: self.draw_mask(weights[name]) for name in names}
        with self._all_dropped(masks):
            call = self.module.call(input)
        return call.output, (call, masks)

    def update_gradients(
        self, input: Value, grad_output: Value, saved: tuple[Call, dict[Parameter, Tensor]]
    ) -> Value:
        call, masks = saved
        with self._all_dropped(masks):
            return call.backward(grad_output)
