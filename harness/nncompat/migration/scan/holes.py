"""The capital names of patterns, and what each must be known to be."""

import ast
import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from nncompat.migration.scan import facts as f
from nncompat.migration.scan.facts import Value, bits, operand_bits
from nncompat.migration.scan.inference.operators import last_name

Values = Mapping[ast.AST, Value]
Test = Callable[[Any, Values], object]
_is_vocabulary = cache(re.compile(r"(^|_)(i|id|ix|idx|index|int)(2|_to_)[a-z]").search)


class Having:
    """A test of facts alone, so that a pattern can be ruled out before it is tried."""

    def __init__(self, wanted: int, unwanted: int = 0) -> None:
        self.wanted, self._mask = wanted, wanted | unwanted

    def __call__(self, node: ast.AST, values: Values) -> bool:
        return operand_bits(values.get(node)) & self._mask == self.wanted


def _literal(test: Callable[[Any], bool]) -> Test:
    def matches(node: ast.expr, values: Values) -> bool:
        negative = isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub)
        value = getattr(node.operand if negative else node, "value", None)  # type: ignore[attr-defined]
        return isinstance(value, int | float | str) and test(value)

    return matches


def _is_ragged(node: ast.expr, values: Values) -> bool:
    rows = getattr(node, "elts", ())
    plain = [row for row in rows if isinstance(row, ast.List | ast.Tuple)]
    starred = any(isinstance(each, ast.Starred) for row in plain for each in row.elts)
    return len({len(row.elts) for row in plain}) > 1 and not starred


def parts(node: ast.AST) -> list[ast.AST]:
    """The elements of a list, a tuple or a comprehension, or else the node itself."""
    return getattr(node, "elts", None) or [getattr(node, "elt", node)]


def _has_scalar(node: ast.expr, values: Values) -> bool:
    return any(HOLES["SCALAR"](each, values) for each in parts(node))


def _is_unshaped(node: ast.expr, values: Values) -> bool:
    known = values.get(node, 0)
    return (
        type(known) is int
        and not known & (f.SHAPE | f.ARRAY)
        and bool(HOLES["NOT_SELF"](node, values))
    )


def _is_named_comparison(node: ast.expr, values: Values) -> bool:
    return values.get(node) == f.COMPARISON and "mask" in last_name(node).lower()


def _is_unsorted(node: ast.expr, values: Values) -> bool:
    keys = (
        [str(getattr(key, "value", "")) for key in node.keys] if isinstance(node, ast.Dict) else []
    )
    return keys != sorted(keys)


def _named(word: str, fact: int) -> Test:
    """Known to be one, or unknown and called so."""

    def matches(node: ast.expr, values: Values) -> bool:
        known = values.get(node)
        return bool(bits(known) & fact) if known else word in last_name(node).lower()

    return matches


HOLES: dict[str, Test] = {
    **dict.fromkeys("ABCD", lambda node, values: True),
    "IT": lambda node, values: True,
    "NOT_SELF": lambda node, values: getattr(node, "id", None) not in ("self", "cls"),
    "UNKNOWN": lambda node, values: not values.get(node) and getattr(node, "id", "") != "self",
    "UNKNOWN_OR_TENSOR": lambda node, values: type(values.get(node)) is not str,
    "VARIABLE": lambda node, values: values.get(node) == "torch.autograd.Variable",
    "NOT_FALSE": lambda node, values: getattr(node, "value", None) is not False,
    "NOT_TRUE": lambda node, values: getattr(node, "value", None) is not True,
    "UNSET": Having(f.UNSET),
    # Tensors.
    "TENSOR": Having(f.TENSOR),
    "INTEGERS": Having(f.TENSOR | f.INTEGER, f.STEPS | f.COUNT),
    "COUNT": Having(f.TENSOR | f.COUNT),
    "INDICES": Having(f.TENSOR | f.INDEX),
    "STEPS": Having(f.TENSOR | f.STEPS),
    "BYTES": Having(f.TENSOR | f.BYTE),
    "MASK": Having(f.TENSOR | f.COMPARISON),
    "SCALAR": Having(f.TENSOR | f.SCALAR),
    "ELEMENT": Having(f.TENSOR | f.INTEGER, f.SHAPED),
    "REDUCTION": Having(f.SCALAR),  # Of a tensor or of an array.
    "FULL_REDUCTION": Having(f.SCALAR, f.GUESS | f.TENSOR | f.ARRAY),
    "NAMED_COMPARISON": _is_named_comparison,
    "PLAIN": Having(f.DATA),
    "UNSHAPED_PLAIN": Having(f.DATA, f.SHAPE | f.ARRAY),
    "HAS_SCALAR": _has_scalar,
    "UNSHAPED": _is_unshaped,
    "SHAPED": Having(f.TENSOR | f.SHAPED),
    "VECTOR": Having(f.VECTOR),
    "MATRIX": Having(f.MATRIX),
    "NEGATIVE": Having(f.TENSOR | f.NEGATIVE),
    "ON_DEVICE": Having(f.ON_DEVICE),
    "REDUCED": Having(f.REDUCED, f.ARRAY),
    "ROWS_REDUCED": Having(f.TENSOR | f.ROWS_REDUCED),
    "TRANSPOSED": Having(f.TRANSPOSED),
    "RESTRIDED": Having(f.RESTRIDED),
    "EXPANDED": Having(f.EXPANDED),
    "CHUNK": Having(f.CHUNK),
    # NumPy.
    "FLOAT32_ARRAY": Having(f.ARRAY | f.FLOAT32 | f.SHAPED),
    "ARRAY": Having(f.ARRAY),
    "SHAPED_ARRAY": Having(f.ARRAY | f.SHAPED),
    "SCALAR_ARRAY": Having(f.ARRAY | f.SCALAR),
    "MASK_ARRAY": Having(f.WAS_BYTE),
    # Python.
    "WHOLE": Having(f.WHOLE),
    "REAL": Having(f.REAL),
    "NOT_REAL": Having(0, f.REAL | f.FLOATING | f.ARRAY),
    "QUOTIENT": Having(f.QUOTIENT),
    "QUOTIENT_OF_WHOLE": Having(f.QUOTIENT, f.GUESS),
    "LAZY": Having(f.LAZY),
    "RANGE": Having(f.RANGE),
    "FRACTION": _literal(lambda value: type(value) is float and value % 1 != 0),
    "DIGITS": _literal(lambda value: type(value) is int),
    "UNEVEN": _literal(
        lambda value: type(value) is float and value % 1 != 0 and 1 / value % 1 != 0
    ),
    "CUDA": _literal(lambda value: bool(re.fullmatch(r"cuda(:\d+)?|torch\.cuda\.\w+", str(value)))),
    "LINEAR": _literal(lambda value: str(value).endswith("linear")),
    "DOTTED": _literal(lambda value: type(value) is str and "." in value),
    "LIST": lambda node, values: isinstance(node, ast.List | ast.ListComp),
    "RAGGED": _is_ragged,
    "UNSORTED_DICT": _is_unsorted,
    # Objects.
    "BCE": Having(f.BCE),
    "FUNCTION": Having(f.FUNCTION),
    "OPTIMIZER": _named("optim", f.OPTIMIZER),
    "SCHEDULER": _named("schedul", f.SCHEDULER),
    "DEVICE": _named("device", 0),
    "NAMED_MASK": _named("mask", 0),
    "ITERATOR": Having(f.ITERATOR),
    "NAMED_ITERATOR": _named("iter", f.ITERATOR),
    "VOCABULARY": lambda node, values: _is_vocabulary(last_name(node)),
    "PACKED": Having(f.PACKED),
}
