"""The rules of `scan`. Each is one entry in tables/; docs/scan-rules.md has the fields."""

import re
import tomllib
from collections.abc import Iterator
from enum import StrEnum
from functools import cache
from importlib.resources import files

import msgspec

from nncompat.migration.rules.versions import Span, span
from nncompat.results import CaseInfo

PARSES = "source-parses"  # The rule that has a cell for every file.


class Effect(StrEnum):
    RAISES = "raises"  # Or is plainly wrong, whichever release the code was written for.
    DEFAULT = "default"  # A default changed, and the code relies on it.
    DIFFERS = "differs"  # It computes something else, which newer code may well intend.
    MAY_RAISE = "may-raise"  # It raises on usual inputs, so newer code must have other ones.
    DEPRECATED = "deprecated"
    SUSPECT = "suspect"
    DRIFTS = "drifts"  # Every use is affected a little.

    @property
    def fails(self) -> bool:
        return self in (Effect.RAISES, Effect.DEFAULT, Effect.DIFFERS, Effect.MAY_RAISE)


class Rule(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    id: str
    kind: str  # The name of its table.
    effect: Effect
    since: str
    message: str
    fix: str
    library: str = ""  # Unless it is PyTorch.
    apis: tuple[str, ...] = ()  # What else `advice` gives its fix for.
    # What it finds.
    match: tuple[str, ...] = ()
    syntax: str = ""
    when: str = ""
    unless: tuple[str, ...] = ()
    needs_from: bool = False  # The new result is the likelier intent, so it fails only with --from.
    meant_from: str = ""  # A file that needs this release is taken to mean the new default.
    # What it rests on.
    probe: str = ""
    source: str = ""
    example: str = ""
    # What --fix does.
    rewrite: str = ""
    edit: tuple[str, str] | None = None
    rename: str = ""
    append: str = ""
    keyword: tuple[str, str] | None = None
    stand_in: str = ""  # For syntax with no rewrite: lets the rest of the file be read.

    @property
    def span(self) -> Span:
        return span(self.since)

    def patterns(self) -> Iterator[str]:
        for text in self.match:
            yield from expand(text)

    def exceptions(self) -> Iterator[str]:
        for text in self.unless:
            yield from expand(text)

    @property
    def is_syntax(self) -> bool:
        """Whether what it finds stops a file from parsing, until it is repaired."""
        return bool(self.syntax or (self.rewrite and not self.match))

    def info(self) -> CaseInfo:
        measured = f"probe {self.probe}" if self.probe else "measured on installed releases"
        summary = self.describe("A name")
        implied_by = None if self.id == PARSES else PARSES
        source = self.source or measured
        return CaseInfo(kind=self.kind, summary=summary, source=source, implied_by=implied_by)

    def describe(self, name: str) -> str:
        """The message about `name`, with the release that brought the change."""
        release = self.library or (self.since != "0.1" and f"PyTorch {self.span}")
        return self.message.replace("{name}", name) + (f" ({release})" if release else "")


def expand(text: str) -> Iterator[str]:
    """`a.{b,c}` is `a.b` and `a.c`, as in a shell."""
    if choice := re.search(r"\{([^{}]*)\}", text):
        for option in choice[1].split(","):
            yield from expand(text[: choice.start()] + option + text[choice.end() :])
    else:
        yield text


@cache
def rules() -> dict[str, Rule]:
    tables = sorted((files(__package__) / "tables").iterdir(), key=lambda table: table.name)
    return {
        name: msgspec.convert({"id": name, "kind": table.name.partition(".")[0], **fields}, Rule)
        for table in tables
        for name, fields in tomllib.loads(table.read_text("utf-8")).items()
    }


@cache
def signatures() -> dict[str, list[str]]:
    table = tomllib.loads((files(__package__) / "signatures.toml").read_text("utf-8"))
    return {name: parameters.split() for name, parameters in table.items()}
