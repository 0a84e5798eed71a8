"""Parses a Torch7 file into plain data. Lua functions are skipped, never run."""

import re
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncompat.reference.t7.streams import DOUBLE, LONG, BinaryStream, Damaged, open_stream

MAX_NESTING = 100_000  # An nngraph model nests about four tables for each of its nodes.

_NIL, _NUMBER, _STRING, _TABLE, _OBJECT, _BOOLEAN, _PLAIN_FUNCTION = range(7)
_SHARED_FUNCTIONS = (7, 8)

_ARRAY_CLASS = re.compile(r"torch\.(?:Cuda|Cl)?(\w*?)(Tensor|Storage)")
_ELEMENT_TYPES = {
    "": "<f4",  # CudaTensor and ClTensor.
    "Byte": "u1",
    "Char": "i1",
    "Short": "<i2",
    "Int": "<i4",
    "Long": "<i8",
    "Half": "<f2",
    "Float": "<f4",
    "Double": "<f8",
}


class Table(dict[Any, Any]):
    """A Lua table. Like one, it is equal only to itself."""

    __hash__ = object.__hash__  # type: ignore[assignment]
    __eq__ = object.__eq__


@dataclass(eq=False, repr=False)
class Object:
    """An instance of a Lua class, such as `nn.Linear`."""

    type: str
    fields: Table = field(default_factory=Table)


@dataclass(eq=False, repr=False)
class StoredStorage:
    values: NDArray[Any]


@dataclass(eq=False, repr=False)
class StoredTensor:
    storage: StoredStorage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class Function:
    """Stands in for a Lua function."""


# Parses one value. It yields whenever it needs the value nested next, and is sent that value.
_Parse = Generator[None, Any, Any]


def parse(data: bytes) -> Any:
    stream = open_stream(data)
    try:
        value = _Reader(stream).read()
        if not stream.at_end():
            raise Damaged("more data follows the saved object")
    except Damaged as error:
        raise Damaged(f"{error} (at byte {stream.position})") from None
    return value


class _Reader:
    def __init__(self, stream: BinaryStream) -> None:
        self.stream = stream
        self.shared: dict[int, Any] = {}

    def read(self) -> Any:
        """Drive the parsers from a list, so that nesting does not use Python's stack."""
        pending, value = [self._value()], None
        while pending:
            try:
                pending[-1].send(value)
            except StopIteration as finished:
                pending.pop()
                value = finished.value
            else:
                if len(pending) == MAX_NESTING:
                    raise Damaged(f"tables nest more than {MAX_NESTING:,} deep")
                pending.append(self._value())
                value = None
        return value

    def _string(self) -> str:
        return self.stream.raw(self.stream.integer()).decode(errors="surrogateescape")

    def _value(self) -> _Parse:
        tag = self.stream.integer()
        if tag == _NIL:
            return None
        if tag == _NUMBER:
            number = float(self.stream.array(1, DOUBLE)[0])
            return int(number) if number.is_integer() and abs(number) < 2**53 else number
        if tag == _STRING:
            return self._string()
        if tag == _BOOLEAN:
            return self.stream.integer() == 1
        if tag == _PLAIN_FUNCTION:
            return (yield from self._function())
        if tag not in (_TABLE, _OBJECT, *_SHARED_FUNCTIONS):
            raise Damaged(f"{tag} is not a type tag")
        index = self.stream.integer()
        if index in self.shared:
            return self.shared[index]
        if index != len(self.shared) + 1:
            raise Damaged(f"object {index} is referred to but was never written")
        if tag == _TABLE:
            return (yield from self._table(index))
        self.shared[index] = Function()
        return (yield from (self._object(index) if tag == _OBJECT else self._function()))

    def _function(self) -> _Parse:
        self.stream.raw(self.stream.integer())
        yield  # Its upvalues may be the first mention of an object that is used later.
        return Function()

    def _table(self, index: int) -> _Parse:
        table = self.shared[index] = Table()
        count = self.stream.integer()
        if count < 0:
            raise Damaged(f"a table has {count} entries")
        for _ in range(count):
            key = yield
            table[key] = yield
        return table

    def _object(self, index: int) -> _Parse:
        name = self._string()
        if name.startswith("V "):  # The oldest files have no version before the name.
            name = self._string()
        array = _ARRAY_CLASS.fullmatch(name)
        if array and array[1] in _ELEMENT_TYPES:
            dtype = np.dtype(_ELEMENT_TYPES[array[1]])
            if array[2] == "Storage":
                self.shared[index] = StoredStorage(self.stream.array(self._longs(1)[0], dtype))
            else:
                self.shared[index] = yield from self._tensor(dtype)
            return self.shared[index]
        instance = self.shared[index] = Object(name)
        fields = yield
        if not isinstance(fields, Table):
            raise Damaged(f"{name!r:.60} is not stored as a table of fields")
        instance.fields = fields
        return instance

    def _longs(self, count: int) -> tuple[int, ...]:
        return tuple(self.stream.array(count, LONG).tolist())

    def _tensor(self, dtype: np.dtype[Any]) -> _Parse:
        rank = self.stream.integer()
        shape, strides, offset = self._longs(rank), self._longs(rank), self._longs(1)[0] - 1
        storage = yield
        if storage is not None and not isinstance(storage, StoredStorage):
            raise Damaged("a tensor's storage is not a storage")
        if storage is None or not rank:  # Torch7 has no zero-dim tensor: rank 0 means empty.
            return StoredTensor(StoredStorage(np.empty(0, dtype)), 0, (0,), (1,))
        if min(offset, *shape, *strides) < 0:
            raise Damaged("a tensor has a negative size, stride or offset")
        return StoredTensor(storage, offset, shape, strides)
