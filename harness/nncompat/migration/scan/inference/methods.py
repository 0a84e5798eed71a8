"""The methods of tensors."""

import ast
from collections.abc import Sequence

from nncompat.migration.scan import facts as f
from nncompat.migration.scan.facts import Value, bits
from nncompat.migration.scan.inference import names
from nncompat.migration.scan.inference.operators import arithmetic, compared, fresh, keyword


def cast_to(name: Value | None) -> int | None:
    return names.CASTS.get(name.rpartition(".")[2]) if isinstance(name, str) else None


def _reduction(name: str, base: int, call: ast.Call, arguments: Sequence[Value]) -> Value:
    tensor = f.TENSOR if base & (f.TENSOR | f.DATA) or keyword(call, "dim") else base & f.ARRAY
    elements = base & (f.FLOATING | f.INTEGER | f.COUNT)
    if name.startswith("arg"):
        elements = f.INTEGER | f.INDEX
    elif name == "sum" and base & (f.COMPARISON | f.BYTE):
        elements = f.INTEGER | f.COUNT
    if keyword(call, "dtype") or keyword(call, "axis"):
        return tensor
    if not (arguments[name == "norm" :] or keyword(call, "dim")):
        return tensor | elements | f.SCALAR * all(each.arg == "p" for each in call.keywords)
    kept = keyword(call, "keepdim") or len(arguments) > 1 + (name == "norm")
    shape = 0 if kept else f.REDUCED
    if name not in ("max", "min", "median") or base & f.ARRAY:
        along = keyword(call, "dim") or call.args[-1]
        is_rows = not kept and getattr(along, "value", None) == 0
        return tensor | elements | shape | f.ROWS_REDUCED * is_rows
    if keyword(call, "dim") or (arguments and bits(arguments[0]) & f.WHOLE):
        return f.TENSOR | elements | shape, f.TENSOR | f.INTEGER | f.INDEX | shape
    return tensor


def method(name: str, base: int, call: ast.Call, arguments: Sequence[Value], dtype: Value) -> Value:
    """`base.name(...)`, or the same as a function of torch."""
    if base & f.OBJECT:
        return base if name in ("cuda", "cpu", "to", "float", "double", "half") else 0
    if name in names.REDUCES:
        return _reduction(name, base, call, arguments)
    swaps = name == "transpose" and len(call.args) == 2 and getattr(call.args[1], "value", 1) != 0
    if (swaps or name in names.TENSOR_METHODS) and not base & f.ARRAY:
        base = base & ~f.QUOTIENT | f.TENSOR
    if name in ("keys", "values", "items") and not base & ~f.MAPPING and not arguments:
        return f.LAZY * bool(base or name != "values")
    if name == "astype" and arguments:
        kind = arguments[0] or getattr(call.args[0], "value", None)
        return f.ARRAY | (cast_to(kind) or 0)
    if name in ("new", "new_zeros", "new_ones"):
        return f.TENSOR | f.SHAPED | (cast_to(dtype) or 0)
    if not base & f.TENSOR:
        return 0
    elements = base & (f.TENSOR | f.GUESS | f.ELEMENTS)
    if name in ("cuda", "cpu"):
        return base | f.ON_DEVICE if name == "cuda" else base & ~f.ON_DEVICE
    if name in names.MOVES:
        return base
    if name in names.RESHAPES:
        flat = name == "flatten" and not arguments and not call.keywords
        flat |= name in ("view", "reshape") and list(arguments) == [f.WHOLE]
        column = name in ("view", "reshape") and len(arguments) == 2
        return elements | f.SHAPED | f.VECTOR * flat | f.MATRIX * column
    if name in names.CASTS or name in ("to", "type", "type_as"):
        cast = names.CASTS.get(name, cast_to(dtype or (arguments[0] if arguments else None)))
        if name == "to" and len(call.args) == 1 and not keyword(call, "dtype"):
            where = getattr(call.args[0], "id", None) or getattr(call.args[0], "attr", "")
            if where.endswith("device"):
                return base & ~f.ON_DEVICE
        return base & (f.TENSOR | f.GUESS | f.SHAPE | f.DATA) | (cast or 0)
    if name in names.COMPARES:
        return compared(base, 0)
    if name in names.POINTWISE:
        return fresh(base)
    if name in names.REAL_POINTWISE:
        return fresh(base) & ~f.ELEMENTS | f.FLOATING
    if name in names.ARITHMETIC and arguments and not call.keywords:
        return arithmetic(names.ARITHMETIC[name], base, bits(arguments[0]))
    return _other_method(name, base, call, arguments)


def _other_method(name: str, base: int, call: ast.Call, arguments: Sequence[Value]) -> Value:
    elements = base & (f.TENSOR | f.GUESS | f.ELEMENTS)
    match name:
        case "t" | "transpose" | "permute":
            if base & (f.TRANSPOSED | f.RESTRIDED):  # It may be transposed back.
                return elements | f.SHAPED
            nhwc = [getattr(each, "value", None) for each in call.args] == [0, 3, 1, 2]
            return elements | f.SHAPED | f.TRANSPOSED | (f.CHANNELS_LAST if nhwc else 0)
        case "contiguous":
            return elements | base & f.SHAPE
        case "squeeze":
            return elements
        case "expand" | "expand_as":
            return elements | f.SHAPED | f.EXPANDED
        case "size":
            return f.WHOLE if arguments or call.keywords else f.SIZE
        case "dim" | "numel":
            return f.WHOLE
        case "numpy":
            return (
                f.ARRAY | base & (f.GUESS | f.SCALAR) | (f.WAS_BYTE if base & f.COMPARISON else 0)
            )
        case "topk" | "sort" | "kthvalue":
            return elements | f.SHAPED, f.TENSOR | f.INTEGER | f.INDEX | f.SHAPED
        case "multinomial" | "nonzero" | "argsort" if not keyword(call, "as_tuple"):
            return f.TENSOR | f.INTEGER | f.INDEX | f.SHAPED
        case "chunk" | "split" | "unbind":
            return f.CHUNKS
        case "dot" | "trace" | "dist":
            return f.TENSOR | f.SCALAR
    return f.TENSOR if name in names.TENSOR_METHODS else 0
