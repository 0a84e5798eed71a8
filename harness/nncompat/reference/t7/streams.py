"""The two encodings of a Torch7 file. Each read is checked against the bytes that are left."""

import re
import struct
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

LONG: np.dtype[Any] = np.dtype("<i8")
DOUBLE: np.dtype[Any] = np.dtype("<f8")


class Damaged(Exception):
    """The bytes are not what the format allows at this point."""


class BinaryStream:
    """64-bit little-endian, which is what Torch7 wrote on every common platform."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.position = 0

    def _advance(self, length: int) -> int:
        start = self.position
        if length < 0:
            raise Damaged(f"a length is {length}")
        if length > len(self.data) - start:
            raise Damaged(f"it ends early: {length} bytes are due, {len(self.data) - start} left")
        self.position += length
        return start

    def raw(self, length: int) -> bytes:
        return self.data[self._advance(length) : self.position]

    def integer(self) -> int:
        value: int = struct.unpack_from("<i", self.data, self._advance(4))[0]
        return value

    def array(self, count: int, dtype: np.dtype[Any]) -> NDArray[Any]:
        return np.frombuffer(self.data, dtype, count, self._advance(count * dtype.itemsize))

    def at_end(self) -> bool:
        return self.position == len(self.data)


class AsciiStream(BinaryStream):
    """A line for each read, except that bytes are written raw and an empty read has no line."""

    def _line(self) -> bytes:
        end = self.data.find(b"\n", self.position)
        if end < 0:  # Without its newline, the last number may have lost digits.
            raise Damaged("it ends early, or its last line has lost its newline")
        return self.data[self._advance(end + 1 - self.position) : end]

    def raw(self, length: int) -> bytes:
        value = super().raw(length)
        if length and self._line().strip():
            raise Damaged("a string is longer than its stated length")
        return value

    def integer(self) -> int:
        line = self._line()
        try:
            return int(line)
        except ValueError:
            raise Damaged(f"{line[:20]!r} is not an integer") from None

    def array(self, count: int, dtype: np.dtype[Any]) -> NDArray[Any]:
        if dtype.itemsize == 1 or not count:
            return np.frombuffer(self.raw(count), dtype)
        line = self._line()
        try:
            with warnings.catch_warnings(action="error"):  # NumPy 1 only warns of bad text.
                values = np.fromstring(line, dtype, sep=" ")
        except (ValueError, Warning):
            raise Damaged(f"the line that starts {line[:20]!r} is not all numbers") from None
        if values.size != count or line.isspace():
            raise Damaged(f"a line has {values.size} numbers where {count} are due")
        return values

    def at_end(self) -> bool:
        return not self.data[self.position :].strip()


def open_stream(data: bytes) -> BinaryStream:
    """A file starts with a one-digit type tag, as text or as a 32-bit integer."""
    text = data.removeprefix(b"\xef\xbb\xbf")
    if first_line := re.match(rb"\d[ \t]*(\r?\n)", text):
        return AsciiStream(text.replace(first_line[1], b"\n"))  # Git on Windows makes them CRLF.
    return BinaryStream(data)
