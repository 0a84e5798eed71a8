"""A model takes a batch of any size."""

from collections.abc import Iterator
from typing import Any

from nncompat import Blame, Trial
from nncompat_cases import _sources
from nncompat_cases._outputs import Outputs, difference
from nncompat_cases.pytorch._batches import Batch, Experiment, find_batch, side_by_side
from nncompat_cases.pytorch._toolkit import model_case, outputs_and_sampling
from nncompat_cases.pytorch.batch_mixing import samples_are_independent


def _sample_of(
    whole: Outputs, part: Outputs, result: Experiment, sample: int
) -> Iterator[tuple[str, Any]]:
    """The share of the whole batch's outputs that a batch of one should equal."""
    for name in result.apart:
        shapes = zip(whole[name].shape, part[name].shape, strict=True)
        dims = [(dim, full, alone) for dim, (full, alone) in enumerate(shapes) if full != alone]
        if len(dims) == 1 and dims[0][1:] == (result.guess.size, 1):
            yield name, whole[name].take([sample], dims[0][0])


def _where_ranks_part(trial: Trial, batch: Batch, sample: int) -> Blame:
    """The first operation whose result loses or gains a dimension when a sample is alone."""
    try:
        alone = batch.pick([sample])
    except Exception:
        return {}
    record, pairs = side_by_side(trial, batch.example, alone)
    for ours, theirs in pairs:
        if [t.ndim for t in ours.outputs[:1]] != [t.ndim for t in theirs.outputs[:1]]:
            cause: Blame = record.blame(ours)
            return cause
    return {}


def _how_it_differs(
    trial: Trial, result: Experiment, whole: Outputs, part: Outputs, sample: int, sampling: bool
) -> str | None:
    for name in result.apart:
        alone, among = part.get(name), whole[name]
        if alone is None or alone.ndim != among.ndim or alone.size >= among.size:
            shape, size = getattr(alone, "shape", None), result.guess.size
            return f"{name} has the shape {shape}, where a batch of {size} gives {among.shape}"
    expected = {} if sampling else dict(_sample_of(whole, part, result, sample))
    return difference(trial, {name: part[name] for name in expected}, expected)


@model_case(
    kind="shape",
    source=_sources.AWD_LSTM,
    fix="Name the dimension, as in squeeze(1), and take the batch size from the input.",
    requires=[samples_are_independent],
    compares_outputs=True,
)
def batch_size_is_free(trial: Trial) -> None:
    """A batch of one, or a larger batch, gives each sample the same output."""
    example = trial.build()
    whole, sampling = outputs_and_sampling(trial, example)
    result, _ = find_batch(trial, example)
    if result is None:
        trial.skip("it needs a batch of at least two samples, with an output for each")
    batch, errors = result.guess.about(trial, example), []
    if batch.leaves_out_a_list() or (result.larger is None and batch.leaves_out_a_tensor()):
        trial.skip("an argument that cannot be cut into samples depends on the batch size")
    for sample in batch.samples:
        try:
            part = trial.outputs(batch.pick([sample]))
        except Exception as error:
            errors.append(error)  # Padding may be owed to the longest sample, so try the others.
            continue
        if found := _how_it_differs(trial, result, whole, part, sample, sampling):
            message = f"a sample alone gives another output than in its batch: {found}"
            trial.fail(message, **_where_ranks_part(trial, batch, sample))
    if len(errors) == len(batch.samples):
        with trial.attempt("a batch of one", **_where_ranks_part(trial, batch, 0)):
            raise errors[0]
    with trial.attempt(f"a batch of {batch.size + 1}"):
        if result.larger is None:  # Or the experiment has run it already.
            trial.outputs(batch.enlarged())
