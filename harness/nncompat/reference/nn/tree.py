"""A model as a tree: walking it, and what is read off the whole of it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from nncompat.reference.layout import describe
from nncompat.reference.nn.component import join
from nncompat.reference.tensors import Tensor

if TYPE_CHECKING:
    from nncompat.reference.nn.module import Module


def named_modules(root: Module, step_copies: bool) -> list[tuple[str, Module]]:
    found = list(_walk(root, "", set()))
    if step_copies:
        seen = {id(module) for _, module in found}
        expanded: set[int] = set()
        for path, module in found:
            if id(module) not in expanded:
                expanded.add(id(module))
                for step, copy in enumerate(module.step_copies(), start=2):
                    fresh = list(_walk(copy, join(path, f"step@{step}"), seen))
                    seen.update(id(member) for _, member in fresh)
                    found += fresh
    return found


def _walk(module: Module, path: str, skip: set[int]) -> Iterator[tuple[str, Module]]:
    if id(module) in skip:
        return
    yield path, module
    skip.add(id(module))  # A child may refer back to its parent.
    for name, child in module.named_children():
        yield from _walk(child, join(path, name), skip)
    skip.discard(id(module))


def steps_remembered(root: Module) -> int:
    """How many calls of `forward` may precede their `backward`s, if each is a time step."""
    depth, pending, seen = 0, [root], {root}
    for module in pending:
        depth = max(depth, module.rho)
        for _, child in () if module.runs_whole_sequences else module.named_children():
            if child not in seen:
                seen.add(child)
                pending.append(child)
    return depth


def outline(root: Module) -> str:
    lines = (
        f"{'  ' * path.count('.')}{path.rpartition('.')[2]}: {type(module).__name__}"
        for path, module in root.named_modules()[1:]
    )
    return "\n  ".join([type(root).__name__, *lines])


def load_state(own: Mapping[str, Tensor], state: Mapping[str, Tensor]) -> None:
    """Copy all of `state` into a model's own tensors, or none of it."""
    problems = [f"{key} is missing" for key in own if key not in state]
    for key, value in state.items():
        if key not in own:
            problems.append(f"{key} is unexpected")
        elif value.shape != own[key].shape:
            problems.append(f"{key} is {describe(value.shape)}, not {describe(own[key].shape)}")
    if problems:
        raise ValueError(f"cannot load the state dict: {'; '.join(problems)}")
    for key, tensor in own.items():
        tensor.copy_(state[key].to(tensor.backend, tensor.dtype))
