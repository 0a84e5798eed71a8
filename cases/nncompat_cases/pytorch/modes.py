"""`eval()` switches off what is only for training."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

from nncompat import Location, Trial, caller
from nncompat_cases import _sources
from nncompat_cases._shortcuts import ANY_SAMPLES
from nncompat_cases._weights import summarise
from nncompat_cases.numerics import outputs_are_numbers
from nncompat_cases.prerequisites import model_builds
from nncompat_cases.pytorch._toolkit import (
    build_module,
    calling,
    model_case,
    origins,
    torch,
    tracing,
)

if TYPE_CHECKING:
    from nncompat.frameworks.torch.tracing import Op, Trace


@contextmanager
def _switches_to(mode: bool) -> Iterator[list[Location]]:
    """The user's lines that put a layer into this mode during the block."""
    lines: list[Location] = []
    sound_train = torch.nn.Module.train

    def train(self: Any, mode_given: bool = True, **named: bool) -> Any:
        if (wanted := named.get("mode", mode_given)) == mode and (line := caller()):
            lines.append(line)
        return sound_train(self, wanted)

    with patch.object(torch.nn.Module, "train", train):
        yield lines


@model_case(
    kind="state",
    source=_sources.MODULES,
    fix="End the override of train() with `return self`.",
    requires=[model_builds],
)
def eval_returns_the_model(trial: Trial) -> None:
    """`model = model.eval()` keeps the model."""
    model = build_module(trial).model
    returned = model.eval()
    message = f"eval() returns {type(returned).__name__}, not the model"
    trial.expect(returned is model, message, at=origins.defined(type(model).train))


@model_case(
    kind="state",
    source=_sources.MODULES,
    fix="Leave the mode to the caller. An override of train() passes `mode` on to super().train.",
    requires=[outputs_are_numbers],
    shortcuts=ANY_SAMPLES,
)
def mode_is_the_callers(trial: Trial) -> None:
    """eval() reaches every layer, and a call does not undo it."""
    example = build_module(trial)
    example.inputs()
    model = example.model
    with _switches_to(True) as lines:
        calling.set_mode(model, False)
    if left := [name or "the model" for name, module in model.named_modules() if module.training]:
        overrides = (origins.defined(type(module).train) for module in model.modules())
        at = next(filter(None, (*lines, *overrides)), None)
        trial.fail(f"eval() leaves {summarise(left)} in training mode", at=at)
    for training, mode in {False: "evaluation", True: "training"}.items():
        calling.set_mode(model, training)
        with _switches_to(not training) as lines:
            tracing.observe(example, training)
        # Putting a frozen part into evaluation mode while the rest trains is common, and right.
        flipped = not model.training if training else any(m.training for m in model.modules())
        message = f"a call takes the model out of {mode} mode"
        trial.expect(not flipped, message, at=lines[-1] if lines else None)


def _is_dropout(op: Op) -> bool:
    """Whether this is one of PyTorch's own dropouts, switched on."""
    if "dropout" in op.name:
        return bool(op.argument(1, "p", default=0.5) and op.argument(2, "training", "train"))
    if op.name == "scaled_dot_product_attention":
        return bool(op.argument(4, "dropout_p"))
    if op.name == "multi_head_attention_forward":
        return bool(op.argument(10, "dropout_p") and op.argument(13, "training"))
    if op.name in tracing.RECURRENT:
        return bool(op.layer and op.layer.training and getattr(op.layer, "dropout", 0))
    return op.name.startswith("rrelu") and bool(op.argument(3, "training"))


def _is_handmade_dropout(record: Trace, op: Op) -> bool:
    """A mask drawn at a fixed rate and multiplied in. Sampling at learnt rates is not dropout."""
    if op.name in ("bernoulli", "bernoulli_"):
        rate = op.argument(1, "p", default=op.inputs[0] if op.name == "bernoulli" else 0.5)
        is_mask = not torch.is_tensor(rate) or (not rate.requires_grad and rate.min() == rate.max())
    elif op.name in ("rand", "rand_like", "uniform_"):
        steps = list(record.downstream(*op.outputs))[:4]
        thresholds = {"lt", "le", "gt", "ge", "floor", "floor_"}
        is_mask = any(
            step.name.strip("_") in thresholds and len(step.inputs) == 1 for step in steps
        )
    else:
        return False
    meets = next(
        (step for step in record.downstream(*op.outputs) if step.nodes and step.nodes[0]), None
    )
    scales = meets is not None and meets.name.strip("_") in (
        "mul",
        "imul",
        "rmul",
        "masked_fill",
        "where",
    )
    return bool(is_mask and scales)


@model_case(
    kind="state",
    source=_sources.MODULES,
    fix="Pass training=self.training, or use an nn.Dropout that is a registered child.",
    requires=[mode_is_the_callers],
    shortcuts=ANY_SAMPLES,
)
def evaluation_has_no_dropout(trial: Trial) -> None:
    """Dropout is off in evaluation mode. Sampling on purpose, as a VAE does, is fine."""
    record = tracing.observe(build_module(trial))
    active = [op for op in record.ops if _is_dropout(op) or _is_handmade_dropout(record, op)]
    message = "dropout stays on after eval(), so predictions change from call to call"
    causes = [record.blame(op, setting=True) for op in reversed(active)]
    by_line = {cause.get("at"): cause for cause in causes}
    trial.expect_none((message, cause) for cause in by_line.values())
