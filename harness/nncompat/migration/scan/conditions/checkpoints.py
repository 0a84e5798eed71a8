"""Whether the code shows that a `torch.load` is not affected by its new default.

One object of another kind, such as a NumPy score, makes a whole file fail to load. So only what
is known of all of the file counts, and not the keys that the code goes on to read.
"""

import ast
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

from nncompat.migration.scan import facts as f
from nncompat.migration.scan.conditions.nearby import after, before, calls_in
from nncompat.migration.scan.context import Context
from nncompat.migration.scan.hits import Hit
from nncompat.migration.scan.inference.operators import last_name

# Neither a module, an array nor a container has one of these.
_OF_TENSORS = {"unsqueeze", "permute", "contiguous", "numpy", "dim", "numel", "expand_as"}
_ALLOWS = r"""safe_globals\(|TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD["']\] = ["'](?:1|y|yes|true)["']"""


def loads_only_weights(hit: Hit, file: Context) -> bool:
    """Or the file has told PyTorch what else to allow, or has a second try ready."""
    return bool(
        file.mentions(_ALLOWS)
        or _is_used_as_weights(hit)
        or _was_saved_plain(hit, file)
        or _is_retried(hit)
    )


def _name(node: ast.expr) -> str:
    """`x` or `self.x`, and nothing for a longer expression."""
    is_short = isinstance(node.value if isinstance(node, ast.Attribute) else node, ast.Name)
    return ast.unparse(node) if is_short else ""


def _uses(hit: Hit, name: str) -> Iterator[ast.AST]:
    """The calls, attributes and subscripts that `name` is first in, until it is assigned again."""
    trail = hit.trail
    statements = [*after(trail)]
    while trail.outer and isinstance(trail.outer.node, ast.If | ast.With | ast.Try):
        trail = trail.outer
        statements += after(trail)
    for statement in statements:
        yield from _uses_in(statement).get(name, ())
        if name in _assigned_in(statement):
            return


@lru_cache(maxsize=256)
def _assigned_in(statement: ast.stmt) -> set[str]:
    named = (node for node in ast.walk(statement) if isinstance(node, ast.Name | ast.Attribute))
    return {_name(node) for node in named if isinstance(node.ctx, ast.Store)}


@lru_cache(maxsize=256)
def _uses_in(statement: ast.stmt) -> dict[str, list[ast.AST]]:
    uses: dict[str, list[ast.AST]] = defaultdict(list)
    for node in ast.walk(statement):
        if isinstance(node, ast.Attribute | ast.Subscript):
            uses[_name(node.value)].append(node)
        elif isinstance(node, ast.Call) and node.args:
            uses[_name(node.args[0])].append(node)
            if isinstance(node.func, ast.Attribute) and node.func.attr in ("get", "pop"):
                uses[_name(node.func.value)].append(ast.Subscript(node.func.value, node.args[0]))
    return uses


def _is_used_as_weights(hit: Hit) -> bool:
    """As a whole state dict, by its use or its name, or as one tensor."""
    parent, name = next(hit.ancestors(), None), ""
    uses = [parent]
    if isinstance(parent, ast.Assign) and (name := _name(parent.targets[0])):
        uses = list(_uses(hit, name))
    if any(map(_picks_a_part, uses)):  # It is a whole checkpoint, whatever it is called.
        return False
    return name.endswith("state_dict") or any(map(_takes_weights, uses))


def _picks_a_part(use: ast.AST | None) -> bool:
    """By a key that is no parameter's: those of nested modules have a dot."""
    key = getattr(use.slice, "value", None) if isinstance(use, ast.Subscript) else None
    return isinstance(key, str) and "." not in key


def _takes_weights(use: ast.AST | None) -> bool:
    if isinstance(use, ast.Call):
        return last_name(use.func) == "load_state_dict"
    return isinstance(use, ast.Attribute) and use.attr in _OF_TENSORS


def _was_saved_plain(hit: Hit, file: Context) -> bool:
    """The last save to the same place, in the same block or one around it, wrote plain data."""
    place = hit.node.args and ast.unparse(hit.node.args[0])
    for trail in hit.trail.outwards():
        if isinstance(trail.node, ast.FunctionDef):
            break
        for statement in before(trail):
            calls = (call for name, call in calls_in(statement) if name == "save")
            saves = [c for c in calls if c.args[1:] and ast.unparse(c.args[1]) == place]
            if saves:
                return all(_is_plain(call.args[0], file) for call in saves)
    return False


def _is_plain(node: ast.expr, file: Context) -> bool:
    if isinstance(node, ast.Dict | ast.List | ast.Tuple):
        parts = node.values if isinstance(node, ast.Dict) else node.elts
        return all(_is_plain(part, file) for part in parts)
    if isinstance(node, ast.Call) and last_name(node.func) == "state_dict":
        return True
    known = file.values.get(node)
    # Duck typing takes a module for a tensor after .cuda() or .float(), but gives it no shape.
    is_tensor = f.bits(known) & (f.TENSOR | f.GUESS) == f.TENSOR and f.bits(known) & f.SHAPE
    return isinstance(node, ast.Constant) or known == f.WHOLE or bool(is_tensor)


def _is_retried(hit: Hit) -> bool:
    """In a `try` whose handler loads with weights_only=False."""
    around = hit.trail.outer and hit.trail.outer.node
    if not (isinstance(around, ast.Try) and hit.trail.node in around.body):
        return False
    for handler in around.handlers:
        caught = last_name(handler.type) if handler.type else "Exception"
        if caught in ("Exception", "UnpicklingError"):
            return "weights_only=False" in ast.unparse(handler)
    return False
