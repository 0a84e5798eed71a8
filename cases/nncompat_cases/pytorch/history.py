"""One call does not leak into the next."""

from collections.abc import Iterator

from nncompat import Example, Trial, first_difference
from nncompat_cases import _sources
from nncompat_cases._outputs import difference
from nncompat_cases._weights import disturb
from nncompat_cases.pytorch._changes import changed_attributes, fingerprints
from nncompat_cases.pytorch._invented import vetted
from nncompat_cases.pytorch._toolkit import (
    build_module,
    calling,
    model_case,
    structure,
    torch,
    trees,
)
from nncompat_cases.pytorch.state import evaluation_repeats


def _other_inputs(example: Example) -> Iterator[tuple[str, Example]]:
    """Inputs that the model may well take too: the same in reverse, or shorter."""
    tensors = {
        n: t for n, t in trees.input_tensors(example).items() if t.ndim and trees.is_dense(t)
    }
    yield (
        "other values",
        trees.with_inputs(example, {name: t.flip(0) for name, t in tensors.items()}),
    )
    first = next(iter(tensors.values()), None)
    for size in dict.fromkeys(first.shape if first is not None else ()):
        if size > 1:
            cut = {
                n: t[tuple(slice(s - (s == size)) for s in t.shape)].clone()
                for n, t in tensors.items()
            }
            yield "another size", trees.with_inputs(example, cut)


def _expect_outputs_kept(trial: Trial, example: Example) -> None:
    _, other = next(_other_inputs(example))
    for tracking in (True, False):
        try:
            vetted(trial, other)
            with torch.set_grad_enabled(tracking):
                kept = calling.call(example)
                values = trees.arrays(kept)
                calling.call(other)
        except Exception:  # It need not take the other input, or run without gradients.
            continue
        if change := first_difference(trees.arrays(kept), values, rtol=0, atol=0, equal_nan=True):
            paths = (structure.path_of(example.model, t) for t in trees.tensors(kept).values())
            trial.fail(
                f"a later call overwrites the output of an earlier one: {change}",
                module=next(filter(None, paths), None),
                fix="Return a new tensor.",
            )


@model_case(
    kind="state",
    source=_sources.MODULES,
    fix="Key the cache on everything that it depends on, or compute the value on each call.",
    requires=[evaluation_repeats],
)
def history_does_not_matter(trial: Trial) -> None:
    """In evaluation mode, an output does not depend on earlier inputs or earlier weights."""
    example = build_module(trial)
    example.inputs()
    new, saved = fingerprints(example.model), example.model.state_dict().keys()
    expected = trial.outputs(example)
    cached = changed_attributes(example.model, new)
    if not saved.isdisjoint(cached):
        trial.skip("the model initialises its state from its first input")
    culprit = next(iter(cached), None)

    _expect_outputs_kept(trial, example)
    again = difference(trial, trial.outputs(example), expected)
    if not trial.expect(
        not again, f"a call with other values alters the next: {again}", module=culprit
    ):
        return

    # With nothing cached there is no history, and a new model for each input would be wasted.
    for change, other in _other_inputs(example) if cached else ():
        later = other.on(trial.build().model)
        try:
            first = trial.outputs(vetted(trial, later))
        except Exception:
            continue
        with trial.attempt(f"a call after one with {change}", module=culprit):
            after, second = trial.outputs(example.on(later.model)), trial.outputs(other)
        found = difference(trial, after, expected) or difference(trial, second, first)
        if not trial.expect(
            not found, f"a call with {change} alters the next: {found}", module=culprit
        ):
            return
    if cached:
        unused = trial.build()
        for model in (example.model, unused.model):
            model.train()
            disturb(trial, model)
        found = difference(trial, trial.outputs(example), trial.outputs(unused))
        trial.expect(
            not found, f"the output comes from weights since changed: {found}", module=culprit
        )
