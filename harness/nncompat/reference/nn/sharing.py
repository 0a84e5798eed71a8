"""Sharing tensors between modules, by the names of their fields."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import TYPE_CHECKING, Any

from nncompat.reference.errors import SharingError
from nncompat.reference.layout import describe
from nncompat.reference.nn.component import join
from nncompat.reference.parameter import Parameter
from nncompat.reference.tensors import Tensor

if TYPE_CHECKING:
    from nncompat.reference.nn.module import Module

_USUAL = {"weight", "bias", "grad_weight", "grad_bias", "running_mean", "running_var"}


def _named(module: Module, names: Sequence[str], step_copies: bool) -> dict[str, Tensor]:
    """The tensors in fields of these names, by path. Torch7's `gradWeight` is understood."""
    wanted = {re.sub(r"^grad([A-Z])", lambda m: f"grad_{m[1].lower()}", name) for name in names}
    found = list(_fields(module, step_copies))
    if unknown := wanted - _USUAL - {name for _, name, _ in found}:
        raise SharingError(f"no layer has a tensor named {', '.join(sorted(unknown))}")
    return {join(path, name): tensor for path, name, tensor in found if name in wanted}


def _fields(module: Module, step_copies: bool) -> Iterator[tuple[str, str, Tensor]]:
    for key, tensor in module.named_tensors(step_copies).items():
        path, _, name = key.rpartition(".")
        yield path, name, tensor
        if isinstance(tensor, Parameter):
            yield path, f"grad_{name}", tensor.grad


def share(module: Module, other: Module, names: Sequence[str]) -> None:
    own, theirs = _named(module, names, False), _named(other, names, False)
    for key, tensor in own.items():
        if key not in theirs:
            raise SharingError(f"cannot share {key}: the other module has none")
        if tensor.size and tensor.size != theirs[key].size:
            shapes = describe(tensor.shape), describe(theirs[key].shape)
            raise SharingError(f"cannot share {key}: it is {shapes[0]} here and {shapes[1]} there")
    # Step copies from a file may hold tensors of their own. They are made again when needed.
    for _, descendant in module.named_modules():
        descendant.step_copies().clear()
    for key, tensor in own.items():
        tensor.set_(theirs[key])


def clone_memo(module: Module, names: Sequence[str]) -> dict[int, Any]:
    """A `deepcopy` memo under which the named tensors keep their storage."""
    memo: dict[int, Any] = {}
    if not names:
        return memo
    shared = set(_named(module, names, step_copies=True).values())

    def counterpart(tensor: Tensor) -> Tensor:
        plain = Tensor(*tensor.address)
        if tensor in shared:
            tensor.follow()
            return plain.follow()
        return deepcopy(plain, memo)

    for tensor in set(module.named_tensors(step_copies=True).values()):
        if isinstance(tensor, Parameter):
            memo[id(tensor)] = Parameter(counterpart(tensor), counterpart(tensor.grad))
        else:
            memo[id(tensor)] = counterpart(tensor)
    return memo
