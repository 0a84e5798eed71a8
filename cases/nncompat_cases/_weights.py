"""Looking at a model's weights, in any framework."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncompat import Example, Trial

Ties = dict[str, frozenset[str]]

_PIECE = 1 << 18


def weights_of(trial: Trial, model: Any) -> dict[str, Any]:
    weights = trial.framework.parameters(model)
    if not weights:
        trial.skip("the model has no parameters")
    return weights


def distinct(tensors: Mapping[str, Any]) -> dict[str, Any]:
    """Each tensor object once, under its first name."""
    first: dict[int, str] = {}
    return {name: t for name, t in tensors.items() if first.setdefault(id(t), name) == name}


def _read_once(read: Callable[[Any], Any], tensors: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
    arrays = {id(tensor): read(tensor) for tensor in distinct(tensors).values()}
    return {name: arrays[id(tensor)] for name, tensor in tensors.items()}


def snapshot(trial: Trial, tensors: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
    return _read_once(trial.framework.numpy, tensors)


def peek(trial: Trial, tensors: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
    """As `snapshot`, for values that are read before any of the tensors changes."""
    return _read_once(trial.framework.peek, tensors)


def _overlapping(trial: Trial, tensors: Mapping[str, Any]) -> dict[str, Any]:
    """Those whose memory is not known to lie apart from the rest."""
    extents = {name: trial.framework.extent(tensor) for name, tensor in tensors.items()}
    known = [(span.start, span.stop, name) for name, span in extents.items() if span is not None]
    if len(known) < len(tensors):
        return dict(tensors)
    found, reach, reacher = set(), 0, ""
    for start, stop, name in sorted(known):
        if start < reach:
            found |= {name, reacher}
        reach, reacher = max((reach, reacher), (stop, name))
    return {name: tensor for name, tensor in tensors.items() if name in found}


def find_ties(trial: Trial, tensors: Mapping[str, Any]) -> Ties:
    """For each tensor that shares elements with earlier ones, their names.

    Found by experiment: each is filled with a mark of its own, and then read back.
    """
    first_names = {id(tensor): name for name, tensor in distinct(tensors).items()}
    unique = _overlapping(trial, distinct(tensors))
    names, kept = list(unique), [tensor.clone() for tensor in unique.values()]
    # Half precision counts exactly only to 256, so a mark is written a digit at a time.
    found: dict[int, Any] = {id(tensor): 0 for tensor in unique.values()}
    place = 1
    while place == 1 or place < len(names):
        for mark, tensor in reversed(list(enumerate(unique.values()))):
            tensor.fill_(mark // place % 128)
        for tensor in unique.values():
            digits = trial.framework.peek(tensor).real
            digits = digits.flat[:1] if digits.size and digits.min() == digits.max() else digits
            found[id(tensor)] = found[id(tensor)] + place * digits.astype(np.int32).reshape(-1)
        place *= 128
    for tensor, values in zip(unique.values(), kept, strict=True):
        tensor.copy_(values)
    owners = {key: frozenset({name}) for key, name in first_names.items()} | {
        key: frozenset(names[mark] for mark in np.unique(marks)) for key, marks in found.items()
    }
    ties = {name: owners[id(tensor)] - {name} for name, tensor in tensors.items()}
    return {name: others for name, others in ties.items() if others}


def expect_same_ties(trial: Trial, before: Ties, after: Ties, event: str) -> None:
    changed = [name for name in {**before, **after} if before.get(name) != after.get(name)]
    name = changed[0] if changed else ""
    lost = before.get(name, frozenset()) - after.get(name, frozenset())
    others = " and ".join(sorted(lost or after.get(name, frozenset())))
    message = (
        f"after {event}, {name} {'no longer shares' if lost else 'shares'} memory with {others}"
    )
    more = f", and {len(changed) - 1} more ties changed" if len(changed) > 1 else ""
    # Of tied tensors, the one that is set further down made the tie.
    culprit = max([name, *sorted(lost)], key=lambda path: (trial.locate(path) or (0, 0))[1] or 0)
    trial.expect(not changed, message + more, module=culprit)


def summarise(names: Sequence[str], most: int = 3) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def disturb(trial: Trial, model: Any) -> None:
    """Change every weight, but mildly: a model may need some to stay positive, or ordered."""
    for weight in distinct(trial.framework.parameters(model)).values():
        # The shift adds up over a row, and must not saturate a sigmoid or a softmax after it.
        weight.mul_(0.875).add_(0.03125 / max(1, prod(weight.shape[1:])) ** 0.5)


def compute_gradients(trial: Trial, *examples: Example) -> None:
    """Zero the gradients, then accumulate those of each example."""
    for example in examples:
        trial.framework.zero_gradients(example.model)
    for example in examples:
        trial.reseed()
        trial.framework.backward(example)


def train_step(trial: Trial, example: Example) -> dict[str, float]:
    """A step short enough that no model is thrown off by it. Returns each gradient's peak."""
    compute_gradients(trial, example)
    gradients = distinct(trial.framework.gradients(example.model)).items()
    peaks = {name: peak(trial.framework.peek(gradient)) for name, gradient in gradients}
    trial.framework.update(example.model, safe_rate(peaks.values()))
    return peaks


def first_step(trial: Trial) -> dict[str, float]:
    """An experiment: the peak of each gradient, as a new instance starts to train."""
    return train_step(trial, trial.build())


def descend(weights: Any, gradients: Any, rate: float) -> None:
    """A step on flat vectors. It goes a piece at a time, as a third vector may not fit."""
    for start in range(0, len(weights), _PIECE):
        piece = 0, start, min(_PIECE, len(weights) - start)
        weights.narrow(*piece).sub_(gradients.narrow(*piece) * rate)


def peak(values: NDArray[Any]) -> float:
    """The largest magnitude, or NaN if there is one."""
    values = np.abs(values) if values.dtype.kind == "c" else values
    return float(np.maximum(values.max(initial=0), -values.min(initial=0)))


def safe_rate(peaks: Iterable[float]) -> float:
    """For gradients with these peaks, the learning rate at which no weight moves by over 0.01."""
    return 0.01 / float(np.nanmax([1.0, *peaks]))
