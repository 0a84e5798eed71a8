"""Calls that the CPU takes, and CUDA only with some arguments or settings.

A rule gets a call whose first tensor is on the device, and returns the error and its fix, if any.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.backends import cuda

from nncompat.simulation import calls, devices, kernels, marks, strays
from nncompat.simulation.calls import Arguments, Function, Handler, Keywords, argument

__tracebackhide__ = True
Refusal = tuple[Exception, str] | None
Rule = Callable[[Tensor, Arguments, Keywords], Refusal]


def _unscale(gradient: Tensor, args: Arguments, kwargs: Keywords) -> Refusal:
    if gradient.dtype is not torch.bfloat16:
        return None
    message = "\"_amp_foreach_non_finite_check_and_unscale_cuda\" not implemented for 'BFloat16'"
    return NotImplementedError(message), "Use no GradScaler with weights in bfloat16."


def _attention(query: Tensor, args: Arguments, kwargs: Keywords) -> Refusal:
    """Only the math kernel takes everything. The others' limits on sizes are not simulated."""
    if cuda.math_sdp_enabled():
        return None
    is_cast = torch.is_autocast_enabled("cuda") and query.dtype is not torch.float64
    is_half = is_cast or query.dtype in (torch.float16, torch.bfloat16)
    is_masked = argument(args, kwargs, 3, "attn_mask") is not None
    if (
        (cuda.mem_efficient_sdp_enabled() and query.dtype is not torch.float64)
        or (cuda.cudnn_sdp_enabled() and is_half)
        or (cuda.flash_sdp_enabled() and is_half and not is_masked)
    ):
        return None
    fix = "Allow SDPBackend.MATH too. Flash attention takes only half precision, and no mask."
    return RuntimeError("No available kernel for this attention on cuda"), fix


def _least_squares(matrix: Tensor, args: Arguments, kwargs: Keywords) -> Refusal:
    if kwargs.get("driver") in (None, "gels"):
        return None
    message = "torch.linalg.lstsq: `driver` other than `gels` is not supported on CUDA"
    return RuntimeError(message), "Leave out `driver`, or solve it on the CPU."


def _sparse_product(sparse: Tensor, args: Arguments, kwargs: Keywords) -> Refusal:
    if argument(args, kwargs, 2, "reduce") is not None:
        error = NotImplementedError("sparse.mm with `reduce` is not implemented on CUDA")
        return error, "Run it on the CPU."
    if sparse.is_sparse and sparse.dtype is torch.float16:  # As on a GPU, `check` makes it n/a.
        raise NotImplementedError("\"addmm_sparse_cuda\" not implemented for 'Half'")
    if not (sparse.is_floating_point() or sparse.is_complex()):
        error = NotImplementedError(f'"addmm_sparse_cuda" not implemented for {sparse.dtype}')
        return error, "Convert its operands with .float()."
    return None


def _scatter_reduce(tensor: Tensor, args: Arguments, kwargs: Keywords) -> Refusal:
    if tensor.dtype is not torch.bool or argument(args, kwargs, 4, "reduce") in ("sum", "mean"):
        return None
    error = NotImplementedError("\"cuda_scatter_gather_base_kernel\" not implemented for 'Bool'")
    return error, "Convert its operands with .int()."


def _mkldnn(tensor: Tensor, args: Arguments, kwargs: Keywords) -> Refusal:
    return NotImplementedError("to_mkldnn is not implemented on CUDA"), "Run it on the CPU."


def _sized_by_values(tensor: Tensor, args: Arguments, kwargs: Keywords) -> Refusal:
    devices.synchronise()
    return None


def _nondeterministic(name: str, applies: Callable[[Tensor, Arguments, Keywords], bool]) -> Rule:
    def rule(tensor: Tensor, args: Arguments, kwargs: Keywords) -> Refusal:
        if kernels.must_be_deterministic() and applies(tensor, args, kwargs):
            return kernels.not_deterministic(name)
        return None

    return rule


def _given(name: str) -> Callable[[Tensor, Arguments, Keywords], bool]:
    return lambda _, args, kwargs: argument(args, kwargs, 1, name) is not None


RULES: dict[str, Rule] = {
    "_amp_foreach_non_finite_check_and_unscale_": _unscale,
    "scaled_dot_product_attention": _attention,
    "linalg_lstsq": _least_squares,
    **dict.fromkeys(("_sparse_mm", "spmm"), _sparse_product),
    **dict.fromkeys(("scatter_reduce", "scatter_reduce_"), _scatter_reduce),
    "to_mkldnn": _mkldnn,
    **dict.fromkeys(("nonzero", "masked_select", "unique"), _sized_by_values),
    "histc": _nondeterministic("histc", lambda tensor, *_: tensor.is_floating_point()),
    "bincount": _nondeterministic("bincount with weights", _given("weights")),
    "median": _nondeterministic("median with indices", _given("dim")),
}


def checked(rule: Rule, handler: Handler, func: Function, args: Arguments, kwargs: Keywords) -> Any:
    operands = calls.operands_of(args, kwargs)
    is_on_cuda = bool(operands) and marks.device_of(operands[0]) is marks.CUDA
    if is_on_cuda and (refusal := rule(operands[0], args, kwargs)):
        strays.report_call(*refusal)
    return handler(func, args, kwargs)
