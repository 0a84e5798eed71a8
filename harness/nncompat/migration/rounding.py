"""How far rounding can move a value. A second run, on inputs that are jiggled, tells."""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from nncompat.migration.differences import FILLER, Difference, Pair, Seen, difference, typical
from nncompat.migration.recorder.precision import HALVES

_NOISE_FACTOR, _HALF_NOISE_FACTOR = 16, 4
_BITS = {2: torch.int16, 4: torch.int32, 8: torch.int64}


def noise(one: Seen, other: Seen | None, precision: str) -> float:
    """The error to allow, given two runs whose inputs differ only by rounding."""
    if other is None or one.values is None or other.values is None or one.shape != other.shape:
        return 0.0
    if one.values.dtype.kind not in "fc":
        return 0.0
    with np.errstate(all="ignore"):
        gaps = np.abs(one.values - other.values)
    ordinary = np.abs(one.values) < FILLER
    gaps = gaps[np.isfinite(gaps) & (ordinary | ~ordinary.any())]
    factor = _HALF_NOISE_FACTOR if precision in HALVES else _NOISE_FACTOR
    return factor * float(gaps.max(initial=0))


def beyond_noise(pair: Pair, other: Seen | None) -> Difference | None:
    """How the pair differs, given a run whose inputs differ from the new one's by rounding."""
    new, old = pair.new, pair.old
    found = difference(new, old, pair.floor + noise(new, other, old.precision), pair.start)
    if found or other is None or old.precision in HALVES or not _are_floats(new, old, other):
        return found
    # A few values at a step of `//` or `round` jump, which says nothing of the others' rounding.
    jumps = _far_apart(new, other)
    missed = _far_apart(new, old) & ~jumps
    if 0 < 4 * jumps.sum() < missed.sum():
        steady = replace(other, values=np.where(jumps, new.values, other.values))  # type: ignore[arg-type]
        return difference(new, old, pair.floor + noise(new, steady, old.precision), pair.start)
    return None


def _are_floats(*values: Seen) -> bool:
    return all(
        each.values is not None and each.values.dtype.kind in "fc" and each.shape == values[0].shape
        for each in values
    )


def _far_apart(one: Seen, other: Seen) -> NDArray[np.bool_]:
    assert one.values is not None
    assert other.values is not None
    share = 10 * one.relative
    close = np.isclose(one.values, other.values, share, share * typical(one.values), equal_nan=True)
    return ~np.asarray(close, np.bool_)


def jiggled(tensor: torch.Tensor) -> torch.Tensor:
    """Moved by a rounding or two. Equal values stay equal, and round ones stay as they are."""
    if tensor.is_complex() and not tensor.is_sparse:
        parts = torch.view_as_real(tensor.resolve_conj())
        return torch.view_as_complex(jiggled(parts).contiguous())
    if not tensor.is_floating_point() or tensor.is_sparse or tensor.element_size() not in _BITS:
        return tensor
    bits = tensor.view(_BITS[tensor.element_size()])
    return (bits ^ ((bits >> 2) & (1 if tensor.element_size() == 2 else 3))).view(tensor.dtype)
