"""Finding, by experiment, which dimension of each input holds the batch."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import combinations, islice, product, takewhile
from typing import Any

import numpy as np

from nncompat import Example, Trial
from nncompat_cases._outputs import Outputs, tolerances
from nncompat_cases.pytorch._changes import fingerprint
from nncompat_cases.pytorch._invented import vetted
from nncompat_cases.pytorch._toolkit import torch, tracing, trees

_MOST_LAYOUTS = 24

Shapes = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class Guess:
    """There are `size` samples, along these dimensions of these inputs."""

    size: int
    dims: dict[str, int]

    @property
    def dim(self) -> int:
        return next(iter(self.dims.values()))

    def about(self, trial: Trial, example: Example) -> "Batch":
        return Batch(self.size, self.dims, trial, example)


@dataclass(frozen=True)
class Batch(Guess):
    """An example, as a guess would have it."""

    trial: Trial
    example: Example

    @property
    def samples(self) -> list[int]:
        """The few that experiments use."""
        return list(dict.fromkeys([0, self.size - 1, *range(min(3, self.size))]))

    def leaves_out_a_list(self) -> bool:
        """Whether an argument that is no tensor has an item for each sample, or counts them."""
        return any(
            len(argument) == self.size if isinstance(argument, list) else argument == self.size
            for argument in trees.arguments(self.example)
            if type(argument) in (list, int)
        )

    def leaves_out_a_tensor(self) -> bool:
        """Whether an uncut input may depend on the batch, as a mask for each head does."""
        others = (
            t for name, t in trees.input_tensors(self.example).items() if name not in self.dims
        )
        return any(size % self.size == 0 for tensor in others for size in tensor.shape[:1])

    def enlarged(self) -> Example:
        return self.pick([0, *range(self.size)])

    def pick(self, samples: Sequence[int]) -> Example:
        tensors = trees.input_tensors(self.example)
        picked = {
            name: tensors[name].index_select(
                dim, torch.tensor(samples, device=tensors[name].device)
            )
            for name, dim in self.dims.items()
        }
        return vetted(self.trial, trees.with_inputs(self.example, picked))

    def replacing(self, sample: int) -> Example:
        """With a neighbour in the place of one sample. Sorted lengths stay sorted."""
        neighbour = sample + 1 if sample == 0 else sample - 1
        return self.pick([neighbour if i == sample else i for i in range(self.size)])


def guesses(example: Example) -> Iterator[Guess]:
    """The likeliest first: leading dimensions, and as many inputs batched as can be."""
    tensors = {name: t for name, t in trees.dense_inputs(example).items() if t.ndim}
    if not tensors:
        return
    (first_name, first), *others = tensors.items()
    for dim, size in enumerate(first.shape):
        options = [[*(d for d, s in enumerate(t.shape) if s == size), None] for _, t in others]
        for choice in islice(product(*options), _MOST_LAYOUTS // first.ndim) if size > 1 else ():
            chosen = {name: d for (name, _), d in zip(others, choice, strict=True) if d is not None}
            yield Guess(size, {first_name: dim, **chosen})


def moved(batch: Batch, sample: int, before: Outputs, after: Outputs) -> dict[str, Any]:
    """For each output that keeps its shape, which of its elements changed beyond rounding."""
    found = {}
    for name, values in before.items():
        if name in after and after[name].shape == values.shape:
            changed = after[name] != values
            if changed.any() and values.dtype.kind in "fc":
                for allowed in tolerances(batch.trial, name, values):
                    with np.errstate(invalid="ignore"):
                        changed &= ~(np.abs(after[name] - values) <= allowed)
                    if not changed.any() or is_confined(changed, batch.size, sample):
                        break  # No noise has reached the other samples.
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
    dims = [dim for dim, length in enumerate(changed.shape) if length == size]
    return any(
        not np.delete(np.delete(changed, sample, row), sample, column).any()
        for row, column in combinations(dims, 2)
    )


@dataclass
class Experiment:
    """What became of each output when one sample at a time was replaced."""

    guess: Guess
    shapes: Shapes
    larger: Shapes | None = None  # With one more sample, if the model takes that.
    apart: list[str] = field(default_factory=list)
    pairwise: list[str] = field(default_factory=list)
    mixed: list[str] = field(default_factory=list)


def _judged(outputs: Outputs) -> Outputs:
    """A packed sequence's rows are not samples, and nor are the indices that sort them."""
    packed = tuple(
        name.removesuffix("batch_sizes") for name in outputs if name.endswith(".batch_sizes")
    )
    return {name: v for name, v in outputs.items() if v.ndim and not name.startswith(packed)}


