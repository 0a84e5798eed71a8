"""The errors with which PyTorch declines something by design. They are not the model's fault."""

import re

from nncompat.errors import describe

_HALF = r"(?:at::|c10::|torch\.)?(?:Half|BFloat16|ComplexHalf|b?float16)"
_PATTERNS = (
    # Kernels that do not exist in half precision.
    rf"not implemented for '{_HALF}'",
    rf"[Uu]nsupported (?:d|scalar |Scalar)type:? {_HALF}",
    rf"(?:only support|doesn't support).*(?:got|type):?(?: of| type:)* {_HALF}",
    r"[Ll]ow precision dtypes not supported",
    r"Expected both inputs to be Half, Float or Double tensors but got BFloat16",
    r"input tensor must be either float or double dtype",
    r"could not create a primitive|does not support bf16/f16|path needs the cpu support",
    # Layers and modules that rule something out.
    r"Expected more than 1 spatial element when training",
    r"Attempted to use an uninitialized parameter",
    r"Serialization of parametrized modules is only supported through state_dict",
    r"local object .*_add_module_to_qconfig_obs_ctr",  # A model that is prepared for quantisation.
    r"which does not have a __getstate__ method|ScriptModules cannot be (?:deepcopied|saved)",
    r"Calling (?:train|eval)\(\) is not supported yet|pickle .*_create_stateful_graph_module",
    r"Cannot set version_counter for inference tensor",  # A nested tensor.
)
_REFUSAL = re.compile("|".join(_PATTERNS))


def reason(error: Exception) -> str | None:
    return f"PyTorch refuses: {describe(error, 200)}" if _REFUSAL.search(str(error)) else None
