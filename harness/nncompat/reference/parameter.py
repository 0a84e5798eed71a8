"""A tensor that is trained."""

from __future__ import annotations

from copy import deepcopy
from typing import Any

from nncompat.reference.tensors import Tensor


class Parameter(Tensor):
    """A view of `data`'s elements, with the tensor `grad` in which its gradient accumulates.

    Weights that are tied must have their gradients tied the same way.
    """

    __slots__ = ("grad",)

    def __init__(self, data: Tensor, grad: Tensor | None = None) -> None:
        super().__init__(*data.address)
        self.follow()
        self.grad = (data.zeros_like() if grad is None else Tensor(*grad.address)).follow()

    def __deepcopy__(self, memo: dict[int, Any]) -> Parameter:
        return Parameter(Tensor(*self.address).__deepcopy__(memo), deepcopy(self.grad, memo))
