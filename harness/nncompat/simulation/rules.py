"""Which operands of an ATen operation must share a device.

By default all of them. The kinds and exceptions here were measured on an H100, or follow the
`device_check` entries of PyTorch's native_functions.yaml.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from nncompat.simulation.marks import HOST, device_of

# Elementwise kernels read a zero-dim host operand as a number. So do these, which lack the tag.
_ALSO_ELEMENTWISE = {
    *("copysign", "eq", "ne", "ge", "gt", "le", "lt", "floor_divide", "heaviside", "rsub"),
    *("__lshift__", "__rshift__", "__ilshift__", "__irshift__"),
}
# Where only some arguments may be such a number, or none.
_NUMBERS_ONLY_AS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("clamp", "clamp_min", "clamp_max", "equal", "addcdiv"), ()),
    **dict.fromkeys(("gcd", "lcm", "igamma", "igammac", "logaddexp", "logaddexp2"), ()),
    "nextafter": (),
    **dict.fromkeys(("logical_and", "logical_or", "logical_xor"), ("other",)),
    "masked_fill": ("value",),
    **dict.fromkeys(("_fused_adam", "_fused_adamw", "_fused_sgd", "_fused_adagrad"), ("lr",)),
    "addcmul": ("tensor2",),
    "lerp": ("weight",),
}
# Arguments that are copied over, or read for their shape, wherever they are.
_ANYWHERE = {
    "copy": ("src",),
    **dict.fromkeys(("fill", "index_fill"), ("value",)),
    "bernoulli": ("p",),
    "resize_as": ("the_template",),
    "is_same_size": ("other",),
    "is_set_to": ("tensor",),
    "_nested_view_from_jagged": ("dummy", "min_seqlen", "max_seqlen"),
    "_nested_from_padded": ("cpu_nested_shape_example",),
    "_nested_view_from_buffer": ("nested_size", "nested_strides", "offsets"),
}
INDEXING = {"index", "_unsafe_index"}
_INDEXED_WRITES = {"index_put", "_index_put_impl", "_unsafe_index_put"}

# These check their operands themselves, before they break up into operations that would not.
CHECKED_FIRST = {
    *("meshgrid", "cartesian_prod", "stft", "istft", "quantile", "nanquantile", "gradient"),
    *("inner", "take_along_dim", "linalg_multi_dot", "linalg_matrix_rank", "linalg_pinv"),
    *(
        "complex",
        "polar",
        "normal",
        "linalg_lstsq",
        "cholesky_solve",
        "bilinear",
        "cosine_similarity",
    ),
    *("sparse_coo_tensor", "block_diag", "chain_matmul", "linalg_cross", "cross"),
}
# These move their other operands to the first one's device.
FOLLOW_THE_FIRST = {"ctc_loss"}


class Operand(NamedTuple):
    name: str
    tensor: Tensor
    is_written: bool

    @property
    def is_host_number(self) -> bool:
        return self.tensor.ndim == 0 and not self.is_written and device_of(self.tensor) is HOST


def base_name(name: str) -> str:
    """Without the underscore of an in-place operation."""
    return name if name.endswith("__") else name.removesuffix("_")


def has_own_rule(name: str) -> bool:
    tables = _NUMBERS_ONLY_AS, _ANYWHERE, INDEXING, _INDEXED_WRITES
    return "convolution" in name or any(name in table for table in tables)


def binding(op: Any, operands: list[Operand], named: Mapping[str, Any]) -> list[Operand]:
    """The operands that decide where `op` runs, and so must agree."""
    name = base_name(op.overloadpacket.__name__)
    if name in _ANYWHERE:
        return [each for each in operands if each.name not in _ANYWHERE[name]]
    if name in INDEXING:  # A host index selects from a device tensor, but not the reverse.
        return [e for e in operands if e.name == "self" or device_of(e.tensor) is not HOST]
    if name in _INDEXED_WRITES:
        is_free = named["values"].ndim == 0 or _is_masked_fill(named)
        return [e for e in operands if e.name == "self" or (e.name == "values" and not is_free)]
    if name in _NUMBERS_ONLY_AS:
        numbers = _NUMBERS_ONLY_AS[name]
        return [each for each in operands if not (each.name in numbers and each.is_host_number)]
    if torch.Tag.pointwise in op.tags or name in _ALSO_ELEMENTWISE:
        return [each for each in operands if not each.is_host_number]
    return operands


def _is_masked_fill(named: Mapping[str, Any]) -> bool:
    """`x[mask] = value` reads a host value of one element as a number."""
    indices, values = [index for index in named["indices"] if index is not None], named["values"]
    is_mask = len(indices) == 1 and indices[0].dtype in (torch.bool, torch.uint8)
    is_number = values.numel() == 1 and device_of(values) is HOST
    is_beside = is_mask and device_of(indices[0]) is device_of(named["self"])
    return is_beside and is_number and not named.get("accumulate")
