"""What to do about a call that has changed."""

from nncompat.migration import rules, schema
from nncompat.migration.recorder import operations
from nncompat.migration.verdicts import Problem

_SYMBOLS = {
    "add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**",
    "matmul": "@", "and_": "&", "or_": "|", "xor": "^", "lshift": "<<", "rshift": ">>",
    "eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=",
}  # fmt: skip
_FORMS = {
    **{name: f"a {symbol} b" for name, symbol in _SYMBOLS.items()},
    **{f"i{name.rstrip('_')}": f"a {symbol}= b" for name, symbol in _SYMBOLS.items()},
    "neg": "-a", "pos": "+a", "invert": "~a", "getitem": "a[i]", "setitem": "a[i] = b",
}  # fmt: skip
_BY_CAUSE = {
    "mask": "Write ~mask for 1 - mask, and mask.long() where a mask is used as a number.",
    "dtype": "Give that result its old type where it is made.",
    "layout": "Use .reshape() for .view(), or call .contiguous() first.",
    "view": "Use the operation that is not in place, or .clone() the piece first.",
}
_INTEGERS = (
    "An integer tensor no longer turns a Python float into an integer. Keep the new result, or "
    "write int() around the number for the old one."
)
_NUMPY = "NumPy 2 promotes types by other rules. Convert with .astype() or float() to say which."
_TRUNCATE = 'Use torch.div(a, b, rounding_mode="trunc") for the old result.'
_OLD_EPS = (
    'For the old steps, set each group\'s "eps" to eps / (1 - beta2 ** t) ** 0.5 before step t, '
    "counted from 1."
)
_NO_ERROR = "If the code relies on that error, test for the condition itself before the call."
_OTHER_ERROR = "Name the new error in the except clause that should handle it."
_CONJUGATE = (
    "Add or remove .conj() wherever the code reads or supplies a complex gradient: .grad, a hook, "
    "autograd.grad, the argument of backward(), or a Function's backward."
)
_TIES = "Ties, and NaN, are settled in another way. If it matters which one wins, break the tie."
# What only a run can show, so that no rule of `scan` has it. By the last part of a name.
_IF_IT_DIFFERS = {
    **dict.fromkeys(("truediv", "itruediv", "div", "floordiv", "ifloordiv"), _TRUNCATE),
    **dict.fromkeys(("max", "min", "argmax", "argmin", "topk", "sort", "argsort", "median"), _TIES),
    **dict.fromkeys(
        ("binary_cross_entropy", "BCELoss"),
        "Its logarithm now stops at -100, not at log(1e-12), and long sums are more accurate. "
        "Clamp the input if it reaches 0 or 1, or use the loss that takes logits.",
    ),
    **dict.fromkeys(
        ("cross_entropy", "CrossEntropyLoss", "nll_loss", "NLLLoss"),
        "If every target is ignored, the mean is now NaN. Skip such a batch, or use a sum.",
    ),
    **dict.fromkeys(("kl_div", "KLDivLoss"), "A negative target now gives NaN. Clamp it at 0."),
    "clip_grad_norm": "It now returns a tensor. Call .item() on it.",
    "cosine_similarity": "eps now bounds each norm, not their product. Scale up tiny vectors.",
    "invert": "~ on uint8 now flips all eight bits. Make the mask bool first, with .bool().",
}
# By words in the error.
_IF_IT_RAISES = {
    "can't be cast to the desired output type": "Use the form that is not in place, or convert "
    'the tensor first. For a division, pass rounding_mode="trunc".',
    "refer to a single memory location": "Clone the tensor that is read, or the one that is "
    "written to if it is expanded.",
    "dtypes match": "Convert the value to the type of the tensor that it is written to.",
    "between 0 and 1": "Bring the input and the target into [0, 1].",
    "Weights only": "Pass weights_only=False if you trust the file, or save only state dicts.",
    "both floats": "Write both betas as floats, such as 0.0 for 0.",
    "within the support": "Pass validate_args=False to the distribution, as was the default.",
}


def title(operation: str) -> str:
    """An operation as the user wrote it."""
    home, _, name = operation.partition(".")
    if operation == operations.LEGACY_FUNCTION:
        return "calling an instance of an autograd Function"
    if home == "operator":
        return f"`{_FORMS.get(name, name)}`"
    return f"{name}()" if home == "builtins" else operation.removesuffix(".forward")


def fix(call: schema.Call, problem: Problem) -> str:
    cause, operation = problem.cause, call.operation
    api = operation.removesuffix(".forward").removesuffix(".step")
    name = api.rpartition(".")[2].rstrip("_")
    if problem.kind == "branch" and not cause:
        return _NO_ERROR if problem.text.startswith("now succeeds") else _OTHER_ERROR
    if cause or problem.kind == "mask":
        return _BY_CAUSE[cause.kind if cause else "mask"]
    if problem.kind == "conjugate":
        return _CONJUGATE
    if problem.kind == "eps":
        return f"Nothing is needed. {_OLD_EPS}" if problem.harmless else _OLD_EPS
    if call.stepped and problem.kind == "raises":
        return "Run every backward pass before the step, or run the forward pass again after it."
    if operation == operations.LEGACY_FUNCTION:
        return "Make forward and backward static methods that take ctx, and call .apply()."
    if call.cleared and problem.kind == "value":
        return "zero_grad() now sets gradients to None. Pass set_to_none=False to keep zeros."
    if problem.kind == "side effect" and "NumPy" not in problem.text:
        return "Nothing, unless the code relies on the old values: then set them itself."
    raises = problem.kind == "raises"
    if known := (_for_error(problem) if raises else _IF_IT_DIFFERS.get(name)):
        return known
    if ".lr_scheduler." in operation and not raises:
        return "Since 1.1, a scheduler starts one step on. Call its step() after the optimizer's."
    if advice := rules.advice(api):
        return advice
    if raises:
        return "Change the call as the error says."
    if "is NumPy" in problem.text:
        return _NUMPY
    has_float = any(type(item) is float for item in (*call.args.items, *call.kwargs.items.values()))
    if has_float and call.tensors and all("int" in tensor.dtype for tensor in call.tensors):
        return _INTEGERS
    return "Pass what keeps the old behaviour, or accept the new one with a waiver."


def _for_error(problem: Problem) -> str | None:
    return next((text for words, text in _IF_IT_RAISES.items() if words in problem.text), None)
