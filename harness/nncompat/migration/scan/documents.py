"""Python files and notebooks as pieces of code, and as the same bytes again with new code."""

import json
import re
import tokenize
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from nncompat.errors import NotApplicable
from nncompat.migration.scan.text import Edit, edited, masked

_MEGABYTE = 1 << 20
_LIMITS = {".ipynb": 500 * _MEGABYTE, ".py": 10 * _MEGABYTE}
_TIMING = r"%%?(?:time|timeit|prun)(?: +-\w+(?: +\d+)?)*(?= |$)"
_OTHER_LANGUAGE = re.compile(
    r"\s*%%(?!(?:time|timeit|prun|capture|python3?|debug)\b|writefile .*\.py\b)"
)
_MAGIC = re.compile(
    rf"^[ \t]*(?:(?P<prefix>{_TIMING} +)(?=\S)|(?P<line>[!%?].*|[\w.*]+\?\??[ \t]*$"
    r"|(?:pip|conda|cd|ls|cat|mkdir|rm|cp|mv) +[\w~/.-].*)|[\w, ]+= *(?P<value>[!%].*))",
    re.MULTILINE,
)


class Unreadable(Exception):
    pass


class Piece(NamedTuple):
    text: str
    cell: str | None = None  # "cell 3", in a notebook.

    @property
    def code(self) -> str:
        """Python in place of IPython's magics, with everything else where it was."""
        if self.cell is None:
            return self.text
        edits = []
        for magic in _MAGIC.finditer(masked(self.text)):
            start, end = magic.span(magic.lastgroup or 0)
            blank = re.sub(r"[^\r\n]", " ", self.text[start + 1 : end])
            is_prefix = magic.lastgroup == "prefix"
            edits.append(Edit(start, end, f"0;{blank[1:]}" if is_prefix else f"0{blank}"))
        return edited(self.text, edits)


class Document(NamedTuple):
    data: bytes
    pieces: list[Piece]
    encode: Callable[[Sequence[str]], bytes]  # From the text of each piece.


def read(path: Path) -> Document:
    limit = _LIMITS.get(path.suffix.lower(), _LIMITS[".py"])
    try:
        if path.stat().st_size > limit or not path.is_file():
            raise Unreadable(f"it is not a plain file of at most {limit // _MEGABYTE} MB")
        data = path.read_bytes()
        return _notebook(data) if path.suffix.lower() == ".ipynb" else _script(data)
    except OSError as error:
        raise Unreadable(error.strerror) from error
    except (SyntaxError, LookupError, ValueError, RecursionError, msgspec.DecodeError) as error:
        raise Unreadable(str(error)) from error


def _script(data: bytes) -> Document:
    encoding = tokenize.detect_encoding(iter(data.splitlines(keepends=True)).__next__)[0]
    return Document(data, [Piece(data.decode(encoding))], lambda texts: texts[0].encode(encoding))


class _Cell(msgspec.Struct):
    cell_type: str
    source: msgspec.Raw = msgspec.Raw(b'""')
    input: msgspec.Raw = msgspec.Raw()  # In format 3.


class _Sheet(msgspec.Struct):
    cells: list[msgspec.Raw]


class _Notebook(msgspec.Struct):
    cells: list[msgspec.Raw] | None = None
    worksheets: list[_Sheet] | None = None  # In format 3.
    metadata: dict[str, Any] = {}


def _notebook(data: bytes) -> Document:
    notebook = msgspec.json.decode(data.decode("utf-8-sig"), type=_Notebook)
    if notebook.cells is None and notebook.worksheets is None:
        raise Unreadable("it is not a notebook: it has no cells")
    match notebook.metadata:
        case {"kernelspec": {"language": str(name)}} | {"language_info": {"name": str(name)}}:
            if "python" not in name.lower():
                raise NotApplicable(f"it is a notebook in {name}")
    cells = notebook.cells or [cell for sheet in notebook.worksheets or () for cell in sheet.cells]
    pieces, places, position = [], [], 0
    for number, raw in enumerate(map(bytes, cells), 1):
        position = data.index(raw, position) + len(raw)
        cell = msgspec.json.decode(raw, type=_Cell)
        source = bytes(cell.input or cell.source)
        if cell.cell_type == "code":
            text = "".join(msgspec.json.decode(source, type=str | list[str]))
            key = re.search(rb'"(?:source|input)"\s*:\s*(?=%b)' % re.escape(source[:80]), raw)
            if key and not _OTHER_LANGUAGE.match(text):
                pieces.append(Piece(text, f"cell {number}"))
                places.append((position - len(raw) + key.end(), source))

    def encode(texts: Sequence[str]) -> bytes:
        parts: list[bytes] = []
        done = 0
        for piece, text, (start, source) in zip(pieces, texts, places, strict=True):
            if text != piece.text:
                parts += data[done:start], _like(source.decode(), text).encode()
                done = start + len(source)
        return b"".join(parts) + data[done:]

    return Document(data, pieces, encode)


def _like(old: str, text: str) -> str:
    """`text` as JSON, with the layout of `old` and the spelling of its unchanged lines."""
    strings = list(re.finditer(r'"(?:\\.|[^"\\])*+"', old))
    spellings = {json.loads(each[0]): each[0] for each in strings}
    lines = re.findall(r"[^\n]*\n|[^\n]+", text) if old.startswith("[") else [text]
    opening, closing = old[: strings[0].start()], old[strings[-1].end() :]
    gap = old[strings[0].end() : strings[1].start()] if strings[1:] else f",{opening[1:]}"
    spelt = (spellings.get(line) or json.dumps(line, ensure_ascii=old.isascii()) for line in lines)
    return opening + gap.join(spelt) + closing
