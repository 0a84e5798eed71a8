"""How a test of PyTorch's or Python's version comes out after the move."""

import ast
import operator
import re
from collections.abc import Callable
from typing import Any

from nncompat.migration.rules.versions import Release

_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
_OPERATOR = r" (?P<operator>[<>]=?|[=!]=) "
_PARSER = r"(?:[\w.]+\()?"  # Such as LooseVersion or version.parse.
_TORCH = re.compile(
    rf"{_PARSER}torch\.__version__\)?{_OPERATOR}{_PARSER}'(?P<major>\d+)\.(?P<minor>\d+)[\w.]*'\)?"
)
_PYTHON = re.compile(
    rf"(?:sys\.)?version_info(?:(?:\[0\]|\.major){_OPERATOR}(?P<major>\d)"
    r"| (?P<order>[<>]=?) \(3,(?: 0)?\))"
)


def outcome(test: ast.expr, end: Release) -> bool | None:
    """On PyTorch `end` and Python 3. None unless that is sure."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        inner = outcome(test.operand, end)
        return None if inner is None else not inner
    text = ast.unparse(test)
    if found := re.fullmatch(r"(?:six\.)?PY([23])", text):
        return found[1] == "3"
    if found := _PYTHON.fullmatch(text):
        if found["order"]:
            return found["order"].startswith(">")
        return _OPERATORS[found["operator"]](3, int(found["major"]))
    if found := _TORCH.fullmatch(text):
        named = int(found["major"]), int(found["minor"])
        return None if named == end else _OPERATORS[found["operator"]](end, named)
    return None
