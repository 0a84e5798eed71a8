"""Conditions on the idioms of 0.x: Variables, `.data` and the old internals."""

import ast
from functools import lru_cache

from nncompat.migration.scan import facts as f
from nncompat.migration.scan.conditions.nearby import before, function_of
from nncompat.migration.scan.context import Context
from nncompat.migration.scan.hits import Hit
from nncompat.migration.scan.patterns import pattern


def read_as_number(hit: Hit, file: Context) -> bool:
    parent = next(hit.ancestors(), None)
    kept = isinstance(parent, ast.Attribute | ast.Assign | ast.For | ast.comprehension)
    indexed = isinstance(parent, ast.Subscript) and parent.value is hit.node
    return file.has_variables and not (kept or indexed)


@lru_cache(maxsize=4)
def _not_numbers(function: ast.AST) -> set[str]:
    """The names that are iterated over, have an attribute read, or have an index other than 0."""
    used = []
    for node in ast.walk(function):
        if isinstance(node, ast.For | ast.comprehension):
            used.append(node.iter)
        elif isinstance(node, ast.Attribute) or (
            isinstance(node, ast.Subscript) and getattr(node.slice, "value", None) != 0
        ):
            used.append(node.value)
    return {each.id for each in used if isinstance(each, ast.Name)}


def only_read_as_number(hit: Hit, file: Context) -> bool:
    name = getattr(hit.node.value, "id", None)
    if not (name and isinstance(hit.node.ctx, ast.Load) and read_as_number(hit, file)):
        return False
    return name not in _not_numbers(function_of(hit))


def else_of_variable_test(hit: Hit, file: Context) -> bool:
    if not (file.has_variables and isinstance(hit.node, ast.Name)):
        return False
    tests = [node.test for node in hit.ancestors() if isinstance(node, ast.IfExp)]
    if (outer := hit.trail.outer) and hit.trail.block is getattr(outer.node, "orelse", None):
        tests += [outer.node.test] if isinstance(outer.node, ast.If) else []
    earlier = (each for each in before(hit.trail) if isinstance(each, ast.If))
    tests += [each.test for each in earlier if isinstance(each.body[-1], ast.Return)]
    patterns = [pattern(f"type(A) {op} VARIABLE") for op in ("==", "is")]
    found = (each.match(test, file.values) for test in tests for each in patterns)
    return any(holes and getattr(holes["A"], "id", None) == hit.node.id for holes in found)


def legacy_function(hit: Hit, file: Context) -> bool:
    owner = hit.trail.node
    return isinstance(owner, ast.ClassDef) and any(
        isinstance(method, ast.FunctionDef)
        and method.name == "forward"
        and not method.decorator_list
        and [each.arg for each in method.args.args[:1]] == ["self"]
        and owner.name not in file.mentions(r"\b(\w+)(?:\(\))?\.apply\b")  # That still works.
        for method in owner.body
    )


def backend_function(hit: Hit, file: Context) -> bool:
    """Other libraries have a `_backend` too, but not with the name of a layer in it."""
    name = getattr(next(hit.ancestors(), None), "attr", "")
    return file.has_torch and (name[:1].isupper() or name == "library_state") and not name.isupper()


def reshapes_in_place(hit: Hit, file: Context) -> bool:
    """As a statement. Where the result is used, the reshaped alias may be all that is wanted."""
    is_tensor = f.bits(file.values.get(hit.holes["NOT_SELF"])) & f.TENSOR
    if not is_tensor and file.mentions(r"namedtuple\(.*\bdata\b"):  # The field may be meant.
        return False
    return isinstance(hit.trail.node, ast.Expr) and all(map(_is_chain, hit.ancestors()))


def _is_chain(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return getattr(node.func, "attr", "").endswith("_")
    return isinstance(node, ast.Attribute | ast.Expr)
