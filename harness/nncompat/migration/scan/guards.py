"""The tests that decide whether a piece of code runs: of a version, a device or the mode."""

import ast
import re
from collections.abc import Iterator
from functools import lru_cache

from nncompat.migration.rules.versions import Release
from nncompat.migration.scan.hits import Hit
from nncompat.migration.scan.version_checks import outcome

_VERSION = re.compile(
    r"__version__|version_info|(torch|numpy|np|python)\w*_?version|\bpy_?[23]\b|(torch|_pt)_?\d"
    r"|is_torch_\w*(less|greater)|hasattr\((torch|nn|F|np|numpy|sys|collections)\b",
    re.IGNORECASE,
)
_DEVICE = r"(?i)cuda|gpu|device|cpu|accelerator|nccl|\brank\b|_rank"
_MISSING = {"ImportError", "ModuleNotFoundError", "AttributeError", "NameError", "TypeError"}
_LOOK_BACK = 20  # Statements, for a test that returns early.
_spelling = lru_cache(maxsize=256)(ast.unparse)


def _returns(block: list[ast.stmt], or_raises: bool = False) -> bool:
    last = block[-1] if block else None
    if isinstance(last, ast.If):
        return _returns(last.body, or_raises) and _returns(last.orelse, True)
    if isinstance(last, ast.With):
        return _returns(last.body, or_raises)
    if isinstance(last, ast.Try):
        return _returns(last.body) and all(_returns(each.body, True) for each in last.handlers)
    return isinstance(last, ast.Return) or (or_raises and isinstance(last, ast.Raise))


def _tests(hit: Hit) -> Iterator[tuple[ast.expr, bool | None]]:
    """Each with the outcome that leads to the hit, or None if the hit is a part of it."""
    inner = hit.node
    for node in hit.ancestors():
        if isinstance(node, ast.IfExp):
            yield node.test, None if inner is node.test else inner is node.body
        elif isinstance(node, ast.BoolOp):
            yield node.values[0], None if inner is node.values[0] else isinstance(node.op, ast.And)
        inner = node
    for trail in hit.trail.outwards():
        if trail.outer and isinstance(around := trail.outer.node, ast.If):
            yield around.test, trail.block is around.body
        for earlier in trail.block[max(0, trail.position - _LOOK_BACK) : trail.position]:
            if isinstance(earlier, ast.If) and _returns(earlier.body):
                yield earlier.test, False


def _exits(handler: ast.ExceptHandler) -> bool:
    return "exit(" in _spelling(handler.body[-1])


def _has_fallback(hit: Hit) -> bool:
    """Whether it is in a short `try` for something that may be missing, or is the fallback."""
    inner = hit.trail
    while inner.outer and isinstance(inner.outer.node, ast.If | ast.With):
        inner = inner.outer
    outer = inner.outer
    if not (outer and isinstance(outer.node, ast.Try) and len(outer.node.body) <= 3):
        return False
    if inner.block is outer.node.finalbody:
        return False
    imports = any(isinstance(each, ast.Import | ast.ImportFrom) for each in outer.node.body)
    for handler in outer.node.handlers:
        caught = set(re.findall(r"\w+", _spelling(handler.type))) if handler.type else {"Exception"}
        catches = caught & _MISSING or (imports and "Exception" in caught)
        if catches and not (isinstance(handler.body[0], ast.Raise) or _exits(handler)):
            return True
    return False


def under_version_test(hit: Hit, end: Release) -> bool:
    """A test that is sure to lead to the hit on `end` is no guard."""
    return _has_fallback(hit) or any(
        _VERSION.search(_spelling(test)) and (needed is None or outcome(test, end) != needed)
        for test, needed in _tests(hit)
    )


def under_test_of(expression: str, hit: Hit) -> bool:
    return any(re.search(expression, _spelling(test)) for test, _ in _tests(hit))


def under_device_test(hit: Hit) -> bool:
    functions = (t.node for t in hit.trail.outwards() if isinstance(t.node, ast.FunctionDef))
    for function in functions:  # Such as an override of cuda(), or a test that requires a GPU.
        if re.search(
            "cuda|gpu", " ".join([function.name, *map(_spelling, function.decorator_list)])
        ):
            return True
    return under_test_of(_DEVICE, hit)


def settings_of(hit: Hit) -> Iterator[str]:
    """The context managers and decorators that it runs under, as far as its own function."""
    for trail in hit.trail.outwards():
        if isinstance(trail.node, ast.With):
            yield from map(_spelling, trail.node.items)
        elif isinstance(trail.node, ast.FunctionDef):
            yield from map(_spelling, trail.node.decorator_list)
            return
