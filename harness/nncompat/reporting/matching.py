"""Telling which findings of a cell its baseline already had. Line numbers play no part."""

from collections import defaultdict

from nncompat.causes import gist, portable
from nncompat.reporting.growth import size
from nncompat.results import Finding


def mark(findings: list[Finding], earlier: list[Finding]) -> list[str]:
    """Let each earlier finding answer for one present one, unless that has grown. Says how it has.

    Those with the same surrounding lines pair up first, so that of two equal lines the added one is
    new. Results that hold no source are matched without it.
    """
    quoted = any(f.excerpt for f in findings) and any(f.excerpt for f in earlier)
    spare = earlier
    for detail in (_surroundings, _own_line) if quoted else (lambda finding: None,):
        pool: defaultdict[object, list[Finding]] = defaultdict(list)
        for finding in sorted(spare, key=size):  # Each takes the smallest that covers it.
            pool[_identity(finding), detail(finding)].append(finding)
        grown = []
        for finding in findings:
            if not finding.in_baseline and (same := pool[_identity(finding), detail(finding)]):
                grown += _take(same, finding)
        spare = [finding for same in pool.values() for finding in same]
    return grown


def _take(same: list[Finding], finding: Finding) -> list[str]:
    now = size(finding)
    for position, old in enumerate(same):
        if not (growth := now.growth_from(size(old))):
            finding.in_baseline = True
            del same[position]
            return []
    return [growth]


def _identity(finding: Finding) -> object:
    return finding.kind, portable(finding.file), finding.module, gist(finding.message)


def _surroundings(finding: Finding) -> object:
    return _own_line(finding), finding.excerpt and tuple(finding.excerpt.lines)


def _own_line(finding: Finding) -> object:
    """Only a line that was seen to do it: that which made a layer may be edited freely."""
    text = finding.excerpt.text(finding.line) if finding.excerpt else ""
    return "".join(text.partition("  #")[0].split()) if finding.blames == "line" else ""
