"""Finding, by experiment, which dimension of each input holds the batch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, product
from typing import Any

import numpy as np

from nncompat import Example, Trial
from nncompat_cases._outputs import Outputs, tolerance
from nncompat_cases.pytorch._toolkit import torch, trees

_MOST_LAYOUTS = 24


@dataclass(frozen=True)
class Batch:
    """A guess: there are `size` samples, along these dimensions of these inputs."""

    example: Example
    size: int
    dims: dict[str, int]

    def pick(self, samples: Sequence[int]) -> Example:
        tensors = trees.input_tensors(self.example)
        picked = {
            name: tensors[name].index_select(
                dim, torch.tensor(samples, device=tensors[name].device)
            )
            for name, dim in self.dims.items()
        }
        return trees.with_inputs(self.example, picked)

    def replacing(self, sample: int) -> Example:
        """With a neighbour in the place of one sample. Sorted lengths stay sorted."""
        neighbour = sample + 1 if sample == 0 else sample - 1
        return self.pick([neighbour if i == sample else i for i in range(self.size)])


def guesses(example: Example) -> Iterator[Batch]:
    """The likeliest first: leading dimensions, and as many inputs batched as can be."""
    tensors = {name: t for name, t in trees.input_tensors(example).items() if t.ndim}
    if not tensors:
        return
    (first_name, first), *others = tensors.items()
    for dim, size in enumerate(first.shape):
        options = [[*(d for d, s in enumerate(t.shape) if s == size), None] for _, t in others]
        for choice in islice(product(*options), _MOST_LAYOUTS // first.ndim) if size > 1 else ():
            chosen = {name: d for (name, _), d in zip(others, choice, strict=True) if d is not None}
            yield Batch(example, size, {first_name: dim, **chosen})


def moved(trial: Trial, before: Outputs, after: Outputs) -> dict[str, Any]:
    """For each output that keeps its shape, which of its elements changed beyond rounding."""
    found = {}
    for name, values in before.items():
        if name in after and after[name].shape == values.shape:
            changed = after[name] != values
            if changed.any() and values.dtype.kind in "fc":
                with np.errstate(invalid="ignore"):
                    changed &= ~(np.abs(after[name] - values) <= tolerance(trial, name, values))
            found[name] = changed
    return found


def is_confined(changed: Any, size: int, sample: int) -> bool:
    """Whether only one sample's part changed, along some dimension that holds the batch."""
    for dim, length in enumerate(changed.shape):
        if length % size == 0:
            along = np.flatnonzero(np.moveaxis(changed, dim, 0).reshape(length, -1).any(axis=1))
            # The batch may have been merged with another dimension, before it or after it.
            if (along // (length // size) == sample).all() or (along % size == sample).all():
                return True
    return False


def is_pairwise(changed: Any, size: int, sample: int) -> bool:
    """Whether just one sample's row and column changed, as in a matrix of similarities."""
    if changed.shape[:2] != (size, size):
        return False
    return not np.delete(np.delete(changed, sample, 0), sample, 1).any()


@dataclass
class Experiment:
    """What happened to each output when the first sample, and then the last, was replaced."""

    batch: Batch
    apart: list[str]
    pairwise: list[str]
    mixed: list[str]


def experiment(trial: Trial, batch: Batch, baseline: Outputs) -> Experiment | None:
    """None if the model does not take the changed batch."""
    samples = (0, batch.size - 1)
    try:
        outputs = [trial.outputs(batch.replacing(sample)) for sample in samples]
    except Exception:
        return None
    runs, result = [moved(trial, baseline, each) for each in outputs], Experiment(batch, [], [], [])
    for name in baseline:
        seen = [
            (run[name], batch.size, s) for run, s in zip(runs, samples, strict=True) if name in run
        ]
        if any(changed.any() for changed, _, _ in seen):
            if all(is_confined(*each) for each in seen):
                result.apart.append(name)
            else:
                (
                    result.pairwise if all(is_pairwise(*each) for each in seen) else result.mixed
                ).append(name)
    return result


def find_batch(trial: Trial, example: Example) -> tuple[Experiment | None, Experiment | None]:
    """The first guess under which some output's samples stay apart, and the first guess of all."""
    example.inputs()
    if trees.has_packed_input(example):
        trial.skip("a packed input cannot be cut into samples")
    baseline, first = trial.outputs(example), None
    for batch in guesses(example):
        if result := experiment(trial, batch, baseline):
            first = first or result
            if result.apart:
                return result, first
    return None, first
