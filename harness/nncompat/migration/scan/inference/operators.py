"""Operators, attributes, subscripts and calls of objects."""

import ast
import re
from functools import cache

from nncompat.migration.scan import facts as f
from nncompat.migration.scan.facts import Value, bits
from nncompat.migration.scan.inference import names

_LOSS = re.compile(r"(^|_)(loss|cost|err|nll|kld?|penalty)(_|\d*$)|Loss$|^(err|loss)[A-Z]")
_CRITERION = re.compile(r"(^|_)(crit|criterion|loss|loss_fn|loss_func|loss_function)$|^criterion")
is_loss_name = cache(lambda name: _LOSS.search(name) is not None)
is_criterion_name = cache(lambda name: _CRITERION.search(name) is not None)


def keyword(call: ast.Call, name: str | None) -> ast.expr | None:
    return next((each.value for each in call.keywords if each.arg == name), None)


def fresh(value: int) -> int:
    """A new tensor with one element for each of this one's."""
    strides = f.RESTRIDED if value & (f.TRANSPOSED | f.RESTRIDED) else 0
    return value & (f.TENSOR | f.ARRAY | f.GUESS | f.ELEMENTS | f.SHAPE | f.DATA) | strides


def compared(left: int, right: int) -> int:
    kind = (left | right) & (f.TENSOR | f.ARRAY | f.DATA)
    return f.COMPARISON | kind | fresh(left) & f.RESTRIDED


def arithmetic(operator: type[ast.operator], left: int, right: int) -> int:
    both, either = left & right, left | right
    if operator is ast.Mod and not left:  # It may be formatting a string.
        return 0
    if not either & (f.TENSOR | f.ARRAY | f.SCALAR | f.COMPARISON):
        if operator is ast.Div and left & f.DATA:
            return f.DATA
        if operator is ast.Div:
            quotient = f.QUOTIENT if right & f.WHOLE else f.QUOTIENT | f.GUESS  # Or two paths.
            return either & f.REAL or quotient
        if operator in (ast.Add, ast.Sub, ast.Mult):
            known = left and right and either & f.REAL
            return both & f.WHOLE or known or either & (f.QUOTIENT | f.GUESS | f.DATA)
        return both & f.WHOLE if operator in (ast.FloorDiv, ast.Mod) else 0
    result = either & (f.TENSOR | f.ARRAY | f.GUESS | f.SHAPED | f.DATA) | fresh(left) & f.RESTRIDED
    if operator is ast.MatMult:
        return either & f.TENSOR
    if operator in (ast.BitAnd, ast.BitOr, ast.Mult) and both & f.COMPARISON:
        return result | f.COMPARISON
    if either & f.NUMBER or (operator is ast.Div and not right):  # Scaling keeps the shape.
        result |= either & f.ROWS_REDUCED
    if either & f.SCALAR:
        if all(side & (f.SCALAR | f.NUMBER) for side in (left, right)):
            result |= f.SCALAR
        elif operator in (ast.Div, ast.Sub) and not left & ~f.GUESS:
            pass  # As in `x / x.norm()` and `x - x.mean()`.
        elif not left & ~f.GUESS or not right & ~f.GUESS or either & f.QUOTIENT:
            result |= f.SCALAR | f.GUESS  # What scales a loss is nearly always a number.
    if either & (f.FLOATING | f.REAL) or operator is ast.Div:
        return result | f.FLOATING
    if all(side & (f.INTEGER | f.WHOLE) for side in (left, right)):
        return result | either & (f.INTEGER | f.STEPS | f.COUNT)
    return result


def element(container: Value) -> int:
    """What one step of iteration gives, or one integer index."""
    known = bits(container)
    if known & f.CHUNKS:
        return f.TENSOR | f.CHUNK
    if known & (f.SIZE | f.RANGE):
        return f.WHOLE
    kept = (
        known & (f.TENSOR | f.ARRAY | f.GUESS | f.ELEMENTS) if known & (f.TENSOR | f.ARRAY) else 0
    )
    return kept | f.SCALAR if known & f.VECTOR else kept


def last_name(node: ast.expr) -> str:
    """`loss` in `loss`, `self.loss` and `loss.cpu()`."""
    while isinstance(node, ast.Call) and getattr(node.func, "attr", "") in names.MOVES:
        node = node.func.value  # type: ignore[attr-defined]
    return getattr(node, "id", None) or getattr(node, "attr", "")


def attribute(node: ast.Attribute, base: Value) -> Value:
    known = bits(base)
    if node.attr == "data":
        if not known & f.SHAPE and is_loss_name(last_name(node.value)):
            known |= f.SCALAR | f.GUESS
        tensor = f.TENSOR if known & (f.SCALAR | f.COMPARISON) and not known & f.ARRAY else 0
        return known & ~(f.NUMBER | f.UNSET | f.CHUNK) | tensor | f.DATA
    if node.attr == "shape":
        return f.SIZE
    if isinstance(base, tuple) and len(base) == 2 and node.attr in ("values", "indices"):
        return base[node.attr == "indices"]
    return 0


def subscript(node: ast.Subscript, base: Value, index: Value) -> Value:
    if isinstance(base, tuple):
        position = getattr(node.slice, "value", None)
        return base[position] if type(position) is int and position < len(base) else 0
    known = bits(base)
    if index == f.WHOLE:
        return element(known)
    if not known & (f.TENSOR | f.ARRAY):
        return 0
    sliced = f.RESTRIDED | f.SHAPED | f.VECTOR if isinstance(node.slice, ast.Slice) else 0
    return known & (f.TENSOR | f.ARRAY | f.GUESS | f.ELEMENTS | sliced)


def layer(callee: ast.expr, known: int, argument: int) -> int:
    """The result of calling an object."""
    if known & f.FUNCTION_CLASS:
        return f.FUNCTION
    if known & f.CRITERION:
        return f.TENSOR | f.FLOATING | f.SCALAR
    if known & f.CONVOLUTION:
        return f.TENSOR | f.SHAPED | (f.RESTRIDED if argument & f.CHANNELS_LAST else 0)
    if known & f.POINTWISE:
        return f.TENSOR | fresh(argument) & f.RESTRIDED
    if known & f.LAYER:
        return f.TENSOR | f.SHAPED if known & f.SHAPED else 0
    return f.SCALAR | f.GUESS if is_criterion_name(last_name(callee)) else 0
