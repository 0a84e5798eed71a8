"""A model can be copied, new or used."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from unittest.mock import patch

from nncompat import Trial, case, fault, first_difference
from nncompat.reference import Tensor
from nncompat_cases import _sources
from nncompat_cases._outputs import outputs_if_any
from nncompat_cases._shortcuts import ANY_SAMPLES
from nncompat_cases._weights import compute_gradients, expect_same_ties, find_ties, peek
from nncompat_cases.prerequisites import WHOLE
from nncompat_fixtures import LANGUAGE_MODEL, SIAMESE


@fault(symptom="no longer shares memory", constructed=True)
def tensors_are_copied_alone() -> Iterator[None]:
    """A copy gives each tensor a storage of its own, so tied weights come apart."""
    with patch.object(Tensor, "__deepcopy__", lambda self, memo: self.clone()):
        yield


@case(
    kind="clone",
    source=_sources.CLONE_THEN_FLATTEN,
    fix="Keep only what can be copied in the model: detach a tensor before storing it, keep locks "
    "and files outside, and use torch.nn.utils.parametrizations in place of the hook-based "
    "weight_norm and spectral_norm.",
    subjects=[SIAMESE, LANGUAGE_MODEL],
    any_model=True,
    requires=WHOLE,
    fault=tensors_are_copied_alone,
    shortcuts=ANY_SAMPLES,
)
def model_copies(trial: Trial) -> None:
    """The model can be copied, before and after it has run, with its values and its ties."""
    framework, example = trial.framework, trial.build()

    def faithful_copy(action: str) -> Any:
        with trial.attempt(action):
            twin = framework.clone(example.model)
        actual, expected = (peek(trial, framework.state_dict(m)) for m in (twin, example.model))
        if difference := first_difference(actual, expected, rtol=0, atol=0, equal_nan=True):
            trial.fail(f"{action} changes it: {difference}")
        return twin

    after = find_ties(trial, framework.parameters(faithful_copy("copying the model")))
    expect_same_ties(trial, find_ties(trial, framework.parameters(example.model)), after, "copying")
    if outputs_if_any(trial, example) is not None:
        with suppress(Exception):  # That is for model-trains to report.
            compute_gradients(trial, example)
        faithful_copy("copying the model after it has run")