def _shapes(outputs: Outputs) -> Shapes:
    return {name: values.shape for name, values in outputs.items()}


def experiment(
    trial: Trial, example: Example, guess: Guess, baseline: Outputs
) -> Experiment | None:
    """None if the model does not take the changed batch."""
    batch, result = guess.about(trial, example), Experiment(guess, _shapes(baseline))
    try:
        outputs = {sample: trial.outputs(batch.replacing(sample)) for sample in batch.samples}
    except Exception:
        return None
    with suppress(Exception):
        result.larger = _shapes(trial.outputs(batch.enlarged()))
    judged = _judged(baseline)
    runs = {sample: moved(batch, sample, judged, each) for sample, each in outputs.items()}
    for name in judged:
        seen = [(run[name], batch.size, sample) for sample, run in runs.items() if name in run]
        if not any(changed.any() for changed, _, _ in seen):
            continue
        grown = (result.larger or {}).get(name, result.shapes[name]).count(batch.size + 1) > 1
        if all(is_confined(*each) for each in seen):
            result.apart.append(name)
        elif grown and all(is_pairwise(*each) for each in seen):
            result.pairwise.append(name)
        elif baseline[name].dtype.kind in "fc":
            result.mixed.append(name)
    return result


def _convolves_as_batch(example: Example) -> bool:
    """Whether a convolution takes the first input, in its own shape, as a batch."""
    first = next(iter(trees.input_tensors(example).values()), None)
    for op in tracing.trace(example).ops if first is not None and first.ndim > 2 else ():
        if op.name.startswith("conv") and len(op.inputs) > 1:
            values, filters, *_ = op.inputs
            return first is not None and values.shape == first.shape and values.ndim == filters.ndim
    return False


def find_batch(trial: Trial, example: Example) -> tuple[Experiment | None, Experiment | None]:
    """The best guess under which some output's samples stay apart, and the first guess of all."""
    if trees.has_packed_input(example):
        trial.skip("a packed input cannot be cut into samples")
    # A factory may give another input each time, as the next batch of a loader is.
    return trial.recall(_search, example, key=tuple(fingerprint(trees.arguments(example))))


def _search(trial: Trial, example: Example) -> tuple[Experiment | None, Experiment | None]:
    baseline, first, fixed_size = trial.outputs(example), None, None
    is_leading = cache(partial(_convolves_as_batch, example))
    for guess in guesses(example):
        if guess.dim != 0 and is_leading():
            break
        if fixed_size and guess.dim != fixed_size.guess.dim:
            break
        if result := experiment(trial, example, guess, baseline):
            first = first or result
            if result.apart and result.larger is not None:
                return result, first
            # A guess that cannot be resized may have left an input out. If not, it is a bug.
            if result.apart and first.larger is None:
                fixed_size = fixed_size or result
    return fixed_size, first


def side_by_side(
    trial: Trial, first: Example, second: Example
) -> tuple[Any, list[tuple[Any, Any]]]:
    """The first run's trace, and both runs' operations for as long as they take the same path."""
    records = []
    for example in (first, second):
        trial.reseed()
        records.append(tracing.trace(example))
    pairs = zip(records[0].ops, records[1].ops, strict=False)
    same_path = takewhile(lambda ops: len({(op.name, op.at) for op in ops}) == 1, pairs)
    return records[0], list(same_path)
