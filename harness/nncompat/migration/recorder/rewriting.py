"""Rewriting a module's syntax tree so that its first runs of each line pass through `hooks`.

    y = f(x) + 1

becomes, in effect,

    y = operand(1, callee(0, f)(x)) + 1 if looks[0] and enter(0) else f(x) + 1

so that once a line has had its looks, it costs one list lookup. PyTorch itself is not patched, and
source files are not changed.
"""

import ast
import copy
import re
from typing import Any

from . import loops, syntax
from .sites import CLAUSES, Site, Table

_ATTRIBUTES = ("data", "grad", "T")
_OPERATORS = {
    **{name: name.lower() for name in ("Add", "Sub", "Mod", "Pow", "FloorDiv", "LShift", "RShift")},
    **{f"Bit{name}": name.lower() for name in ("And", "Or", "Xor")},
    "Mult": "mul",
    "MatMult": "matmul",
    "Div": "truediv",
}
_COMPILED = re.compile(r"'(\w*jit|\w*vectorize|script\w*)'")  # By a decorator.
_STATEMENTS = (ast.Expr, ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Return, ast.Assert)
_ELEMENTS = ("elt", "key", "value", "body")  # Of comprehensions and lambdas, which run again.
_SCOPES = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class Rewriter:
    """Makes new nodes, as the old ones stay in use for the runs that are not looked at."""

    def __init__(self, table: Table, file: int, looks: int, read_later: "set[ast.AST]") -> None:
        self._table, self._file, self._looks = table, file, looks
        self._read_later = read_later  # The assignments that use `_` as any other name.
        self._guard = -1

    def block(self, statements: Any) -> Any:
        return [self._statement(statement) for statement in statements]

    def _statement(self, node: Any) -> Any:
        if isinstance(node, _STATEMENTS):
            return self._guarded(node, self._simple, ast.If)
        new = copy.copy(node)
        for name in ("body", "orelse", "finalbody", "handlers", "cases"):
            if hasattr(node, name):
                setattr(new, name, self.block(getattr(node, name)))
        if isinstance(node, (ast.If, ast.While)):
            new.test = self._guarded(node.test, self._truth)
        elif isinstance(node, ast.For):
            new.iter = self._guarded(node.iter, self._expression)
        elif isinstance(node, ast.ExceptHandler):
            at = syntax.position(node)
            kinds = node.type or ast.Name("BaseException", syntax.LOAD, **at)
            watched = syntax.hook("clause", at, kinds)
            new.type = ast.IfExp(syntax.looks(CLAUSES, at), watched, kinds, **at)
        if isinstance(node, (ast.For, ast.While)):
            return loops.split(node, new)
        decorators = getattr(node, "decorator_list", ())
        # A compiler cannot follow the hooks. Those lines will be reported as not covered.
        return node if any(_COMPILED.search(ast.dump(each)) for each in decorators) else new

    def _guarded(self, node: Any, rewrite: Any, choice: Any = ast.IfExp) -> Any:
        table, outer, known = self._table, self._guard, len(self._table.sites)
        guard = self._guard = len(table.guards)
        table.guards.append((self._file, node.lineno))
        table.looks.append(self._looks)
        new = rewrite(node)
        self._guard = outer
        if len(table.sites) == known:
            del table.guards[guard:], table.looks[guard:]
            return node
        at = syntax.position(node)
        enter = syntax.hook("enter", at, syntax.constant(guard, at))
        test = ast.BoolOp(ast.And(), [syntax.looks(guard, at), enter], **at)
        guarded = choice(test, *(([new], [node]) if choice is ast.If else (new, node)), **at)
        guarded.guard, guarded.plain = guard, node
        return guarded

    def _site(self, hook: str, node: Any, operand: Any, wanted: Any = None, *more: str) -> Any:
        line = getattr(getattr(node, "func", None), "end_lineno", None) or node.lineno
        self._table.sites.append(Site(self._file, line, self._guard, wanted))
        at = syntax.position(node)
        number = syntax.constant(len(self._table.sites) - 1, at)
        return syntax.hook(hook, at, number, operand, *(syntax.constant(each, at) for each in more))

    def _simple(self, node: Any) -> Any:
        new = copy.copy(node)
        if isinstance(node, ast.Assert):
            new.test = self._truth(node.test)
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            at = syntax.position(node)
            operand = self._site("operand", node, ast.Name(node.target.id, syntax.LOAD, **at))
            name = f"__i{_OPERATORS[type(node.op).__name__]}__"
            method = ast.Attribute(operand, name, syntax.LOAD, **at)
            value = ast.Call(method, [self._expression(node.value)], [], **at)
            return ast.Assign([node.target], value, **at)
        elif isinstance(node, ast.AugAssign):
            new.target, new.value = self._target(node.target), self._expression(node.value)
        elif isinstance(node, ast.Assign):
            new.targets = [
                self._target(each) if isinstance(each, ast.Subscript) else each
                for each in node.targets
            ]
            wanted = None if node in self._read_later else syntax.unpacked(node.targets)
            new.value = self._expression(node.value, wanted)
        elif node.value is not None:
            new.value = self._expression(node.value, () if isinstance(node, ast.Expr) else None)
        return new

    def _target(self, node: Any) -> Any:
        new = self._children(node)
        new.value = self._site("holder", node, new.value)
        return new

    def _truth(self, node: Any) -> Any:
        if isinstance(node, ast.BoolOp):
            return ast.BoolOp(node.op, list(map(self._truth, node.values)), **syntax.position(node))
        new = self._expression(node)
        is_plain = isinstance(node, ast.Compare) and not syntax.is_arithmetic(node)
        if is_plain or not isinstance(node, (ast.Compare, ast.Name, ast.Call, ast.Subscript)):
            return new
        return self._site("truth", node, new)

    def _expression(self, node: Any, wanted: Any = None) -> Any:
        if not isinstance(node, ast.AST):
            return node
        if isinstance(node, _SCOPES):
            new: Any = self._children(node, skip=(*_ELEMENTS, "args"))
            for name in _ELEMENTS:
                if hasattr(node, name):
                    setattr(new, name, self._guarded(getattr(node, name), self._expression))
            return new
        if isinstance(node, ast.comprehension):
            new = self._children(node, skip=("ifs", "target"))
            new.ifs = [self._guarded(test, self._truth) for test in node.ifs]
        elif isinstance(node, ast.IfExp):
            new = self._children(node, skip=("test",))
            new.test = self._truth(node.test)
        elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            new = ast.UnaryOp(node.op, self._truth(node.operand), **syntax.position(node))
        elif isinstance(node, ast.Subscript):
            new = self._children(node, skip=("value",))
            value = self._expression(node.value, syntax.picked(node.slice))
            new.value = self._site("operand", node, value)
        else:
            new = self._operation(node, self._children(node), wanted)
        return new

    def _operation(self, node: Any, new: Any, wanted: Any) -> Any:
        if isinstance(node, ast.Call):
            new.func = self._site("callee", node, new.func, wanted)
        elif isinstance(node, ast.BinOp) or syntax.is_arithmetic(node):
            new.left = self._site("operand", node, new.left)
        elif isinstance(node, ast.UnaryOp) and not syntax.is_literal(node.operand):
            new.operand = self._site("operand", node, new.operand)
        elif isinstance(node, ast.Attribute) and node.attr in _ATTRIBUTES:
            return self._site("attribute", node, new.value, None, node.attr)
        return new

    def _children(self, node: Any, skip: Any = ()) -> Any:
        if not node._fields:
            return node
        new = copy.copy(node)
        for name, value in ast.iter_fields(node):
            if name not in skip:
                many = isinstance(value, list)
                done = list(map(self._expression, value)) if many else self._expression(value)
                setattr(new, name, done)
        return new
