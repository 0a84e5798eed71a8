"""A finding: what happened, what should have, where, and the fix."""

import math
from typing import Literal

from nncompat.results._text import Record


class LayerError(Record, kw_only=True):
    """How far one layer is from its expected values, relative to the largest of them."""

    layer: str
    error: float | None  # None where no number says it: NaN, or another shape.
    tolerance: float

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.error is not None and not math.isfinite(self.error):
            self.error = None


class Excerpt(Record, kw_only=True):
    """Source lines, as they were when the run ended."""

    first: int
    lines: list[str]

    def text(self, line: int | None) -> str:
        index = (line or 0) - self.first
        return self.lines[index].strip() if 0 <= index < len(self.lines) else ""


class Finding(Record, kw_only=True):
    kind: str
    message: str
    expected: str = ""
    file: str | None = None
    line: int | None = None
    module: str | None = None
    # What the location rests on: a line that was seen to do it, a layer or attribute, or nothing.
    blames: Literal["line", "module", "model"] = "model"
    fix: str = ""
    waived: str | None = None  # The reason of the waiver that covers it.
    advisory: bool = False  # Shown, but no failure: deprecated or suspect code.
    # Where the cause came to light, if that is another line: the one that met a stray tensor.
    failed_file: str | None = None
    failed_line: int | None = None
    # For a numerical difference, in the order in which errors spread.
    layers: list[LayerError] = []
    excerpt: Excerpt | None = None
    failed_excerpt: Excerpt | None = None
    in_baseline: bool = False

    @property
    def fails(self) -> bool:
        return self.waived is None and not self.advisory

    @property
    def where(self) -> str:
        place = _place(self.file, self.line)
        return ", ".join(filter(None, (place, self.module and f"in {self.module}")))

    @property
    def failed_at(self) -> str:
        place = _place(self.failed_file, self.failed_line)
        return "" if place == _place(self.file, self.line) else place


def _place(file: str | None, line: int | None) -> str:
    return f"{file}:{line}" if file and line else file or ""
