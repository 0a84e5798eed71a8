"""Letting an innermost loop shed its guards, which would slow a tight one by more than half.

Once the lines that every turn runs have had their looks, the loop goes on in a copy that has those
lines as they were written. Branches keep their guards, as they may run for the first time at any
turn.

    for x in looked_at(xs, guards):        while looks[guard]:
        guarded                                if not test: break
    else:                                      guarded
        for x in remaining():              else:
            settled                            while test: settled
"""

import ast
import copy
import threading
from typing import Any

from . import syntax

# A copy of these would mean something else, or would be copied again in its turn.
_UNREPEATABLE = (ast.For, ast.While, ast.Global, ast.Nonlocal, ast.FunctionDef, ast.ClassDef)


class Turns(threading.local):
    """Splits one iteration in two. No other code runs between the halves."""

    def __init__(self, looks: "list[int]") -> None:
        self._looks = looks

    def looked_at(self, items: Any, guards: Any) -> Any:
        iterator = iter(items)
        for item in iterator:
            yield item
            if not any(self._looks[guard] for guard in guards):
                self._rest = [iterator]
                return
        self._rest = [()]  # An iterator that has ended may start anew if it is asked again.

    def remaining(self) -> Any:
        return self._rest.pop()


def split(old: Any, new: Any) -> Any:
    """`new` is the loop `old` with guards, each with its number and what it replaces."""
    inside = (node for statement in old.body for node in ast.walk(statement))
    if old.orelse or any(map(_needs_guards, inside)):
        return new
    guards: list[int] = []
    at, settled = syntax.position(old), copy.copy(new)
    settled.body = _settled(new.body, guards)
    if isinstance(old, ast.While):
        settled.test = _plain(new.test, guards)
    if not guards:
        return new
    left = [syntax.looks(guard, at) for guard in guards]
    any_left = ast.BoolOp(ast.Or(), left, **at) if len(left) > 1 else left[0]
    if isinstance(old, ast.While):
        leave = ast.If(new.test, [ast.Pass(**at)], [ast.Break(**at)], **at)
        return ast.While(any_left, [leave, *new.body], [settled], **at)
    first, second = copy.copy(new), copy.copy(settled)
    first.iter = syntax.hook("looked_at", at, new.iter, syntax.constant(tuple(guards), at))
    first.orelse, second.iter = [second], syntax.hook("remaining", at)
    return ast.If(any_left, [first], [settled], **at)


def _needs_guards(node: Any) -> bool:
    """A switch of mode gives every line its looks again."""
    return isinstance(node, _UNREPEATABLE) or getattr(node, "attr", "") in ("train", "eval")


def _settled(body: Any, guards: "list[int]") -> Any:
    """Without the guards that every turn meets, which are added to `guards`."""
    settled = list(body)
    for position, statement in enumerate(body):
        statement = settled[position] = copy.copy(_plain(statement, guards))
        if isinstance(statement, ast.If):
            statement.test = _plain(statement.test, guards)
        if any(isinstance(node, ast.Continue) for node in ast.walk(statement)):
            break
    return settled


def _plain(node: Any, guards: "list[int]") -> Any:
    if hasattr(node, "guard"):
        guards.append(node.guard)
    return getattr(node, "plain", node)
