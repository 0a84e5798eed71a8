"""The statements around a hit."""

import ast
from collections.abc import Sequence
from functools import lru_cache

from nncompat.migration.scan.hits import Hit, Trail

_REACH = 30  # How many statements before or after a hit are looked at.


@lru_cache(maxsize=256)
def calls_in(statement: ast.AST) -> list[tuple[str, ast.Call]]:
    calls = (node for node in ast.walk(statement) if isinstance(node, ast.Call))
    return [(getattr(c.func, "attr", None) or getattr(c.func, "id", ""), c) for c in calls]


def before(trail: Trail) -> Sequence[ast.stmt]:
    """Nearest first."""
    return trail.block[max(0, trail.position - _REACH) : trail.position][::-1]


def after(trail: Trail) -> Sequence[ast.stmt]:
    return trail.block[trail.position + 1 : trail.position + _REACH]


def names_in(node: ast.AST) -> set[str]:
    """`self.x` counts as a name."""
    parts = (each for each in ast.walk(node) if isinstance(each, ast.Name | ast.Attribute))
    return set(map(ast.unparse, parts)) - {"self"}


def function_of(hit: Hit) -> ast.AST:
    """The one that the hit is in, or else its module."""
    around = (trail.node for trail in hit.trail.outwards())
    return next(node for node in around if isinstance(node, ast.FunctionDef | ast.Module))
