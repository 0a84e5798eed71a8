"""What every command produces, and every report renders."""

from nncompat.results._cells import LEGACY, SCAN, Cell, Position, Status, column, label
from nncompat.results._findings import Excerpt, Finding, LayerError
from nncompat.results._run import (
    FORMAT,
    MAX_BYTES,
    MAX_SHARDS,
    Baseline,
    CaseInfo,
    Change,
    Results,
    Shard,
    TargetInfo,
)
from nncompat.results._text import plural, printable

__all__ = [
    "FORMAT",
    "LEGACY",
    "MAX_BYTES",
    "MAX_SHARDS",
    "SCAN",
    "Baseline",
    "CaseInfo",
    "Cell",
    "Change",
    "Excerpt",
    "Finding",
    "LayerError",
    "Position",
    "Results",
    "Shard",
    "Status",
    "TargetInfo",
    "column",
    "label",
    "plural",
    "printable",
]
