"""Reading and making syntax nodes, in the ways that every Python since 3.6 has."""

import ast
from typing import Any

PREFIX = "__nncompat_"  # The hooks are among the builtins, as `__nncompat_callee__` and so on.
LOAD = ast.Load()


def is_arithmetic(node: Any) -> bool:
    """Whether it is one comparison that a tensor could answer."""
    kinds = (ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE)
    return isinstance(node, ast.Compare) and len(node.ops) == 1 and isinstance(node.ops[0], kinds)


def is_literal(node: Any) -> bool:
    return type(node).__name__ in ("Num", "Constant")


def picked(key: Any) -> Any:
    """The position that `f()[1]` takes."""
    key = key.value if type(key).__name__ == "Index" else key
    value = ast.literal_eval(key) if is_literal(key) else None
    return (value,) if type(value) is int else None


def unpacked(targets: Any) -> Any:
    """The positions that `_, index = f()` takes."""
    names = getattr(targets[0], "elts", None)
    if len(targets) > 1 or not names or any(isinstance(each, ast.Starred) for each in names):
        return None
    return tuple(i for i, each in enumerate(names) if getattr(each, "id", None) != "_")


def position(node: Any) -> "dict[str, Any]":
    return {name: getattr(node, name) for name in node._attributes}


def constant(value: Any, at: Any) -> Any:
    return ast.Constant(value, **at)


def index(value: int, at: Any) -> Any:
    wrap = getattr(ast, "Index", lambda node: node)  # Needed before Python 3.9.
    return wrap(constant(value, at))


def builtin(name: str, at: Any) -> Any:
    return ast.Name(f"{PREFIX}{name}__", LOAD, **at)


def looks(guard: int, at: Any) -> Any:
    return ast.Subscript(builtin("looks", at), index(guard, at), LOAD, **at)


def hook(name: str, at: Any, *args: Any) -> Any:
    return ast.Call(builtin(name, at), list(args), [], **at)
