"""`-k`: words joined by `and`, `or`, `not` and parentheses, matched against `case[subject]`."""

import ast
import re
from collections.abc import Callable, Collection

from nncompat.errors import UsageError

_WORD = re.compile(r"[^\s()]+")


def selector(expression: str | None, case_ids: Collection[str]) -> Callable[[str], bool]:
    """A word matches the labels that contain it. A whole case id matches that case alone."""
    if not expression or expression.isspace():
        return lambda label: True
    words: list[str] = []

    def number(match: re.Match[str]) -> str:
        if match[0] in ("and", "or", "not"):
            return match[0]
        words.append(match[0].lower())
        return str(len(words) - 1)

    def holds(node: ast.expr, label: str) -> bool:
        match node:
            case ast.BoolOp(op, values):
                results = [holds(value, label) for value in values]
                return all(results) if isinstance(op, ast.And) else any(results)
            case ast.UnaryOp(ast.Not(), operand):
                return not holds(operand, label)
            case ast.Constant(int(index)):
                word = words[index]
                if word.partition("[")[0] in case_ids:
                    return label == word or label.startswith(f"{word}[")
                return word in label
        raise SyntaxError

    try:
        tree = ast.parse(_WORD.sub(number, expression).strip(), mode="eval").body
        holds(tree, "")
    except (SyntaxError, RecursionError):
        raise UsageError(f"-k {expression!r} is not words joined by and, or and not") from None
    return lambda label: holds(tree, label.lower())
