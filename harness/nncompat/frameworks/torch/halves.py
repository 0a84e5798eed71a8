"""Half-precision arithmetic with float32 between the operands and the result."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from nncompat.frameworks.torch.trees import is_plain, tensors_in

HALF = (torch.float16, torch.bfloat16)
_PRODUCTS = {
    *(getattr(torch, f"conv{kind}{rank}d") for kind in ("", "_transpose") for rank in (1, 2, 3)),
    *(torch.nn.functional.linear, torch.addmm, torch.mm, torch.bmm, torch.matmul, Tensor.matmul),
}
_LEAST_ELEMENTS = 1 << 14


def in_float32(func: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Half-precision operands and results, with float32 between them, as a GPU's kernels have."""
    dtypes = []

    def widened(tensor: Tensor) -> Tensor:
        if tensor.dtype not in HALF:
            return tensor
        dtypes.append(tensor.dtype)
        return tensor.float()

    args, kwargs = tree_map_only(Tensor, widened, (args, kwargs))
    result = func(*args, **kwargs)
    if not dtypes:
        return result
    return tree_map_only(
        Tensor, lambda t: t.to(dtypes[0]) if t.dtype is torch.float32 else t, result
    )


class _WideProducts(TorchFunctionMode):
    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype = dtype

    def _can_widen(self, operands: list[Tensor]) -> bool:
        """Not with mixed types, which must go on raising."""
        with torch._C.DisableTorchFunction():  # A simulated device's tensors are on the CPU.
            return (
                all(is_plain(t) and t.dtype is self.dtype and t.is_cpu for t in operands)
                and any(t.numel() >= _LEAST_ELEMENTS for t in operands)
                and not torch._C._is_any_autocast_enabled()
            )

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        is_product = func in _PRODUCTS and "out" not in kwargs
        if is_product and self._can_widen(tensors_in([*args, *kwargs.values()])):
            return in_float32(func, args, kwargs)
        return func(*args, **kwargs)


def quick_products(dtype: str) -> AbstractContextManager[Any]:
    """On a processor without this type, a convolution takes 25 times as long as in float32.

    PyTorch's kernels sum in float32 too, so large products are computed in it and then rounded.
    Releases that cannot be asked are left alone: they may have no kernel, which must show.
    """
    short = {"float16": "fp16", "bfloat16": "bf16"}.get(dtype)
    is_native = getattr(torch.ops.mkldnn, f"_is_mkldnn_{short}_supported", None)
    return _WideProducts(getattr(torch, dtype)) if is_native and not is_native() else nullcontext()
