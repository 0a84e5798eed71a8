"""Reading a recording. It is untrusted, so all of it is checked before any of it is used."""

import re
import zipfile
import zlib
from functools import cache, cached_property
from math import prod
from operator import mul
from pathlib import Path

import msgspec
import numpy as np

from nncompat.errors import UsageError
from nncompat.migration import schema
from nncompat.migration.recorder import operations
from nncompat.migration.recorder.store import FORMAT, MANIFEST, MAX_ELEMENTS, WIDTHS

MAX_MANIFEST = 256 << 20
MAX_DEPTH = 32
# A type, a layout or a memory format. The worker takes nothing else from among these names.
_SETTING = re.compile(r"Ellipsis|torch\.\w+")
_NUMBERS = {
    "int": re.compile(r"-?\d+"),
    "float": re.compile(r"-?(\d+(\.\d+)?(e[+-]\d+)?|inf|nan)"),
}
_ARCHIVE_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OverflowError)


class _Header(msgspec.Struct):
    format: int


class Recording:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._archive = zipfile.ZipFile(path)
            self.manifest = self._read_manifest()
        except OSError as error:
            raise UsageError(f"{path} cannot be read: {error.strerror}") from error
        except (*_ARCHIVE_ERRORS, KeyError, ValueError, msgspec.DecodeError) as error:
            raise self._unreadable(error) from error

    @property
    def release(self) -> str:
        return self.manifest.versions.get("torch", "the old release").partition("+")[0]

    @cached_property
    def used_gpu(self) -> bool:
        groups = [call.tensors for call in self.manifest.calls]
        groups += [model.weights for model in self.manifest.models]
        return any(tensor.on_device for group in groups for tensor in group)

    def file(self, index: int) -> str:
        return self.manifest.files[index].name

    def read(self, index: int) -> bytes:
        try:
            return self._archive.read(f"data/{index}")
        except (*_ARCHIVE_ERRORS, OSError, ValueError) as error:
            raise self._unreadable(error) from error

    def _unreadable(self, error: Exception) -> UsageError:
        return UsageError(f"{self.path} is not a readable recording: {error}")

    def _read_manifest(self) -> schema.Manifest:
        with self._archive.open(MANIFEST) as entry:
            text = entry.read(MAX_MANIFEST + 1)
        _require(len(text) <= MAX_MANIFEST, f"its manifest is over {MAX_MANIFEST >> 20} MiB")
        if not 1 <= (version := msgspec.json.decode(text, type=_Header).format) <= FORMAT:
            raise UsageError(f"{self.path} has format {version}; upgrade nncompat to read it")
        return msgspec.json.decode(text, type=schema.Manifest)

    def check(self) -> None:
        """Raise `UsageError` unless every name is allowed, and every index and size is right."""
        manifest = self.manifest
        try:
            entries = [each for each in self._archive.infolist() if each.filename != MANIFEST]
            # Stored as it is, data cannot grow to more than the file.
            is_plain = all(each.compress_type == zipfile.ZIP_STORED for each in entries)
            fits = sum(each.file_size for each in entries) <= self.path.stat().st_size
            _require(is_plain and fits, "its data is compressed, or larger than the file")
            files = [call.file for call in manifest.calls] + [s.file for s in manifest.skipped]
            files += [call.stepped_at[0] for call in manifest.calls if call.stepped_at]
            _require(all(file < len(manifest.files) for file in files), "a file is missing")
            _require(len({c.id for c in manifest.calls}) == len(manifest.calls), "a call repeats")
            for call in manifest.calls:
                self._check_call(call)
            for model in manifest.models:
                self._check_model(model)
            _require(self._archive.testzip() is None, "its data is damaged")
        except (*_ARCHIVE_ERRORS, KeyError, OSError, ValueError) as error:
            raise self._unreadable(error) from error

    def _check_call(self, call: schema.Call) -> None:
        _require_allowed(call.operation)
        # With it, a tensor's legacy constructor takes a number for an address.
        _require("cdata" not in call.kwargs.items, "it passes cdata, which replay does not allow")
        self._check_tensors(call.tensors)
        for value in (call.args, call.kwargs):
            self._check_value(value, len(call.tensors), 0)
        used = [*call.gradients, *call.changes, *call.cleared, *call.stepped]
        _require(all(0 <= index < len(call.tensors) for index in used), "a tensor is missing")
        for result in (*call.results.values(), *call.gradients.values(), *call.changes.values()):
            self._check_result(result)

    def _check_model(self, model: schema.Model) -> None:
        _require(bool(model.problem or (model.args and model.kwargs)), "a model has no inputs")
        self._check_tensors(model.tensors)
        self._check_tensors(model.weights)
        for value in (model.args, model.kwargs):
            self._check_value(value, len(model.tensors), 0)
        used = [*model.state.values(), *model.attributes.values()]
        _require(all(index < len(model.weights) for index in used), "a weight is missing")
        for run in model.passes:
            for result in (*(event.value for event in run.events), *run.gradients.values()):
                self._check_result(result)

    def _check_value(self, value: schema.Value, tensors: int, depth: int) -> None:
        _require(depth <= MAX_DEPTH, f"a value is nested more than {MAX_DEPTH} deep")
        inside: list[schema.Value] = []
        match value:
            case schema.TensorReference():
                _require(value.index < tensors, "a tensor is missing")
            case schema.Array():
                _require(value.dtype != "bfloat16", "NumPy has no bfloat16")
                self._check_data(value.data, value.dtype, value.shape or [], whole=False)
            case schema.Sequence():
                inside = value.items
            case schema.Dict():
                inside = list(value.items.values())
            case schema.Constant() if not _SETTING.fullmatch(value.name):
                _require_allowed(value.name)
            case schema.Object():
                _require_allowed(value.name)
                inside = [value.parts]
        for each in inside:
            self._check_value(each, tensors, depth + 1)

    def _check_tensors(self, tensors: list[schema.Tensor]) -> None:
        dense = [prod(each.shape) for each in tensors if each.indices is None]
        _require(sum(dense) <= 2 * MAX_ELEMENTS, "a call has too many elements")
        for tensor in tensors:
            _require((tensor.gradient or 0) < len(tensors), "a gradient is missing")
            _require(
                len(tensor.strides or tensor.shape) == len(tensor.shape), "a stride is missing"
            )
            if tensor.offset is not None:
                _require(tensor.strides is not None, "a stride is missing")
                reach = sum(map(mul, tensor.shape, tensor.strides or ()), tensor.offset)
                _require(reach <= 2 * MAX_ELEMENTS, "a call has too many elements")
            shape = tensor.shape if tensor.indices is None else self._values_shape(tensor)
            self._check_data(tensor.data, tensor.dtype, shape, whole=not tensor.tiled)

    def _values_shape(self, sparse: schema.Tensor) -> list[int]:
        """PyTorch trusts a sparse tensor's indices, and would write wherever they point."""
        rank = sparse.sparse_dimensions
        _require(0 < rank <= len(sparse.shape), "a sparse tensor has the wrong rank")
        indices = np.frombuffer(self.read(sparse.indices or 0), np.int64).reshape(rank, -1)
        inside = (indices >= 0) & (indices < np.array(sparse.shape[:rank])[:, None])
        _require(bool(inside.all()), "a sparse index is out of range")
        return [indices.shape[1], *sparse.shape[rank:]]

    def _check_result(self, result: schema.Result) -> None:
        if result.kind == "plain" and result.dtype in _NUMBERS and result.text is not None:
            _require(bool(_NUMBERS[result.dtype].fullmatch(result.text)), "a number is damaged")
        elif result.kind != "plain" and result.data is not None:
            self._check_data(result.data, result.dtype, result.shape, whole=False, limit=False)

    def _check_data(
        self, index: int, dtype: str, shape: list[int], whole: bool, limit: bool = True
    ) -> None:
        _require(dtype in WIDTHS, f"{dtype!r} is not a known type")
        size = prod(shape)
        _require(size <= MAX_ELEMENTS or not limit, f"a tensor has {size:,} elements")
        stored, rest = divmod(self._size(index), WIDTHS[dtype])
        fits = stored == size if whole or not size else 0 < stored <= size
        _require(fits and not rest, f"{stored:,} values are stored for a tensor of {size:,}")

    def _size(self, index: int) -> int:
        return self._archive.getinfo(f"data/{index}").file_size


def _require(holds: bool, problem: str) -> None:
    if not holds:
        raise ValueError(problem)


def _require_allowed(name: str) -> None:
    _require(operations.is_allowed(name), f"it calls {name[:100]!r}, which replay does not allow")


@cache
def opened(path: Path) -> Recording:
    """For a worker, whose parent has checked it."""
    return Recording(path)
