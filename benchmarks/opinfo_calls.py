"""Write calls for a GPU to measure: python benchmarks/opinfo_calls.py > CALLS.jsonl

Each operation that PyTorch's OpInfo tests cover is called with its operands split between the
devices, in each type, under autocast and with a backward pass. Needs `expecttest`.
"""

import json
import math
import warnings
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from operator import attrgetter

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map

from placement import HOST_NAMES, outcome_of

TYPES = "bool uint8 int32 int64 float16 bfloat16 float64 complex64"
MOST_ELEMENTS, MOST_FORMS = 130, 4


class Text(str):
    __repr__ = str.__str__


def number(value):
    if isinstance(value, complex):
        return Text(f"complex({number(value.real)!r}, {number(value.imag)!r})")
    if isinstance(value, float):
        return round(value, 2) if math.isfinite(value) else Text(f"float('{value}')")
    return value


def literal(tensor: torch.Tensor, side: str) -> str:
    is_implied = tensor.dtype in (torch.float32, torch.int64, torch.bool)
    return f"{side}({tree_map(number, tensor.tolist())}{'' if is_implied else f', {tensor.dtype}'})"


def tensors_of(sample) -> list[torch.Tensor]:
    return list(filter(torch.is_tensor, tree_leaves((sample.input, sample.args, sample.kwargs))))


def call_of(function: str, sample, operands: list[str]) -> str:
    texts = iter(operands)
    args, kwargs = tree_map(
        lambda value: Text(next(texts)) if torch.is_tensor(value) else number(value),
        ([sample.input, *sample.args], {k: v for k, v in sample.kwargs.items() if k != "device"}),
    )
    written = [*map(repr, args), *(f"{name}={value!r}" for name, value in kwargs.items())]
    return f"{function}({', '.join(written)})"


def forms(op, dtype: torch.dtype) -> list:
    """The smallest sample for each way in which its tensors have dimensions or none."""
    found = {}
    with suppress(Exception):  # It has no samples of this type.
        for sample in islice(op.sample_inputs("cpu", dtype), 150):
            sizes = [t.numel() * (t.layout is torch.strided) for t in tensors_of(sample)]
            if sizes and all(sizes) and sum(sizes) <= 20 * MOST_ELEMENTS:
                form = tuple(tensor.ndim > 0 for tensor in tensors_of(sample))
                found.setdefault(form, []).append((min(sizes) == 1, sum(sizes), sample))
    smallest = [min(samples, key=lambda entry: entry[:2]) for samples in found.values()]
    smallest.sort(key=lambda entry: (entry[0], -len(tensors_of(entry[2]))))
    smallest = [entry for entry in smallest if "<" not in on_device("", entry[2])]  # No literal.
    small = [sample for _, size, sample in smallest if size <= MOST_ELEMENTS]
    return small[:MOST_FORMS] or [sample for *_, sample in smallest[:1]]


def on_device(function: str, sample) -> str:
    return call_of(function, sample, [literal(tensor, "dev") for tensor in tensors_of(sample)])


def mixed(function: str, sample) -> Iterator[str]:
    tensors = tensors_of(sample)
    for odd in range(len(tensors)) if 1 < len(tensors) < 7 else ():
        for one, rest in ("host", "dev"), ("dev", "host"):
            operands = [literal(t, one if i == odd else rest) for i, t in enumerate(tensors)]
            yield call_of(function, sample, operands)


def backward(function: str, sample) -> Iterator[str]:
    """Where the gradient of the first operand is, and that of each number left on the host."""
    tensors = tensors_of(sample)
    for wanted, leaf in enumerate(tensors):
        if leaf.is_floating_point() and not (wanted and leaf.ndim):
            operands = ["a" if i == wanted else literal(t, "dev") for i, t in enumerate(tensors)]
            yield (
                f"a = {literal(leaf, 'host' if wanted else 'dev')}.requires_grad_()\n"
                f"first({call_of(function, sample, operands)}).sum().backward()\na.grad"
            )


def under_autocast(function: str, sample) -> str:
    return f"with torch.autocast('cuda'): y = {on_device(function, sample)}\nstr(first(y).dtype)"


def spellings(name: str) -> list[str]:
    found = []
    for path in name, f"Tensor.{name}", f"Tensor.{name}_":
        with suppress(AttributeError):
            if callable(attrgetter(path)(torch)) and (not found or path.endswith("_")):
                found.append(f"torch.{path}".replace("torch.nn.functional.", "F."))
    return found


def calls_of(op) -> Iterator[str]:
    if op.name.startswith(("_", "torch.")) or not (functions := spellings(op.name)):
        return
    function = functions[0]
    usual = torch.float32 if torch.float32 in op.dtypes else torch.int64
    samples, tried = forms(op, usual), []
    for sample in samples:
        tried += [call for each in functions for call in mixed(each, sample)]
        tried += backward(function, sample)
    tried += [on_device(function, sample) for sample in samples[:1]]
    tried += [under_autocast(function, sample) for sample in samples[:1]]
    yield from (call for call in tried if outcome_of(call, HOST_NAMES)["outcome"] != "raises")
    for dtype in (getattr(torch, name) for name in TYPES.split()):
        if dtype in {*op.dtypes, *op.dtypesIfCUDA}:
            yield from (on_device(function, sample) for sample in forms(op, dtype)[:1])
    yield from (under_autocast(function, sample) for sample in forms(op, torch.float16)[:1])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for call in dict.fromkeys(call for op in op_db for call in calls_of(op)):
        print(json.dumps({"call": call}))
