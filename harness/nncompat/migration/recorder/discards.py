"""Which assignments to `_` throw a value away, as nothing can read it afterwards."""

import ast
from typing import Any

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_BLOCKS = ("body", "orelse", "finalbody")


def read_later(module: ast.Module) -> "set[ast.AST]":
    """The assignments whose `_` may be read. Where there is doubt, it is."""
    nodes = list(ast.walk(module))
    if not any(map(_reads, nodes)):
        return set()
    if any(isinstance(each, (ast.Global, ast.Nonlocal)) and "_" in each.names for each in nodes):
        return set(filter(_assigns, nodes))
    read: set[ast.AST] = set()
    _follow_block(module.body, set(), _assignments(module.body), read)
    return read


def _follow_block(block: Any, reaching: Any, scope: Any, read: Any) -> None:
    """`_` may hold the value of any in `reaching`, and for code that runs later, of `scope`."""
    for statement in block:
        if _assigns(statement):
            _follow(statement, reaching, scope, read)
            reaching = {statement}
        else:  # In a loop or after an error, any of its own may have run last.
            reaching = reaching | _assignments([statement])
            _follow(statement, reaching, scope, read)


def _follow(node: Any, reaching: Any, scope: Any, read: Any) -> None:
    if _reads(node):
        read |= reaching
    if isinstance(node, ast.GeneratorExp):
        reaching = scope
    inner, inner_scope = reaching, scope
    if isinstance(node, _FUNCTIONS):
        own = _assignments(list(ast.iter_child_nodes(node)))
        is_local = own or any(getattr(each, "arg", "") == "_" for each in ast.walk(node.args))
        inner, inner_scope = (set(), own) if is_local else (scope, scope)
    elif isinstance(node, ast.For) and _binds(node.target):
        inner = set()
    elif isinstance(node, _COMPREHENSIONS) and any(_binds(each.target) for each in node.generators):
        _follow(node.generators[0].iter, reaching, scope, read)
        return
    for name, value in ast.iter_fields(node):
        held = (inner, inner_scope) if name == "body" else (reaching, scope)
        parts = value if isinstance(value, list) else [value]
        if name in _BLOCKS:
            _follow_block(parts, *held, read)
        else:
            for part in parts:
                if isinstance(part, ast.AST):
                    _follow(part, *held, read)


def _assignments(nodes: Any) -> "set[ast.AST]":
    """Among these and inside them, but not in a function of its own."""
    found, pending = set(), list(nodes)
    while pending:
        node = pending.pop()
        if _assigns(node):
            found.add(node)
        elif not isinstance(node, (*_FUNCTIONS, ast.expr)):
            pending += ast.iter_child_nodes(node)
    return found


def _assigns(node: Any) -> bool:
    return isinstance(node, ast.Assign) and any(map(_binds, node.targets))


def _binds(target: Any) -> bool:
    return getattr(target, "id", "") == "_" or any(map(_binds, getattr(target, "elts", ())))


def _reads(node: Any) -> bool:
    if isinstance(node, ast.AugAssign):
        return _binds(node.target)
    return isinstance(node, ast.Name) and node.id == "_" and isinstance(node.ctx, ast.Load)
