"""Recurrent layers as cuDNN runs them, and packed sequences, whose lengths stay on the host."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from nncompat.frameworks.torch.trees import tensors_in
from nncompat.simulation import calls, generators, marks, mixing, stacks, strays
from nncompat.simulation.calls import Arguments, Function, Handler, Keywords
from nncompat.simulation.marks import CUDA, HOST, device_of, place_of
from nncompat.simulation.patching import Patches

_NO_CUDNN = "run the layer under torch.backends.cudnn.flags(enabled=False)."


def _require_on_host(name: str, lengths: Tensor) -> None:
    place = place_of(lengths)
    if place.device is not HOST:
        error = RuntimeError(
            f"'{name}' argument should be a 1D CPU int64 tensor, "
            f"but got {lengths.ndim}D {place.device} Long tensor"
        )
        made = stacks.own_step(place.origin)
        strays.report_call(error, f"Call .cpu() on the {name}.", made.at if made else None)


def _packing(name: str) -> Handler:
    def pack(func: Function, args: Arguments, kwargs: Keywords) -> Any:
        _require_on_host(name, args[1])
        data, sizes = calls.run_at(place_of(args[0]), func, args, kwargs)
        return data, marks.mark(sizes, marks.here(HOST))

    return pack


def _layer(func: Function, args: Arguments, kwargs: Keywords) -> Any:
    name, is_packed = calls.name_of(func), not isinstance(args[3], bool)
    if is_packed:
        _require_on_host("batch_sizes", args[1])
    input, *state = tensors_in((args[0], *args[1 + is_packed :]))
    other = next((t for t in state if device_of(t) is not device_of(input)), input)
    kind = "parameter" if any(other is weight for weight in args[2 + is_packed]) else "hidden"
    message = (
        f"Input and {kind} tensors are not at the same device, found input tensor at "
        f"{device_of(input)} and {kind} tensor at {device_of(other)}"
    )
    place = mixing.agree(name, [input, *state], message)
    is_cudnn = place.device is CUDA and torch.backends.cudnn.enabled
    if is_cudnn and not all(t.is_contiguous() for t in tensors_in([args[1 + is_packed]])):
        fix = "Call .contiguous() on the initial state."
        strays.report_call(RuntimeError("rnn: hx is not contiguous"), fix)
    if is_cudnn and input.requires_grad and torch.is_grad_enabled():
        args = (_differentiable_once(input), *args[1:])
    with generators.drawing_on(place.device, name, kwargs):
        results = calls.run_at(place, func, args, kwargs)
    is_training = args[6 + is_packed]
    if is_cudnn and not is_training:
        error = RuntimeError("cudnn RNN backward can only be called in training mode")
        strays.report_in_backward(
            results, error, f"Call .train() on it. Or {_NO_CUDNN}", stacks.capture(1)
        )
    return results


def _differentiable_once(input: Tensor) -> Tensor:
    alias, stack = input.view_as(input), stacks.capture(1)

    def refuse_again(gradient: Tensor | None) -> None:
        error = NotImplementedError("Double backwards is not supported for CuDNN RNNs")
        strays.report_in_backward(
            tensors_in([gradient]), error, f"Before a penalty, {_NO_CUDNN}", stack
        )

    alias.register_hook(refuse_again)
    return alias


def _flatten_parameters(original: Callable[..., None], layer: nn.RNNBase) -> None:
    """cuDNN keeps a layer's weights in one block of memory."""
    weights: list[Any] = layer._flat_weights
    if (
        len(weights) != len(layer._flat_weights_names)
        or not torch.backends.cudnn.enabled
        or not all(
            isinstance(w, Tensor) and w.is_cuda and w.dtype == weights[0].dtype for w in weights
        )
        or len({weight.data_ptr() for weight in weights}) != len(weights)
    ):
        return
    # Those that weight_norm or dropout computed are left alone, for the sake of their graphs.
    if all(w.is_leaf for w in weights) and len({id(marks.holder(w)) for w in weights}) > 1:
        with torch.inference_mode(weights[0].is_inference()), torch.no_grad():
            block = torch.cat([weight.reshape(-1) for weight in weights])
            for weight, part in zip(
                weights, block.split([w.numel() for w in weights]), strict=True
            ):
                weight.data = part.view_as(weight)


def install(patches: Patches) -> None:
    patches.wrap(nn.RNNBase, "flatten_parameters", _flatten_parameters)


HANDLERS: dict[str, Handler] = {
    "_pack_padded_sequence": _packing("lengths"),
    "_pad_packed_sequence": _packing("batch_sizes"),
    **dict.fromkeys(("lstm", "gru", "rnn_tanh", "rnn_relu"), _layer),
}
