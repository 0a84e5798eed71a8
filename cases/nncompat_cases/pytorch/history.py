"""One call does not leak into the next."""

from collections.abc import Iterator

from nncompat import Example, Trial, first_difference
from nncompat_cases import _sources
from nncompat_cases._outputs import Outputs, difference
from nncompat_cases._weights import disturb
from nncompat_cases.pytorch._changes import changed_attributes, fingerprint, fingerprints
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


def _made_up_inputs(trial: Trial, example: Example) -> Iterator[tuple[str, Example, bool]]:
    """Each with how it differs, and whether the factory vouches for it. The cheapest is first."""
    tensors = trees.dense_inputs(example)
    flipped = {name: t.flip(0) for name, t in tensors.items() if t.ndim}
    yield "other values", trees.with_inputs(example, flipped), False
    yield "other values", trial.build(variant=1).on(example.model), True
    scaled = {name: t * 2 + 0.25 for name, t in tensors.items() if t.is_floating_point()}
    yield "other values", trees.with_inputs(example, scaled), False
    for size in dict.fromkeys(next((t.shape for t in tensors.values() if t.ndim), ())):
        if size > 1:
            cut = {
                n: t[tuple(slice(s - (s == size)) for s in t.shape)].clone()
                for n, t in tensors.items()
            }
            yield "another size", trees.with_inputs(example, cut), False


def _other_inputs(trial: Trial, example: Example) -> Iterator[tuple[str, Example]]:
    """Inputs that the model may well take too. A batch of one, in reverse, is not another."""
    given = fingerprint(trees.arguments(example))
    for change, other, is_valid in _made_up_inputs(trial, example):
        if fingerprint(trees.arguments(other)) != given:
            try:
                other = other if is_valid else vetted(trial, other)
            except Exception:
                continue
            yield change, other


def _calls_in_turn(trial: Trial, example: Example, other: Example, tracking: bool) -> bool:
    """Expect the second call to leave the first one's output alone. False if either raises."""
    try:
        with torch.set_grad_enabled(tracking):
            kept = calling.call(example)
            values = trees.arrays(kept)
            calling.call(other)
    except Exception:  # It need not take the other input, or run without gradients.
        return False
    if change := first_difference(trees.arrays(kept), values, rtol=0, atol=0, equal_nan=True):
        paths = (structure.path_of(example.model, t) for t in trees.tensors(kept).values())
        trial.fail(
            f"a later call overwrites the output of an earlier one: {change}",
            module=next(filter(None, paths), None),
            fix="Return a new tensor.",
        )
    return True


def _expect_no_stale_cache(trial: Trial, example: Example, expected: Outputs, culprit: str) -> None:
    for change, other in _other_inputs(trial, example):
        later = other.on(trial.build().model)
        try:
            first = trial.outputs(later)
        except Exception:
            continue
        with trial.attempt(f"a call after one with {change}", module=culprit):
            after, second = trial.outputs(example.on(later.model)), trial.outputs(other)
        found = difference(trial, after, expected) or difference(trial, second, first)
        if found:
            trial.fail(f"a call with {change} alters the next: {found}", module=culprit)
    unused = trial.build()
    for model in (example.model, unused.model):
        model.train()
        disturb(trial, model)
    found = difference(trial, trial.outputs(example), trial.outputs(unused))
    trial.expect(not found, f"the output comes from weights since changed: {found}", module=culprit)


@model_case(
    kind="state",
    source=_sources.MODULES,
    fix="Key the cache on everything that it depends on, or compute the value on each call.",
    requires=[evaluation_repeats],
    compares_outputs=True,
)
def history_does_not_matter(trial: Trial) -> None:
    """In evaluation mode, an output does not depend on earlier inputs or earlier weights."""
    example = build_module(trial)
    example.inputs()
    calling.set_mode(example.model, False)  # That may change weights, as it merges LoRA's.
    new, saved = fingerprints(example.model), example.model.state_dict().keys()
    expected = trial.outputs(example)
    cached = changed_attributes(example.model, new)
    if not saved.isdisjoint(cached):
        trial.skip("the model initialises its state from its first input")
    takes_another = any(
        sum(_calls_in_turn(trial, example, other, tracking) for tracking in (True, False))
        for _, other in _other_inputs(trial, example)
    )
    found = difference(trial, trial.outputs(example), expected)
    message = f"a call with other values alters the next: {found}"
    holds = trial.expect(not found, message, module=next(iter(cached), None))
    if holds and cached:  # With nothing cached, a new model for each input would be wasted.
        _expect_no_stale_cache(trial, example, expected, cached[0])
    if not takes_another:
        trial.skip("no other input was found that the model takes")
