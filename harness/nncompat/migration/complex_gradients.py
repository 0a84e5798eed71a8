"""What to say of a call's complex gradients, apart from how their values compare."""

from nncompat.migration import schema
from nncompat.migration.verdicts import Problem


def convention(call: schema.Call) -> Problem | None:
    """The conjugates cancel on the way to a real weight, so only a complex leaf must show them."""
    if call.complex_gradients != "conjugate":
        return None
    text = "has complex gradients, which since 1.7 are the conjugates of what they were"
    inputs = (call.tensors[index] for index in call.gradients)
    if leaf := next((each for each in inputs if _is_complex(each) and not each.computed), None):
        return Problem("conjugate", f"{text}. That changes the .grad of {leaf.label}")
    text += ". Real weights get the same ones, unless the code handles a complex gradient itself"
    return Problem("conjugate", text, harmless=True)


def gap(call: schema.Call) -> str:
    """Why a gradient that the call may have is not compared, if it is not."""
    has_backward = not (call.no_grad or call.no_backward or call.random)
    if has_backward and not call.complex_gradients:
        is_tracked = any(each.requires_grad for each in call.tensors)
        if is_tracked and any(map(_is_complex, call.results.values())):
            return "the recording has no gradient through its complex result; record again"
    return ""


def _is_complex(value: schema.Tensor | schema.Result) -> bool:
    return value.dtype.startswith("complex")
