"""From the pieces of one file to its findings, and to the text that --fix would leave."""

import ast
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from nncompat.migration.rules.table import PARSES, Effect, Rule, rules
from nncompat.migration.scan import doubts, selection
from nncompat.migration.scan.conditions import holds
from nncompat.migration.scan.context import Context
from nncompat.migration.scan.documents import Piece
from nncompat.migration.scan.guards import under_version_test
from nncompat.migration.scan.hits import Hit
from nncompat.migration.scan.parsing import Parsed, parse
from nncompat.migration.scan.rewriting import edit_for
from nncompat.migration.scan.statements import Walker
from nncompat.migration.scan.text import NEWLINE, Edit, edited
from nncompat.migration.scan.waiving import Ignores, Waivers
from nncompat.results import Excerpt, Finding

FIXABLE = " --fix does this."
_PYTHON_2 = ("xrange", "python-2-name", "python-2-module")


@dataclass
class _Found:
    rule: Rule
    finding: Finding
    piece: int
    edit: Edit | None = None


@dataclass
class Examination:
    pieces: Sequence[Piece]
    file: str
    window: selection.Window
    waivers: Waivers = field(default_factory=Waivers)
    python_2: bool = False
    earlier: int = 0  # How many breaks came before the window.
    _found: list[_Found] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._parsed = [parse(piece) for piece in self.pieces]
        for number, parsed in enumerate(self._parsed):
            for rule, line in parsed.repairs:
                self._add(rule, number, line)
                self.python_2 |= rule.library == "Python 3"
            if parsed.error:
                line_number, reason = parsed.error
                python = "{}.{}".format(*sys.version_info)
                name = f"it does not parse on Python {python} ({reason})"
                self._add(rules()[PARSES], number, line_number, name)
        self._walk()

    def again(self, pieces: Sequence[Piece]) -> "Examination":
        """Of the same file after rewrites, which may hide that it was written for Python 2."""
        return Examination(pieces, self.file, self.window, self.waivers, self.python_2)

    def _walk(self) -> None:
        walker = Walker(selection.index(self.window))
        numbers: dict[object, int] = {parsed.tree: n for n, parsed in enumerate(self._parsed)}
        walker.walk([parsed.tree for parsed in self._parsed if parsed.tree])
        hits = [hit for hit in walker.hits.values() if hit.name not in walker.patched]
        is_guarded = partial(under_version_test, end=self.window.end)
        self.python_2 |= any(hit.rule.id in _PYTHON_2 and not is_guarded(hit) for hit in hits)
        text = "\n".join(piece.text for piece in self.pieces)
        self._context = Context(text, walker.values, walker.used, self.python_2, self.window.start)
        if self._context.is_foreign:
            hits = [hit for hit in hits if hit.rule.library]
        taken: set[object] = set()
        for hit in sorted(hits, key=lambda hit: not hit.rule.effect.fails):
            place = hit.rule.id if hit.rule.effect is Effect.DRIFTS else hit.node  # Once a file.
            if place not in taken and holds(hit, self._context):
                taken.add(place)
                if self.window.predates(hit.rule):
                    self.earlier += not is_guarded(hit)
                else:
                    self._judge(hit, numbers[hit.module])

    def _judge(self, hit: Hit, number: int) -> None:
        rule, node, doubt = hit.rule, hit.node, doubts.doubt(hit, self._context, self.window.end)
        called = getattr(node, "func", node)  # In a chain of calls, the line of the last one.
        line = called.end_lineno if isinstance(called, ast.Attribute) else node.lineno
        whole: Any = hit.trail.node if not hasattr(hit.trail.node, "body") else node
        lines = (line, node.lineno, node.end_lineno, whole.lineno, whole.end_lineno)
        found = self._add(rule, number, line, hit.name.removeprefix("builtins."), doubt, lines)
        # Bringing an old result back is faithful only if the code is known to predate the change.
        is_silent = rule.effect in (Effect.DEFAULT, Effect.DIFFERS)
        predates = self.window.start is not None and self.window.start < rule.span.first
        if not (doubt or found.finding.waived) and (predates or not is_silent):
            found.edit = edit_for(hit, self._parsed[number], self._context.values)

    def _add(
        self,
        rule: Rule,
        number: int,
        line: int | None,
        name: str = "",
        doubt: str = "",
        lines: Sequence[int | None] = (),
    ) -> _Found:
        finding = Finding(
            kind=rule.kind,
            message=" ".join(filter(None, [rule.describe(name), doubt])),
            file=self.file,
            line=line,
            module=self.pieces[number].cell,
            blames="line",
            fix=rule.fix,
            advisory=bool(doubt) or not rule.effect.fails,
        )
        is_ignored = self._ignores.cover(rule.id, number, lines or [line])
        finding.waived = (
            "an ignore comment" if is_ignored else self.waivers.reason(rule.id, finding)
        )
        if finding.module and line:  # No report could find a cell's line in the file.
            first = max(1, line - 2)
            around = NEWLINE.split(self.pieces[number].text, line + 2)[first - 1 : line + 2]
            finding.excerpt = Excerpt(first=first, lines=[each[:200] for each in around])
        self._found.append(_Found(rule, finding, number))
        return self._found[-1]

    @cached_property
    def _ignores(self) -> Ignores:
        return Ignores(self._parsed)

    @cached_property
    def _rewritable(self) -> set[int]:
        """The pieces whose repairs, on top of which the other edits lie, may all be kept."""
        if any(f.rule.id == "python-2-division" and not f.finding.waived for f in self._found):
            return set()
        repairs = (f for f in self._found if f.rule.is_syntax)
        blocked = {f.piece for f in repairs if f.finding.waived or not f.rule.rewrite}
        return {n for n, parsed in enumerate(self._parsed) if parsed.tree and n not in blocked}

    def findings(self) -> Iterator[tuple[Rule, Finding]]:
        seen = set()
        for found in sorted(self._found, key=lambda f: (f.piece, f.finding.line or 0)):
            rule, finding = found.rule, found.finding
            if (key := (finding.where, finding.message)) not in seen:
                seen.add(key)
                if found.piece in self._rewritable and (found.edit or rule.is_syntax):
                    finding.fix = rule.fix + FIXABLE
                yield rule, finding

    def rewritten(self) -> list[Piece]:
        edits: dict[int, list[Edit]] = {number: [] for number in self._rewritable}
        for found in self._found:
            if found.edit and found.piece in edits:
                edits[found.piece].append(found.edit)
        return [
            _rewrite(self._parsed[number], edits[number]) if number in edits else piece
            for number, piece in enumerate(self.pieces)
        ]


def _rewrite(parsed: Parsed, edits: list[Edit]) -> Piece:
    piece = parsed.piece._replace(text=edited(parsed.piece.text, edits))
    return piece if not edits or parse(piece).tree else parsed.piece
