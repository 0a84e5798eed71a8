"""What broke when awd-lstm-lm moved to PyTorch 0.4."""

from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any
from unittest.mock import patch

import numpy as np

from nncompat import Example, Trial, case, fault, reference
from nncompat.reference import nn
from nncompat_cases import _sources
from nncompat_cases._outputs import expect_equal
from nncompat_cases._weights import compute_gradients, distinct, snapshot, train_step
from nncompat_fixtures import LANGUAGE_MODEL


@fault(symptom="iteration over a zero-dim tensor")
def state_is_iterated() -> Iterator[None]:
    """A tensor is no longer recognised as a leaf, so it is iterated down to no dimensions."""

    def detach(hidden: Any) -> Any:
        return hidden if type(hidden).__name__ == "Variable" else [detach(part) for part in hidden]

    with patch.object(reference, "detach", detach):
        yield


@case(
    kind="state",
    source=_sources.AWD_LSTM,
    fix="Stop at any tensor, with isinstance, and iterate only over lists and tuples.",
    subjects=[LANGUAGE_MODEL],
    fault=state_is_iterated,
)
def zero_dim_hidden_state(trial: Trial) -> None:
    """Nested hidden state detaches, zero-dim tensors included."""

    def values(hidden: Any) -> dict[str, Any]:
        (h, c), total = hidden
        return snapshot(trial, {"h": h, "c": c, "total": total})

    example = trial.build()
    model, ((words,), _) = example.model, example.inputs()
    hidden = model.train_segment(words)
    with trial.attempt("detaching the hidden state"):
        detached = model.detach(hidden)
    expect_equal(trial, values(detached), values(hidden), "detaching changes it")
    with trial.attempt("training on from the detached state"):
        model.train_segment(words, detached)


@fault(symptom="no attribute '_backend'")
def private_backend_is_gone() -> Iterator[None]:
    """Dropping words calls a private backend of the lookup table, which no longer exists."""

    def update_output(self: Any, input: Any) -> Any:
        weight = self.module.weight
        return self.module._backend.Embedding.apply(input, weight * self.draw_mask(weight))

    with patch.object(nn.WeightDrop, "update_output", update_output):
        yield


@case(
    kind="api",
    source=_sources.AWD_LSTM,
    fix="Look the words up through the public embedding function, on the masked weight.",
    subjects=[LANGUAGE_MODEL],
    fault=private_backend_is_gone,
)
def embedding_dropout(trial: Trial) -> None:
    """Dropping whole words runs, and trains the words that are kept."""
    framework, whole = trial.framework, trial.build()
    example = whole.on(whole.model.embedding)
    words = framework.numpy(example.inputs()[0][0])
    with trial.attempt("looking words up with dropout"):
        (dropped,) = trial.outputs(example, training=True).values()
    (plain,) = trial.outputs(example).values()
    kept = np.isin(words, words[dropped.any(axis=-1)])
    trial.expect(0 < kept.mean() < 1, f"{kept.mean():.0%} of the words are kept")
    expected = plain * kept[..., None] / np.float32(1 - whole.model.p)
    trial.expect_close(dropped, expected, "a word is not dropped, or kept and scaled, everywhere")
    train_step(trial, example)
    moved = (trial.outputs(example)["output"] != plain).any(axis=-1)
    trial.expect_close(moved, kept, "training does not move just the words that were kept")


@fault(symptom="not dropped", constructed=True)
def layer_keeps_undropped_weight() -> Iterator[None]:
    """The recurrent layer goes on using the undropped weight."""
    with patch.object(nn.WeightDrop, "dropped", lambda self, weight, mask: nullcontext()):
        yield


@case(
    kind="state",
    source=_sources.AWD_LSTM,
    fix="Hand the dropped weight to the layer on each call, and keep the raw one as the parameter.",
    subjects=[LANGUAGE_MODEL],
    fault=layer_keeps_undropped_weight,
)
def weight_drop(trial: Trial) -> None:
    """A dropped recurrent weight is used, trained and saved."""
    framework, whole = trial.framework, trial.build()
    embedded = framework.tensor(trial.outputs(whole.on(whole.model.embedding))["output"])
    example = Example(whole.model.recurrent, (embedded,))
    before = snapshot(trial, framework.parameters(example.model))
    training = trial.outputs(example, training=True)

    compute_gradients(trial, example)
    gradients = snapshot(trial, distinct(framework.gradients(example.model)))
    masks = {name: gradient != 0 for name, gradient in gradients.items() if not gradient.all()}
    if len(masks) != 1 or not next(iter(masks.values())).any():
        trial.fail("the recurrent weight is not dropped in part and trained in the rest")

    restored = example.on(trial.build(variant=1).model.recurrent)
    framework.load_state_dict(restored.model, framework.state_dict(example.model))
    weights = framework.parameters(restored.model)
    trial.expect_close(snapshot(trial, weights), before, "the saved weights are not the raw ones")
    for name, mask in masks.items():
        weights[name].mul_(framework.tensor((mask / (1 - whole.model.p)).astype(np.float32)))
    trial.expect_close(
        trial.outputs(restored), training, "training does not use the dropped weight"
    )
