"""What most model cases need before they can be judged: the model builds, is whole, and runs."""

from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

import numpy as np

from nncompat import Trial, case, fault
from nncompat.reference import nn
from nncompat.reference.nn import init
from nncompat_cases import _sources
from nncompat_cases._clone_faults import step_copies_lose_storage, step_copies_stay_private
from nncompat_cases._shortcuts import ANY_INSTANCE
from nncompat_fixtures import LANGUAGE_MODEL, PRETRAINED_SIAMESE, SEQ2SEQ, SIAMESE

MODELS = (SIAMESE, LANGUAGE_MODEL, SEQ2SEQ)
_DROP_COPIES = (
    "Clone before the first training forward, or with sharedClone(); or first drop the "
    "sharedClones of every recurrent module, the inner LSTM as well as the Recursor around it."
)


@fault(symptom="has no attribute 'float'", constructed=True)
def init_uses_removed_alias() -> Iterator[None]:
    """Weights are initialised through `np.float`, which NumPy has removed."""
    with patch.object(init, "uniform", lambda *shape, fan_in: np.ones(shape, getattr(np, "float"))):  # noqa: B009
        yield


@case(
    kind="api",
    source=_sources.AWD_LSTM,
    fix="Correct that line. If it calls a removed API, use the replacement.",
    subjects=MODELS,
    any_model=True,
    fault=init_uses_removed_alias,
    shortcuts=ANY_INSTANCE,
)
def model_builds(trial: Trial) -> None:
    """The model can be built and put on the target."""
    with trial.attempt("building the model"):
        trial.build()


def _step_copies(model: nn.Module) -> Iterator[tuple[str, nn.Recurrent, dict[int, nn.Module]]]:
    """Each recurrent module that has copies, with its path and its copies by time step."""
    recurrent = {m: path for path, m in reversed(model.named_modules(step_copies=True))}
    for module, path in reversed(recurrent.items()):
        if isinstance(module, nn.Recurrent) and module.step_copies():
            yield path, module, dict(enumerate(module.step_copies(), start=2))


def _steps(numbers: list[int]) -> str:
    if len(numbers) > 2 and numbers == list(range(numbers[0], numbers[-1] + 1)):
        return f"steps {numbers[0]} to {numbers[-1]}"
    return f"step{'s' * (len(numbers) > 1)} {' and '.join(map(str, numbers))}"


@case(
    kind="clone",
    source=_sources.CLONE_THEN_FLATTEN,
    fix="Save the model again from one whose weights are all there.",
    subjects=[PRETRAINED_SIAMESE],
    any_model=True,
    frameworks=["reference"],
    requires=[model_builds],
    fault=step_copies_lose_storage,
)
def weights_have_storage(trial: Trial) -> None:
    """Every weight has storage, in the time-step copies too."""
    model = trial.build().model
    weights = model.named_tensors()
    if not weights:
        trial.skip("the model has no parameters")
    for name, weight in weights.items():
        trial.expect(weight.size, f"{name} has no storage", module=name)
    for path, module, copies in _step_copies(model):
        whole = {name for name, weight in module.step.named_tensors().items() if weight.size}
        empty = {
            step: names
            for step, copy in copies.items()
            if (names := [n for n, w in copy.named_tensors().items() if n in whole and not w.size])
        }
        message = (
            f"the time-step copies (sharedClones) for {_steps(list(empty))} of the "
            f"{type(module).__name__} hold {sum(map(len, empty.values()))} weights with no "
            f"storage, so getParameters and forward both fail"
        )
        trial.expect(not empty, message, module=path, fix=_DROP_COPIES)


WHOLE = (model_builds, weights_have_storage)


def _addresses(module: nn.Module) -> list[Any]:
    """Of its weights, their gradients and its running statistics."""
    return [
        tensor.address for tensor in (*module.named_tensors().values(), *module.parameters()[1])
    ]


@case(
    kind="sharing",
    source=_sources.CLONE_THEN_FLATTEN,
    fix=_DROP_COPIES,
    subjects=[PRETRAINED_SIAMESE],
    any_model=True,
    frameworks=["reference"],
    requires=[weights_have_storage],
    fault=step_copies_stay_private,
)
def steps_share_weights(trial: Trial) -> None:
    """Every time step of a recurrent module uses the same weights and gradients."""
    recurrent = list(_step_copies(trial.build().model))
    if not recurrent:
        trial.skip("the model has no time-step copies")
    for path, module, copies in recurrent:
        shared = _addresses(module.step)
        private = [step for step, copy in copies.items() if _addresses(copy) != shared]
        message = (
            f"the time-step copies (sharedClones) for {_steps(private)} of the "
            f"{type(module).__name__} keep weights of their own: they are silently no longer "
            f"shared with step 1, and updateParameters never reaches them"
        )
        trial.expect(not private, message, module=path)


@fault(symptom="cannot multiply", constructed=True)
def weight_is_not_transposed() -> Iterator[None]:
    """Linear multiplies by its weight where it should by the transpose."""
    with patch.object(
        nn.Linear, "update_output", lambda self, x: (x.reshape(-1, x.shape[-1]) @ self.weight, None)
    ):
        yield


@case(
    kind="api",
    source=_sources.OPENCL_PORT,
    fix="Make sure that the input has a shape and a type that the model takes, such as 3x4:int64 "
    "for indices. If it has, correct the line or layer; for a removed API, use its replacement.",
    subjects=MODELS,
    any_model=True,
    requires=WHOLE,
    fault=weight_is_not_transposed,
    shortcuts=ANY_INSTANCE,
)
def model_runs(trial: Trial) -> None:
    """The model runs forward."""
    example = trial.build()
    with trial.attempt("the forward pass"):
        outputs = trial.outputs(example)
    trial.expect(outputs, "the output holds no values", fix="Return the result from forward.")
