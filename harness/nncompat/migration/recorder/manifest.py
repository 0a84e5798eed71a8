"""What a recording says of a script's calls and lines, once the script has ended."""

import platform
import sys
from typing import Any

import torch

from .catching import caught_routes
from .expectations import expect, expect_error
from .journal import Journal
from .sites import CLAUSES, Table


def of(journal: Journal, entered: "set[int]") -> "dict[str, Any]":
    """`entered` has the guards of the lines that ran."""
    calls = _completed(journal)  # First, as it may skip some.
    return {
        "versions": _versions(),
        "files": _files(journal.table, entered),
        "calls": calls,
        "skipped": [
            {"file": file, "line": line, "operation": name, "reason": reason}
            for (file, line, name), reason in sorted(journal.skipped.items())
        ],
    }


def _completed(journal: Journal) -> "list[Any]":
    calls = []
    for call in journal.calls:
        try:
            if "raised" in call:
                call["raised"]["routes"] = caught_routes(call["raised"])
                if call["raised"]["routes"]:
                    expect_error(call, journal.store)
                    calls.append(call)
            elif not call.get("dropped"):
                expect(call, journal.store)
                calls.append(call)
        except Exception as error:
            journal.skipped[call["file"], call["line"], call["operation"]] = str(error)[:300]
    return calls


def _files(table: Table, entered: "set[int]") -> "list[Any]":
    ran = {table.guards[guard] for guard in entered}
    files = [{"name": each["name"], "ran": [], "not_run": []} for each in table.files]
    for file, line in sorted(set(table.guards[CLAUSES + 1 :])):
        if not table.files[file]["library"]:
            files[file]["ran" if (file, line) in ran else "not_run"].append(line)
    return files


def _versions() -> "dict[str, str]":
    numpy = sys.modules.get("numpy")
    versions = {"torch": str(torch.__version__), "python": platform.python_version()}
    return dict(versions, numpy=numpy.__version__) if numpy else versions
