"""The bytes of a recording's tensors, within a budget, and the file that they are written to."""

import contextlib
import hashlib
import io
import json
import zipfile
from pathlib import Path
from typing import Any

FORMAT = 3
MANIFEST = "recording.json"
MAX_ELEMENTS = 1 << 31
WIDTHS = {
    **dict.fromkeys(("bool", "uint8", "int8"), 1),
    **dict.fromkeys(("int16", "uint16", "float16", "bfloat16"), 2),
    **dict.fromkeys(("int32", "uint32", "float32"), 4),
    **dict.fromkeys(("int64", "uint64", "float64", "complex64"), 8),
    "complex128": 16,
}


class Unrecordable(Exception):
    """A value cannot be kept, for the reason given."""


def known_type(name: str) -> str:
    if name not in WIDTHS:
        raise Unrecordable(f"the format has no {name}")
    return name


class Store:
    """Equal contents are kept once. All is in memory until the end, so a fork cannot harm it."""

    def __init__(self, budget: int) -> None:
        self.budget, self.size = budget, 0
        self.blobs: list[bytes] = []
        self._known: dict[bytes, int] = {}

    def has_room(self, size: int, share: float) -> bool:
        """Whether `size` more bytes leave it within that share of its budget."""
        return self.size + size <= self.budget * share

    def charge(self, size: int, share: float = 0.99) -> None:
        if not self.has_room(size, share):
            raise Unrecordable("the recording is full; raise --max-size")
        self.size += size

    def add(self, data: bytes) -> int:
        key = hashlib.sha1(data).digest()
        if key not in self._known:
            self.charge(len(data) + 128)  # With its entries in the archive.
            self._known[key] = len(self.blobs)
            self.blobs.append(data)
        return self._known[key]

    def read(self, index: int) -> bytes:
        return self.blobs[index]

    def write(self, path: str, manifest: Any) -> None:
        """This empties it. The archive is made in memory, as old `zipfile`s hide a full disk."""
        whole = io.BytesIO()
        with zipfile.ZipFile(whole, "w") as archive:
            text = json.dumps({"format": FORMAT, **manifest}, ensure_ascii=False)
            # Python 3.6 in the C locale has surrogates for the bytes of a file's name.
            text = text.encode("utf-8", "surrogateescape").decode("utf-8", "replace")
            archive.writestr(zipfile.ZipInfo(MANIFEST), text, zipfile.ZIP_DEFLATED)
            for index, data in enumerate(self.blobs):
                archive.writestr(zipfile.ZipInfo(f"data/{index}"), data)
                self.blobs[index] = b""
        try:
            Path(path).write_bytes(whole.getbuffer())
        except OSError:
            with contextlib.suppress(OSError):
                Path(path).unlink()  # Which leaves room to say why.
            raise
