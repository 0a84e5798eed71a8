"""How a value differs from the recorded one, beyond what rounding explains."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from nncompat.comparison import compare
from nncompat.frameworks.torch.trees import to_numpy
from nncompat.migration import schema
from nncompat.migration.recorder import tensors
from nncompat.migration.recorder.precision import HALVES
from nncompat.reference.layout import describe

# Releases sum in other orders, which moves a float32 result by about 2e-6, and a long sum by more.
_RELATIVE = {"bfloat16": 5e-2, "float16": 1e-2, "float64": 1e-6, "complex128": 1e-6}
_FLOAT32 = 1e-4
_SMALLEST_FLOAT16 = 2.0**-24
FILLER = 1e4  # From here up a value may stand for infinity, and says nothing of the others' size.
_NUMBERS: dict[str, Callable[[str], Any]] = {"int": int, "float": float, "bool": "True".__eq__}


@dataclass
class Seen:
    """A value in the form in which it is compared."""

    type: str  # Such as "float32", "NumPy float32" or "Python int".
    shape: list[int]
    values: NDArray[Any] | None = None  # Flat. None if they are random, or it is not a number.
    text: str | None = None
    through: str = ""  # A type of half precision that it was computed in, whatever its own is.

    @property
    def precision(self) -> str:
        return self.through or self.type.rpartition(" ")[2]

    @property
    def relative(self) -> float:
        return _RELATIVE.get(self.precision, _FLOAT32)


class Pair(NamedTuple):
    part: Literal["result", "input", "gradient"]
    name: str
    new: Seen
    old: Seen
    most: int = tensors.WHOLE_RESULT  # The size of their sample.
    start: Seen | None = None

    @property
    def floor(self) -> float:
        """A gradient that should be 0 is this much of its direction, which is 1."""
        return 5e-7 * (self.part == "gradient")


class Difference(NamedTuple):
    kind: Literal["shape", "dtype", "value"]
    text: str


def seen(value: Any, most: int) -> Seen:
    if isinstance(value, torch.Tensor):
        values = to_numpy(tensors.sample(value, most))
        return Seen(tensors.dtype_name(value), list(value.shape), values)
    if isinstance(value, np.ndarray | np.generic):
        return Seen(f"NumPy {value.dtype.name}", list(value.shape), np.array(value.flat[:most]))
    return _plain(type(value).__name__, str(value))


def recorded(result: schema.Result, read: Callable[[int], bytes], through: str = "") -> Seen:
    return replace(_stored(result, read), through=through)


def _stored(result: schema.Result, read: Callable[[int], bytes]) -> Seen:
    if result.kind == "plain":
        return _plain(result.dtype, result.text)
    name = result.dtype if result.kind == "tensor" else f"NumPy {result.dtype}"
    if result.data is None:
        return Seen(name, result.shape)
    if result.dtype == "bfloat16":
        return Seen(name, result.shape, to_numpy(tensors.from_bytes(read(result.data), "bfloat16")))
    return Seen(name, result.shape, np.frombuffer(read(result.data), result.dtype))


def _plain(kind: str, text: str | None) -> Seen:
    if kind == "NoneType":
        return Seen("None", [])
    name = "Python int" if kind == "bool" else f"Python {kind}"  # True is 1 wherever it is used.
    if text is not None and kind in _NUMBERS and len(text) < 19 + 9 * (kind == "float"):
        return Seen(name, [], np.array([_NUMBERS[kind](text)]))
    return Seen(name, [], text=text and text.replace("torch.cuda.", "torch."))


def with_infinity_as_nan(value: Seen) -> Seen:
    """Which of the two comes of an infinite input depends on how a kernel orders its sums."""
    if value.values is None or value.values.dtype.kind != "f":
        return value
    return replace(value, values=np.where(np.isinf(value.values), np.nan, value.values))


def unsigned(value: Seen) -> Seen:
    return value if value.values is None else replace(value, values=abs(value.values))


def typical(values: NDArray[Any]) -> float:
    """The root mean square, of the ordinary values if there are any."""
    sizes = np.abs(values[np.isfinite(values)].astype(np.result_type(values, np.float64)))
    ordinary = sizes[sizes < FILLER]
    sizes = ordinary if ordinary.any() else sizes
    top = sizes.max(initial=0)
    return float(top * np.sqrt(np.mean(np.square(sizes / top)))) if top else 0.0


def difference(
    new: Seen, old: Seen, slack: float = 0.0, start: Seen | None = None
) -> Difference | None:
    """`start` is a weight before its step, which is then what the tolerance is relative to."""
    if new.shape != old.shape and "None" not in (new.type, old.type):
        return Difference("shape", f"has shape {describe(new.shape)}, not {describe(old.shape)}")
    retyped = f"is {new.type}, not {old.type}" if new.type != old.type else ""
    if old.text is not None and new.text != old.text and not retyped:
        return Difference("value", f"is {new.text!r:.200}, not {old.text!r:.200}")
    if new.values is not None and old.values is not None:
        if new.values.shape != old.values.shape:
            return Difference("shape", "has another number of values")
        relative, absolute = _tolerances(new, old, slack, start)
        options: dict[str, Any] = {"equal_nan": True, "check_dtype": False}
        shape = old.shape if tensors.count(old.shape) == old.values.size else [-1]
        pair = new.values.reshape(shape), old.values.reshape(shape)
        if not (result := compare(*pair, rtol=relative, atol=absolute, **options)):
            text = f"differs: {result}"
            if old.values.size == 1:
                text = f"is {new.values[0]!s}, not {old.values[0]!s}"
            return Difference("value", f"{retyped}, and {text}" if retyped else text)
    elif retyped and (old.values is not None or "None" in (new.type, old.type)):
        return Difference("value", retyped)
    return Difference("dtype", retyped) if retyped else None


def _tolerances(new: Seen, old: Seen, slack: float, start: Seen | None) -> tuple[float, float]:
    assert new.values is not None
    assert old.values is not None
    if old.values.dtype.kind not in "fc":
        return (1e-6 if new.values.dtype.kind in "fc" else 0.0), 0.0
    relative = max(new.relative, old.relative)
    slack += 2 * _SMALLEST_FLOAT16 * (old.precision == "float16")
    if start is not None and start.values is not None and start.shape == old.shape:
        is_half = old.type in HALVES
        rounding = (2 if is_half else 4) * torch.finfo(getattr(torch, old.type)).eps
        share = relative if is_half else 10 * relative
        return rounding, slack + share * typical(old.values - start.values)
    return relative, slack + relative * typical(old.values)


def error(new: Seen, old: Seen) -> float | None:
    """The largest error, relative to the largest recorded value."""
    if new.values is None or old.values is None or new.shape != old.shape:
        return None
    options: dict[str, Any] = {"rtol": 0, "atol": 0, "equal_nan": True, "check_dtype": False}
    worst = compare(new.values, old.values, **options).worst_error
    scale = largest(old)
    return worst / (scale or 1) if np.isfinite(worst) else None


def largest(value: Seen) -> float:
    values = np.zeros(0) if value.values is None else value.values
    return float(np.abs(values[np.isfinite(values)].astype(np.complex128)).max(initial=0))
