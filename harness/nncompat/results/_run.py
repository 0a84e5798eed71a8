"""The results of a run, and `results.json`, which stores them."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import msgspec

from nncompat.errors import UsageError
from nncompat.results._cells import Cell, Position, Status
from nncompat.results._findings import Finding
from nncompat.results._text import Record, plural

if TYPE_CHECKING:
    from nncompat.causes import Cause

FORMAT = 1
MAX_BYTES = 2**30
_PIECE = 2**24
MAX_SHARDS = 10_000


class TargetInfo(Record, kw_only=True):
    device: str = ""
    versions: dict[str, str] = {}
    available: bool = True
    reason: str = ""
    remedy: str = ""
    requested: bool = False  # Named by the user, so that being unavailable fails the run.
    # Only in merged results: those of the run that this column is from.
    environment: dict[str, str] = {}
    created: str = ""


class CaseInfo(Record, kw_only=True):
    kind: str
    summary: str
    source: str
    fault: str | None = None
    # For a case that has cells only where it finds something: the case whose pass stands for it.
    implied_by: str | None = None


class Shard(Record, kw_only=True):
    index: Annotated[int, msgspec.Meta(ge=1)]
    count: Annotated[int, msgspec.Meta(ge=1, le=MAX_SHARDS)]
    plan: str = ""  # A digest of the cells of all shards, which those of one run have in common.


class Change(Position, kw_only=True):
    """A cell that differs from the baseline's."""

    kind: Literal["broke", "fixed", "lost"]
    was: Status | None  # None where there is no such cell.
    now: Status | None

    @property
    def is_lost_pass(self) -> bool:
        return self.kind == "lost" and not (self.was and self.was.fails)


class Baseline(Record, kw_only=True):
    source: str
    changes: list[Change] = []
    notes: list[str] = []  # What the comparison could not cover.


class Results(Record, kw_only=True):
    format: int = FORMAT
    created: str = ""
    environment: dict[str, str] = {}
    targets: dict[str, TargetInfo] = {}  # By column.
    cases: dict[str, CaseInfo] = {}
    models: list[str] = []  # The user's subjects. Each must be judged by some cell.
    unfinished: str = ""  # Why some cells were not run.
    warnings: list[str] = []
    shard: Shard | None = None
    baseline: Baseline | None = None
    cells: list[Cell] = []

    def counts(self, legacy: bool = False) -> Counter[Status]:
        """Cells by status. The legacy columns, which are meant to fail, are counted apart."""
        return Counter(cell.status for cell in self.cells if cell.is_legacy == legacy)

    @property
    def changes(self) -> list[Change]:
        return self.baseline.changes if self.baseline else []

    def problems(self) -> list[str]:
        """Why the run fails. Empty if it does not."""
        failed = sum(cell.status.fails and not cell.in_baseline for cell in self.cells)
        lost = sum(change.is_lost_pass for change in self.changes)
        counts = {"broke" if self.baseline else "failed": failed, "no longer judged": lost}
        return [f"{plural(n, 'cell')} {what}" for what, n in counts.items() if n] + self.gaps()

    def gaps(self) -> list[str]:
        """The problems that are no one cell's."""
        unavailable = [
            f"{name} is unavailable"
            for name, target in self.targets.items()
            if target.requested and not target.available
        ]
        return self.unfinished.splitlines() + unavailable + self.unjudged()

    def unjudged(self) -> list[str]:
        judged = {cell.subject for cell in self.cells if cell.status.judged}
        if not judged:
            return ["nothing was judged"]
        return [f"nothing was judged for {model}" for model in self.models if model not in judged]

    @property
    def ok(self) -> bool:
        return not self.problems()

    @property
    def findings(self) -> list[Finding]:
        """What fails the run, each cause once."""
        return [cause.finding for cause in self.causes() if not cause.finding.in_baseline]

    def causes(self) -> list["Cause"]:
        """The findings of the failed cells. Those with one cause, as on several targets, merge."""
        from nncompat.causes import gather

        return gather(self.cells, lambda cell: cell.failures)

    def advisories(self) -> list["Cause"]:
        """The findings that are shown and fail nothing, merged in the same way."""
        from nncompat.causes import gather

        return gather(self.cells, lambda c: [f for f in c.findings if f.advisory and not f.waived])

    def to_json(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self), indent=1) + b"\n"

    @staticmethod
    def read(path: str | Path) -> "Results":
        try:
            with Path(path).open(encoding="utf-8-sig") as file:
                # In pieces, as one read would reserve all of the limit. A pipe tells no size.
                pieces = 0 if Path(path).stat().st_size > MAX_BYTES else MAX_BYTES // _PIECE
                data = "".join(file.read(_PIECE) for _ in range(pieces))
                if file.read(1):
                    raise ValueError("it is larger than 1 GiB")
            version = msgspec.json.decode(data, type=_Header).format
            if version > FORMAT:
                raise UsageError(f"{path} has format {version}; upgrade nncompat to read it")
            if version != FORMAT:
                raise ValueError(f"there is no format {version}")
            return msgspec.json.decode(data, type=Results)
        except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
            reason = getattr(error, "strerror", None) or error
            raise UsageError(f"{path} is not a readable results file: {reason}") from error


class _Header(msgspec.Struct):
    format: int
