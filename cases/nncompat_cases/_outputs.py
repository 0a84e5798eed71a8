"""Comparing a model's outputs, with tolerances that are measured and not guessed."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from nncompat import Example, Trial, first_difference
from nncompat_cases._weights import distinct

Outputs = Mapping[str, NDArray[Any]]

_NOISE_MARGIN = 16
_FLOOR_IN_ROUNDINGS = 128
_MOST = 0.25
_floors: WeakKeyDictionary[Trial, float] = WeakKeyDictionary()
_measured: WeakKeyDictionary[Trial, dict[bool, dict[str, float]]] = WeakKeyDictionary()


def expect_equal(trial: Trial, actual: Any, expected: Any, what: str, **details: Any) -> bool:
    """For values that were only moved, and so must not have changed at all."""
    return trial.expect_close(actual, expected, what, rtol=0, atol=0, equal_nan=True, **details)


def precision(trial: Trial, model: Any) -> float:
    """The relative size of one rounding in the model's least precise type."""
    types = {
        str(weight.dtype).rpartition(".")[2]
        for weight in trial.framework.parameters(model).values()
    }
    types = types or {trial.framework.input_ranges(model)[0]}
    return max(2**-7 if name == "bfloat16" else float(np.finfo(name).eps) for name in types)


def outputs_if_any(trial: Trial, example: Example) -> dict[str, NDArray[Any]] | None:
    """None if the model has no input or does not run, which is for other cases to report."""
    with suppress(Exception):
        return trial.outputs(example)
    return None


def magnitude(values: NDArray[Any]) -> float:
    """The largest finite value, leaving out those that stand in for minus infinity."""
    sizes = np.abs(values)
    return float(sizes[sizes < 1e8].max(initial=0) or sizes[np.isfinite(sizes)].max(initial=0))


def nudge(trial: Trial, model: Any) -> None:
    """Move each weight up or down by two roundings."""
    step, generator = 2 * precision(trial, model), np.random.default_rng(0)
    for weight in distinct(trial.framework.parameters(model)).values():
        signs = trial.framework.tensor(generator.integers(0, 2, tuple(weight.shape), np.uint8))
        weight.mul_(signs.to(dtype=weight.dtype) * (2 * step) + (1 - step))


def _floor(trial: Trial) -> float:
    if trial not in _floors:
        _floors[trial] = _FLOOR_IN_ROUNDINGS * precision(trial, trial.build().model)
    return _floors[trial]


def _noise(trial: Trial, training: bool) -> dict[str, float]:
    """How far, relative to its size, each output moves when the weights are rounded differently."""
    known = _measured.setdefault(trial, {})
    if training not in known:
        original, example = trial.build(), trial.build()  # Making one may change the other.
        plain = trial.outputs(original, training)
        nudge(trial, example.model)
        known[training] = {}
        for name, values in trial.outputs(example, training).items():
            if values.dtype.kind in "fc" and name in plain and values.shape == plain[name].shape:
                with np.errstate(all="ignore"):
                    known[training][name] = magnitude(values - plain[name]) / (
                        magnitude(values) or 1
                    )
    return known[training]


def tolerances(
    trial: Trial, name: str, values: NDArray[Any], training: bool = False
) -> Iterator[float]:
    """What any model is allowed, and then what this one is, which takes two passes to measure."""
    size, floor = magnitude(values), _floor(trial)
    yield min(_MOST, floor) * size
    yield min(_MOST, floor + _NOISE_MARGIN * _noise(trial, training).get(name, 0)) * size


def difference(
    trial: Trial, actual: Outputs, expected: Outputs, training: bool = False
) -> str | None:
    """How two outputs of the subject differ beyond its own rounding noise. None if they do not."""
    exact = first_difference(actual, expected, rtol=0, atol=0, equal_nan=True)
    if exact is None or actual.keys() != expected.keys():
        return exact
    floats_agree_exactly = all(
        first_difference(actual[name], values, rtol=0, atol=0, equal_nan=True) is None
        for name, values in expected.items()
        if values.dtype.kind in "fc"
    )
    if floats_agree_exactly:
        return exact
    for name, values in expected.items():
        # Rounding can flip an argmax, so once floats differ at all, they are what is judged.
        if values.dtype.kind in "fc":
            for allowed in tolerances(trial, name, values, training):
                found = first_difference(actual[name], values, atol=allowed, equal_nan=True)
                if found is None:
                    break
            else:
                return f"in {name}, {found}"
    return None


def expect_same_outputs(
    trial: Trial,
    actual: Outputs,
    expected: Outputs,
    what: str,
    training: bool = False,
    **details: Any,
) -> bool:
    found = difference(trial, actual, expected, training)
    return trial.expect(found is None, f"{what}: {found}", **details)
