"""Opening a model file of either format."""

from pathlib import Path
from typing import Any

from nncompat.reference.backends import Backend, get_backend
from nncompat.reference.errors import FileFormatError
from nncompat.reference.nn import serialization
from nncompat.reference.t7 import reader
from nncompat.reference.t7.builder import Builder
from nncompat.reference.t7.layers import RECIPES
from nncompat.reference.t7.streams import Damaged


def load(path: str | Path, backend: str | Backend = "numpy") -> Any:
    """What Torch7's `torch.save` or `Module.save` wrote to `path`, on the given backend.

    A Torch7 file may also hold a tensor, or tables of such things, which become lists and dicts.
    """
    path, device = Path(path), get_backend(backend)
    with path.open("rb") as file:
        is_safetensors = file.read(10)[8:] == b'{"'
    if is_safetensors:
        return serialization.load(path, device)
    builder = Builder(device, RECIPES)
    try:
        loaded = builder.value(reader.parse(path.read_bytes()))
    except Damaged as error:
        raise FileFormatError(f"{path} is not a readable Torch7 file: {error}") from None
    if builder.unsupported:
        names = ", ".join(sorted(builder.unsupported))
        raise FileFormatError(f"{path} has layers that are not supported: {names}")
    return loaded
