"""torch.compile and torch.export compute what eager mode does."""

from inspect import signature
from typing import TYPE_CHECKING, Any

from nncompat import Example, Trial, lazy_import
from nncompat_cases import _sources
from nncompat_cases._outputs import expect_same_outputs, magnitude, nudge, precision
from nncompat_cases._weights import snapshot
from nncompat_cases.numerics import gradients_are_finite, outputs_are_numbers
from nncompat_cases.pytorch._toolkit import calling, model_case, outputs_and_sampling, torch, trees

if TYPE_CHECKING:
    from nncompat_cases.pytorch import _flat_output
else:
    _flat_output = lazy_import(f"{__package__}._flat_output")

_COMPILE_FIX = (
    "Exclude the part that differs with torch.compiler.disable, and report it to PyTorch."
)


def _deterministic(trial: Trial) -> Example:
    if outputs_and_sampling(trial, trial.build())[1]:
        trial.skip("the model samples, and a compiler draws other numbers")
    return trial.build()


def _compiled(trial: Trial) -> Example:
    torch._dynamo.reset()  # Past its limit of recompilations, it would silently run eagerly.
    example = _deterministic(trial)
    return example.on(torch.compile(example.model))


@model_case(
    kind="compile",
    source=_sources.COMPILE,
    fix=_COMPILE_FIX,
    requires=[outputs_are_numbers],
    targets=["torch:compile"],
    compares_outputs=True,
)
def compiled_outputs_match(trial: Trial) -> None:
    """Under torch.compile the model gives the outputs of eager mode."""
    compiled = _compiled(trial)
    with trial.attempt("the compiled model"):
        actual = trees.arrays(calling.call(compiled))
    expect_same_outputs(trial, actual, trial.outputs(trial.build()), "the compiled output differs")


def _gradients(trial: Trial, example: Example, model: Any) -> dict[str, Any]:
    # In evaluation mode, since a compiler draws other dropout masks.
    calling.backward(example, calling.call(example))
    return snapshot(
        trial, {name: w.grad for name, w in model.named_parameters() if w.grad is not None}
    )


@model_case(
    kind="compile",
    source=_sources.COMPILE,
    fix=_COMPILE_FIX,
    requires=[gradients_are_finite],
    targets=["torch:compile"],
    compares_outputs=True,
)
def compiled_gradients_match(trial: Trial) -> None:
    """Under torch.compile the model gets the gradients of eager mode."""
    eager, nudged = trial.build(), trial.build()
    expected = _gradients(trial, eager, eager.model) or trial.skip("no parameter gets a gradient")
    compiled = _compiled(trial)
    with trial.attempt("backward through the compiled model"):
        actual = _gradients(trial, compiled, compiled.model._orig_mod)
    nudge(trial, nudged.model)
    noisy = _gradients(trial, nudged, nudged.model)
    floor = 128 * precision(trial, eager.model) * max(map(magnitude, expected.values()))
    for name, values in reversed(expected.items()):  # The last to differ is nearest the cause.
        allowed = floor + 16 * magnitude(noisy.get(name, values) - values)
        found = actual.get(name, 0 * values)
        if not trial.expect_close(
            found, values, f"the compiled gradient of {name} differs", atol=allowed, module=name
        ):
            break


@model_case(
    kind="compile",
    source=_sources.EXPORT,
    fix="Keep Python's control flow free of tensor values: use torch.cond or torch.where.",
    requires=[outputs_are_numbers],
    targets=["torch:export"],
    compares_outputs=True,
)
def exported_outputs_match(trial: Trial) -> None:
    """The program that torch.export makes gives the outputs of eager mode, on other inputs too."""
    if "strict" not in signature(torch.export.export).parameters:
        trial.skip("this release of torch.export has only strict tracing")
    example = _deterministic(trial)
    args, kwargs = calling.fresh_inputs(example).inputs()
    with trial.attempt("torch.export"):
        flat = _flat_output.FlatOutput(example.model).eval()
        # Strict tracing, the default of older releases, cannot follow that wrapper.
        program = torch.export.export(flat, args, kwargs, strict=False).module()
    shapes = [tensor.shape for tensor in trees.input_tensors(example).values()]
    other = trees.with_inputs(example, trees.input_tensors(trial.build(variant=1)))
    is_alike = [tensor.shape for tensor in trees.input_tensors(other).values()] == shapes
    for inputs in (example, other) if is_alike else (example,):
        args, kwargs = calling.fresh_inputs(inputs).inputs()
        with trial.attempt("the exported program"):
            actual = snapshot(trial, program(*args, **kwargs))
        expected = snapshot(
            trial, trees.tensors(calling.call(inputs.on(trial.build().model)), "output")
        )
        if not expect_same_outputs(trial, actual, expected, "the exported output differs"):
            break
