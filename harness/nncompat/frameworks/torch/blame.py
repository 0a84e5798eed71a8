"""From a symptom to the line that causes it, which is often not the line that raises."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch

from nncompat import locations
from nncompat.errors import NotApplicable
from nncompat.frameworks import Example
from nncompat.frameworks.torch import calling, structure, trees
from nncompat.frameworks.torch.tracing import Op, Trace, observe, trace
from nncompat.locations import Blame

_OVERWRITTEN = re.compile(
    r"inplace operation: \[\S+ \[(.*?)\]\](?:, which is output \d+ of (\w+))?"
)
_VIEWS = {
    *("__getitem__", "view", "reshape", "expand", "expand_as", "repeat", "unsqueeze", "squeeze"),
    *("to", "contiguous", "transpose", "permute", "T", "t", "clone", "detach", "flatten"),
}


@contextmanager
def on_error(path: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        error.blame = {"module": path}  # type: ignore[attr-defined]
        raise


@contextmanager
def explaining(example: Example, training: bool) -> Iterator[None]:
    """If the block raises, run the model again under a trace, and put the cause on the error."""
    try:
        yield
    except NotApplicable:
        raise
    except Exception as error:
        inputs = trees.input_tensors(example).values()
        is_alone = any(1 in tensor.shape[:2] for tensor in inputs)
        if is_alone and "Expected more than 1 value per channel" in str(error):
            raise NotApplicable("batch normalisation cannot train on a batch of one") from error
        if "storage that is not resizable" in str(error):
            raise  # PyTorch has changed the shape all the same, so a second call would overrun it.
        with suppress(Exception):  # Failing to explain an error must not replace it.
            error.blame = _explain(trace(example, training), error)  # type: ignore[attr-defined]
        raise


def _explain(record: Trace, error: Exception) -> Blame:
    raised_at, message = locations.of_error(error), str(error)
    if overwritten := _OVERWRITTEN.search(message):
        return record.blame(_overwriter(record, *overwritten.groups()), setting=True)
    if "through the graph a second time" in message:
        return {"module": next(iter(carried_graphs(record.model)), None)}
    if "nference tensor" in message:
        held = structure.held_tensors(record.model).items()
        return {"module": next((name for name, t in held if t.is_inference()), None)}
    op = record.failed
    if op is None or op.at != raised_at:
        return {"at": raised_at}
    stray = _stray_operand(record, op, message)
    cause = record.blame(op) if stray is None else stray_origin(record, stray, op)
    if raised_at and cause.get("at") != raised_at:
        error.add_note(f"raised at {locations.display(raised_at.file)}:{raised_at.line}")
    return cause


def _overwriter(record: Trace, shape: str, node: str | None) -> Op | None:
    """The in-place operation on a tensor that backward needed."""
    size = tuple(int(part) for part in shape.split(",") if part)
    writers = [op for op in record.ops if op.written]
    matching = [op for op in writers if op.written[0].shape == size]
    saved = {
        structure.memory_of(tensor)
        for op in record.ops
        for tensor, made_by in zip(op.outputs, op.nodes, strict=True)
        if node and made_by is not None and made_by.name() == node
    }
    exact = [op for op in matching if structure.memory_of(op.written[0]) in saved]
    # The error's node is the one that saved the tensor, or in some releases the one that wrote it.
    overwriting = [op for op in exact if op.nodes[0] is None or op.nodes[0].name() != node]
    return next(reversed(overwriting or exact or matching or writers), None)


def carried_graphs(model: torch.nn.Module) -> dict[str, torch.Tensor]:
    """The tensors that the model keeps with an autograd graph attached."""
    return {n: t for n, t in structure.held_tensors(model).items() if t.grad_fn is not None}


def _stray_operand(record: Trace, op: Op, message: str) -> torch.Tensor | None:
    """The operand whose type the error complains of."""
    if re.search(r"unsigned char|uint8|Byte", message):
        return next((tensor for tensor in op.inputs if tensor.dtype == torch.uint8), None)
    if not re.search(r"(?i)dtype|scalar.?type|same type|input type|types? (must|should)", message):
        return None
    floats, dtype = (
        [t for t in op.inputs if t.is_floating_point()],
        structure.float_type(record.model),
    )
    if re.search(r"(?i)ind(ex|ices).*\b(long|int)", message):
        return next((t for t in reversed(floats) if not isinstance(t, torch.nn.Parameter)), None)
    if torch.is_autocast_enabled() or torch.is_autocast_cpu_enabled():
        return next((tensor for tensor in floats if tensor.dtype == torch.float32), None)
    return next((tensor for tensor in floats if tensor.dtype != dtype), None)


def stray_origin(record: Trace, stray: torch.Tensor, contact: Op | None) -> Blame:
    """Where a tensor of the wrong type came from.

    That is the line that made it, if it went unchanged into the rest of the model. If it was
    computed at length, that may be on purpose, and the cast is missing where the two met.
    """
    unchanged = True
    while op := record.producer(stray):
        same = [tensor for tensor in op.inputs if tensor.dtype == stray.dtype and tensor.ndim]
        if not same:
            return record.blame(op if unchanged or contact is None else contact)
        if any(t.is_floating_point() and t.dtype != stray.dtype and t.ndim for t in op.inputs):
            contact, unchanged = op, True  # Promotion: here it spread to the model's own values.
        elif op.name not in _VIEWS and (source := record.producer(same[0])) and source.at != op.at:
            unchanged = False
        stray = same[0]
    path = structure.path_of(record.model, stray)
    return {"module": path} if path else record.blame(contact)


def _first_not_finite(tensors: Iterable[torch.Tensor]) -> torch.Tensor | None:
    """The first that holds NaN, or else the first that holds an infinity."""
    floats = [tensor for tensor in tensors if tensor.is_floating_point()]
    tests = (torch.isnan, torch.isinf)
    return next((t for test in tests for t in floats if test(t.detach().to_dense()).any()), None)


def first_nan(example: Example, training: bool = False) -> Blame:
    """The operation that made the NaN or infinity in the output, followed back from there."""
    record = trace(example, training)
    tensor, source = _first_not_finite(trees.tensors(record.output).values()), None
    for op in reversed(record.ops):
        if any(tensor is output for output in op.outputs):
            tensor, source = _first_not_finite(op.inputs), op
    is_stored = tensor is not None and tensor.isnan().any()
    path = structure.path_of(example.model, tensor) if tensor is not None and is_stored else None
    return {"module": path} if path else record.blame(_lost_epsilon(record, source) or source)


def _lost_epsilon(record: Trace, op: Op | None, hops: int = 3) -> Op | None:
    """An operation shortly before `op` whose guard against zero is itself zero in its type."""
    if op is None or not op.outputs or not op.outputs[0].is_floating_point():
        return None
    numbers = [x for x in (*op.args, *op.kwargs.values()) if isinstance(x, float) and x]
    if any(torch.tensor(number, dtype=op.outputs[0].dtype) == 0 for number in numbers):
        return op
    earlier = (_lost_epsilon(record, record.producer(t), hops - 1) for t in op.inputs if hops)
    return next(filter(None, earlier), None)


def watch_backward(example: Example, is_culprit: Any) -> tuple[Trace, list[Op]]:
    """Train for a step. Lists the operations where `is_culprit(op, grads in, grads out)` held."""
    record, culprits = observe(example, training=True), []

    def hook_for(op: Op) -> Any:
        def hook(produced: Any, received: Any) -> None:
            if is_culprit(
                op, *([g for g in grads if g is not None] for grads in (received, produced))
            ):
                culprits.append(op)

        return hook

    for node, op in record.ops_by_node().items():
        if not hasattr(node, "variable"):
            node.register_hook(hook_for(op))
    calling.backward(example, record.output)
    return record, culprits


def first_nan_gradient(example: Example) -> Blame:
    def spoils(op: Op, received: Any, produced: Any) -> bool:
        return _first_not_finite(received) is None and _first_not_finite(produced) is not None

    with suppress(NotApplicable):
        record, culprits = watch_backward(example, spoils)
        return record.blame(culprits[0] if culprits else None)
    return {}
