"""Whether a call that raised, in a script that caught that, still leads to the same branch."""

import re

from nncompat.errors import describe
from nncompat.migration import schema
from nncompat.migration.recorder.catching import class_name
from nncompat.migration.verdicts import Problem

# How a release says that it has no such signature, option, kernel or mix of types.
_LACKS_FEATURE = re.compile(
    r"^(Type|Attribute|NotImplemented|Import|ModuleNotFound)Error:"
    r"|not (yet |currently )?implemented"
    r"|(not|n't|only|no longer) (\w+ )?support|unsupported|not a valid value|not compiled"
    r"|expected\b.*\b(d?type|\w+Tensor)\b.*\bbut (got|found)",
    re.IGNORECASE,
)
_UNSEEN = "No except clause in the recorded code caught that, so what follows is not known"


def problem(call: schema.Call, error: BaseException | None) -> Problem | None:
    """`error` is what the call raises now."""
    old = call.raised
    assert old is not None
    said = f"{old.type}: {old.message}"
    was = f"where it raised {said:.200}".rstrip(".: ")
    seen = [route for route in old.routes if any(clause.catches for clause in route)]
    if error is None:
        text = f"now succeeds, {was}"
        if not seen:
            return Problem("branch", f"{text}. {_UNSEEN}", harmless=True)
        if not call.tensors or _LACKS_FEATURE.search(said):
            text += ". That looks like a test for a feature, whose fallback no longer runs"
            return Problem("branch", text, harmless=True)
        return Problem("branch", f"{text}. The code that caught that no longer runs")
    if class_name(type(error)) == old.type:
        return None
    names = {class_name(kind) for kind in type(error).__mro__}
    text = f"now raises {describe(error, 200).rstrip('.')}, {was}"
    for clause in (clause for route in old.routes for clause in route):
        if clause.catches == names.isdisjoint(clause.types):
            change = "no longer catches" if clause.catches else "now catches"
            return Problem(
                "branch", f"{text}. The clause for {', '.join(clause.types)} {change} it"
            )
    if len(seen) < len(old.routes) and old.type not in names:
        return Problem("branch", f"{text}. {_UNSEEN}", harmless=True)
    return None
