"""The one routine that compares arrays. It works in chunks, so its memory is bounded."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nncompat.reference.layout import describe
from nncompat.reference.parallel import THREADS, split, thread_map

_CHUNK = 1 << 17  # Small enough to stay in the cache, and large enough to be worth a call.

# (relative, absolute), by the bytes in the less precise of the two types.
_TOLERANCES = {2: (1e-3, 1e-5), 4: (1.3e-6, 1e-5), 8: (1e-9, 1e-9)}


@dataclass(frozen=True)
class Comparison:
    """True if the arrays agree. The worst error is that of a mismatch, if there is any."""

    size: int = 0
    mismatches: int = 0
    worst_error: float = 0.0
    worst_index: tuple[int, ...] | None = None
    actual: Any = None
    expected: Any = None
    incompatible: str = ""  # How the shapes or types differ.

    def __bool__(self) -> bool:
        return not self.mismatches and not self.incompatible

    def __str__(self) -> str:
        if self.incompatible:
            return self.incompatible
        if not self.mismatches:
            return f"all {self.size:,} values agree"
        return (
            f"{self.mismatches:,} of {self.size:,} values differ, the worst by "
            f"{self.worst_error:.3g} at {list(self.worst_index or ())}: "
            f"{self.actual} where {self.expected} is due"
        )


class _Worst(NamedTuple):
    """Orders so that `max` picks the largest error, a mismatch first, and the earliest of ties."""

    is_mismatch: bool
    error: float
    negated_position: int


def compare(
    actual: ArrayLike,
    expected: ArrayLike,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_dtype: bool = True,
) -> Comparison:
    """Whether `|actual - expected| <= atol + rtol * |expected|` holds for each element.

    Tolerances default by type, and integers must be equal. An infinity matches only itself, and
    NaN matches nothing unless `equal_nan`. Shapes are never broadcast.
    """
    a, b = np.asarray(actual), np.asarray(expected)
    if not {a.dtype.kind, b.dtype.kind} <= set("biufc"):
        raise TypeError(f"only numbers can be compared, not {a.dtype} and {b.dtype}")
    if a.shape != b.shape:
        return Comparison(incompatible=f"the shape is {describe(a.shape)}, not {describe(b.shape)}")
    if check_dtype and a.dtype.name != b.dtype.name:
        return Comparison(incompatible=f"the type is {a.dtype.name}, not {b.dtype.name}")
    if not a.size:
        return Comparison()
    widths = [min(8, np.finfo(x.dtype).dtype.itemsize) for x in (a, b) if x.dtype.kind in "fc"]
    defaults = _TOLERANCES[min(widths)] if widths else (0.0, 0.0)
    relative, absolute = (
        defaults[0] if rtol is None else rtol,
        defaults[1] if atol is None else atol,
    )
    if not (relative >= 0 and absolute >= 0):
        raise ValueError(f"tolerances cannot be {relative} and {absolute}")

    def scan(bounds: tuple[int, int]) -> tuple[int, _Worst]:
        return _scan(a, b, bounds, relative, absolute, equal_nan)

    parts = thread_map(scan, split(a.size, THREADS if a.size > _CHUNK else 1), a.size)
    worst = max(worst for _, worst in parts)
    index = tuple(map(int, np.unravel_index(-worst.negated_position, a.shape)))
    return Comparison(a.size, sum(n for n, _ in parts), worst.error, index, a[index], b[index])


def first_difference(actual: Any, expected: Any, **options: Any) -> str | None:
    """How two arrays, or two dicts of them, first disagree under `compare`. None if they agree."""
    if not isinstance(expected, Mapping):
        comparison = compare(actual, expected, **options)
        return None if comparison else str(comparison)
    if odd := [name for name in (*expected, *actual) if (name in actual) != (name in expected)]:
        return f"{odd[0]} is {'missing' if odd[0] in expected else 'unexpected'}"
    for name, values in expected.items():
        if difference := first_difference(actual[name], values, **options):
            return f"in {name}, {difference}"
    return None


def _scan(
    a: NDArray[Any],
    b: NDArray[Any],
    bounds: tuple[int, int],
    rtol: float,
    atol: float,
    equal_nan: bool,
) -> tuple[int, _Worst]:
    """The mismatches and the worst error among the elements within `bounds`, in row-major order."""
    integers = a.dtype.kind in "biu" and b.dtype.kind in "biu"
    common = np.result_type(a.dtype, b.dtype, np.float32)
    chunks = np.nditer(
        [a, b],
        flags=["external_loop", "buffered", "ranged"],
        op_dtypes=None if integers else [common, common],
        order="C",
        buffersize=_CHUNK,
    )
    chunks.iterrange = bounds  # type: ignore[misc]  # Documented as writable.
    real = np.float64 if integers else np.finfo(common).dtype
    scratch = np.empty((2, min(_CHUNK, a.size)), real)
    count, worst, position = 0, _Worst(False, 0.0, -bounds[0]), bounds[0]
    with np.errstate(all="ignore"):
        for x, y in chunks:
            error, allowed = scratch[:, : len(x)]
            if integers:
                _integer_distance(x, y, error)
            else:
                np.abs(np.subtract(x, y, out=error if common.kind == "f" else None), out=error)
            at = int(error.argmax())  # The first NaN, if there is one.
            if not np.isfinite(error[at]):
                _settle_non_finite(x, y, error, equal_nan)
                at = int(error.argmax())
            wrong = 0
            if error[at] > atol or error[at] == np.inf:
                np.abs(y.astype(real) if integers else y, out=allowed)
                allowed *= rtol
                allowed += atol
                beyond = error > allowed
                if error[at] == np.inf:
                    beyond |= error == np.inf
                if (wrong := int(np.count_nonzero(beyond))) and not beyond[at]:
                    at = int(np.multiply(error, beyond, out=allowed).argmax())
            count += wrong
            worst = max(worst, _Worst(wrong > 0, float(error[at]), -(position + at)))
            position += len(x)
    return count, worst


def _integer_distance(x: NDArray[Any], y: NDArray[Any], error: NDArray[Any]) -> None:
    """Never 0 for integers that differ, though float64 may round them to the same number."""
    differ = x != y
    if differ.any():
        np.maximum(np.abs(x.astype(np.float64) - y), differ, out=error)
    else:
        error[...] = 0


def _settle_non_finite(x: NDArray[Any], y: NDArray[Any], error: NDArray[Any], nans: bool) -> None:
    """Give each NaN or infinity an error of 0 where it matches, and of infinity where not."""
    same = (x == y) | (np.isnan(x) & np.isnan(y)) if nans else x == y
    error[np.isnan(error)] = np.inf
    error[same] = 0
