"""CUDA's autocast, for simulated tensors. The tables are those of ATen's autocast_mode.h.

As in PyTorch, the casts are kernels above autograd, so that composite operations get them too. They
are registered under the dispatch key of a backend that is not in use.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey, DispatchKeySet
from torch.utils._pytree import tree_leaves, tree_map_only

from nncompat.frameworks.torch.halves import in_float32
from nncompat.simulation import strays

_LOWER = """
    _convolution conv1d conv2d conv3d conv_tbc conv_transpose1d conv_transpose2d conv_transpose3d
    convolution prelu addmm addmv addr matmul einsum mm mv linalg_vecdot linear addbmm baddbmm bmm
    chain_matmul linalg_multi_dot lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell
    scaled_dot_product_attention
"""
_RECURRENT = "lstm gru rnn_tanh rnn_relu"
_FLOAT32 = """
    acos asin cosh erfinv exp expm1 log log10 log2 log1p reciprocal rsqrt sinh tan pow softplus
    layer_norm native_layer_norm rms_norm group_norm frobenius_norm nuclear_norm cosine_similarity
    poisson_nll_loss cosine_embedding_loss nll_loss nll_loss2d hinge_embedding_loss kl_div l1_loss
    smooth_l1_loss huber_loss mse_loss margin_ranking_loss multilabel_margin_loss soft_margin_loss
    triplet_margin_loss multi_margin_loss binary_cross_entropy_with_logits dist pdist cdist renorm
    logsumexp upsample_nearest1d _upsample_nearest_exact1d upsample_nearest2d
    _upsample_nearest_exact2d upsample_nearest3d _upsample_nearest_exact3d upsample_linear1d
    upsample_bilinear2d _upsample_bilinear2d_aa upsample_trilinear3d upsample_bicubic2d
    _upsample_bicubic2d_aa
    prod softmax log_softmax cumprod cumsum linalg_vector_norm linalg_matrix_norm sum norm trace
"""
_WIDEST = """
    addcdiv addcmul atan2 bilinear cross dot vdot grid_sampler index_put tensordot scatter_add
"""
_KEY = DispatchKeySet(DispatchKey.AutocastHPU)  # type: ignore[attr-defined]
_CPU_KEY = DispatchKeySet(DispatchKey.AutocastCPU)


def _is_eligible(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point() and value.dtype != torch.float64


def _cast(dtype: torch.dtype, values: Any) -> Any:
    return tree_map_only(Tensor, lambda t: t.to(dtype) if _is_eligible(t) else t, values)


def _lower(op: Any, args: Any, kwargs: Any) -> Any:
    args, kwargs = _cast(torch.get_autocast_dtype("cuda"), (args, kwargs))
    return in_float32(op, args, kwargs)


def _recurrent(op: Any, args: Any, kwargs: Any) -> Any:
    if not torch.backends.cudnn.enabled:
        return _lower(op, args, kwargs)
    return in_float32(op, *_cast(torch.float16, (args, kwargs)))  # Whatever was asked for.


def _float32(op: Any, args: Any, kwargs: Any) -> Any:
    if not any(isinstance(value, torch.dtype) for value in (*args, *kwargs.values())):
        args, kwargs = _cast(torch.float32, (args, kwargs))
    return op(*args, **kwargs)


def _widest(op: Any, args: Any, kwargs: Any) -> Any:
    dtypes = {value.dtype for value in tree_leaves((args, kwargs)) if _is_eligible(value)}
    if dtypes - {torch.float32, torch.get_autocast_dtype("cuda")}:
        error = RuntimeError("Unexpected floating ScalarType in at::autocast::prioritize")
        strays.report_call(error, "Give autocast the half-precision type that the tensors have.")
    if len(dtypes) > 1:
        args, kwargs = _cast(torch.float32, (args, kwargs))
    return op(*args, **kwargs)


def _banned(op: Any, args: Any, kwargs: Any) -> Any:
    message = (
        "torch.nn.functional.binary_cross_entropy and torch.nn.BCELoss are unsafe to autocast."
    )
    fix = "Use binary_cross_entropy_with_logits or BCEWithLogitsLoss, with no sigmoid before it."
    strays.report_call(RuntimeError(message), fix)
    return _float32(op, args, kwargs)


def _kernel(policy: Callable[..., Any], op: Any, /, *args: Any, **kwargs: Any) -> Any:
    with torch._C._ExcludeDispatchKeyGuard(_KEY), torch._C.DisableTorchFunction():
        return policy(op, args, kwargs)


@cache
def _register() -> list[torch.library.Library]:
    """They do nothing unless `on_device` switches their key on, and so can stay."""
    fallback, library = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
    fallback.fallback(torch.library.fallthrough_kernel, "AutocastHPU")
    tables = {_LOWER: _lower, _FLOAT32: _float32, _WIDEST: _widest, "binary_cross_entropy": _banned}
    tables[_RECURRENT] = _recurrent
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    too_new = set() if has_kernel("aten::rms_norm", "AutocastCUDA") else {"rms_norm"}
    for names, policy in tables.items():
        for packet in (getattr(torch.ops.aten, n, None) for n in set(names.split()) - too_new):
            for op in (getattr(packet, name) for name in packet.overloads()) if packet else ():
                if torch._C._dispatch_has_kernel(op.name()) and not op._schema.is_mutable:
                    library.impl(op, partial(_kernel, policy, op), "AutocastHPU")
    return [fallback, library]


def on_device(call: Callable[[], Any]) -> Any:
    """Call it under CUDA's autocast if that is on, and never under the CPU's."""
    included = torch._C._dispatch_tls_local_include_set()
    excluded = torch._C._dispatch_tls_local_exclude_set() | _CPU_KEY
    if torch.is_autocast_enabled("cuda"):
        _register()
        included, excluded = included | _KEY, excluded - _KEY
    with torch._C._ForceDispatchKeyGuard(included, excluded):
        return call()
