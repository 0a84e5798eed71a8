"""Which of a model's attributes changed, and which line changed them."""

import numbers
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from nncompat import Blame, Example
from nncompat_cases.pytorch._toolkit import structure, torch, tracing, trees


def fingerprint(value: Any) -> Any:
    """Equal for two values that hold the same data, even in two instances of a model."""
    parts: list[Any] = []
    for path, leaf in trees.leaves(value):
        leaf = getattr(leaf, "__self__", leaf)  # A bound method holds its module.
        if isinstance(leaf, torch.nn.Module):
            leaf = fingerprint(leaf.state_dict())
        elif isinstance(leaf, torch.Tensor | np.ndarray):
            values = trees.to_numpy(leaf, copy=False) if isinstance(leaf, torch.Tensor) else leaf
            leaf = values.shape, xxh3_64_intdigest(np.ascontiguousarray(values).data)
        elif not isinstance(leaf, numbers.Number | str | None):
            leaf = type(leaf)
        parts.append((path, repr(leaf)))
    return parts


def fingerprints(model: Any) -> dict[str, Any]:
    held = structure.attributes(model) | dict(model.named_parameters())
    return {name: fingerprint(value) for name, value in held.items()}


def changed_attributes(model: Any, before: dict[str, Any]) -> list[str]:
    """The attributes and parameters that differ from `before`, those with tensors first."""
    changed = [name for name, now in fingerprints(model).items() if now != before.get(name)]
    held = structure.attributes(model)
    return sorted(changed, key=lambda name: name in held and not trees.tensors(held[name]))


def writer_of(example: Example, path: str, training: bool = False) -> Blame:
    """The line that writes to the attribute in place, or else the one that assigns it."""
    before = (structure.attributes(example.model) | dict(example.model.named_parameters())).get(
        path
    )
    memory = {structure.memory_of(tensor) for tensor in trees.tensors(before).values()}
    record = tracing.trace(example, training)
    for op in record.ops:
        # Batch normalisation updates its statistics without counting that as a write.
        written = op.inputs if op.name.endswith(("batch_norm", "instance_norm")) else op.written
        if any(structure.memory_of(tensor) in memory for tensor in written):
            return {"at": record.blame(op)["at"], "module": path}
    now = structure.attributes(example.model).get(path)
    if isinstance(now, list) and (appended := list(trees.tensors(now[-1:]).values())):
        return {"at": record.blame(record.producer(appended[0])).get("at"), "module": path}
    return {"module": path}
