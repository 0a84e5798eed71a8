"""Conditions on whether a value is a tensor, and on what is done with it."""

import ast
from functools import lru_cache
from itertools import islice

from nncompat.migration.scan.conditions.nearby import before, calls_in, function_of, names_in
from nncompat.migration.scan.context import Context
from nncompat.migration.scan.guards import settings_of
from nncompat.migration.scan.hits import Hit
from nncompat.migration.scan.inference.operators import keyword


@lru_cache(maxsize=4)
def _calls_numpy(function: ast.AST, file: Context) -> bool:
    called = (file.values.get(call.func) for _, call in calls_in(function))
    return any(str(name).startswith("numpy.") for name in called)


def away_from_numpy(hit: Hit, file: Context) -> bool:
    return file.has_torch and not _calls_numpy(function_of(hit), file)


def function_or_pair(hit: Hit, file: Context) -> bool:
    """Objects that act like tensors have a `solve` too, but it does not give two results."""
    user = next(islice(hit.ancestors(), 1, None), None)
    is_unpacked = isinstance(user, ast.Assign) and isinstance(user.targets[0], ast.Tuple)
    is_picked = isinstance(user, ast.Subscript) and isinstance(user.slice, ast.Constant)
    return bool(hit.name) or is_unpacked or is_picked or getattr(user, "attr", "") == "solution"


@lru_cache(maxsize=4)
def _set_as_attributes(function: ast.AST) -> set[object]:
    """What setattr is given: a name, or else the expression."""
    calls = (call for name, call in calls_in(function) if name == "setattr" and call.args)
    return {getattr(call.args[-1], "id", call.args[-1]) for call in calls}


def result_set_as_attribute(hit: Hit, file: Context) -> bool:
    """A weight that is read with getattr, dropped, and put back with setattr."""
    statement = hit.trail.node
    results = names_in(statement.targets[0]) if isinstance(statement, ast.Assign) else set()
    return not _set_as_attributes(function_of(hit)).isdisjoint([hit.node, *results])


def _reduced_dimension(hit: Hit) -> object:
    """The dimension that the hit's reduction names, if it is written in the same expression."""
    node = hit.holes["REDUCED"]
    if isinstance(node, ast.Name):
        earlier = (each for each in before(hit.trail) if isinstance(each, ast.Assign))
        node = next((each.value for each in earlier if node.id in names_in(each.targets[0])), node)
    for name, call in calls_in(node):
        if name in ("sum", "mean", "norm", "std", "var", "max", "min", "prod"):
            dimension = keyword(call, "dim") or (call.args[-1] if call.args else None)
            return dimension and ast.unparse(dimension)
    return None


def same_dimension_as_reduction(hit: Hit, file: Context) -> bool:
    taken = ast.unparse(hit.holes["WHOLE"]) if "WHOLE" in hit.holes else "1"
    return _reduced_dimension(hit) == taken and taken not in ("0", "-1")


def reduced_past_first_dimension(hit: Hit, file: Context) -> bool:
    return _reduced_dimension(hit) not in (None, "0")


def may_record_gradients(hit: Hit, file: Context) -> bool:
    return not any(
        words in text for text in settings_of(hit) for words in ("no_grad", "inference_mode")
    )
