import contextlib
import errno
import json
import random
from pathlib import Path

import pytest

from fuzzing import damage
from made_results import SHOWN, cell, hostile, run
from nncompat import Results, UsageError
from nncompat.reporting import folder, github, html, junit, markdown, matrix, terminal
from nncompat.reporting.baseline import Old
from nncompat.reporting.merge import merge
from support import DATA

FORMATS = DATA / "formats"


@pytest.fixture
def results():
    return hostile()


def test_the_terminal_shows_a_cause_once_and_counts_legacy_apart(results, capsys):
    terminal.print_results(results, None)
    output = capsys.readouterr().out
    assert "\x1b" not in output
    assert output.count(f"\n  {SHOWN}\n") == 1
    assert "\n2 fail\nWith each case's fault applied (legacy): 1 known\n" in output


def test_an_unavailable_target_takes_no_room_from_those_that_work():
    absent = [cell(case, "unavailable", target="torch:cuda") for case in ("both", "only-there")]
    results = run(*absent, cell("both"))
    assert list(matrix.columns(results)) == ["torch:cpu", "torch:cuda"]
    output = "\n".join(line.plain for line in terminal.render(results))
    assert ("both[m]" in output, "only-there" in output) == (True, False)


def test_results_survive_a_round_trip(results, tmp_path):
    folder.write(results, tmp_path)
    assert Results.read(tmp_path / "results.json") == results


def test_a_full_disk_leaves_the_old_report_whole(results, tmp_path, monkeypatch):
    folder.write(Results(), tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    def fill_up(path, text, encoding):
        path.write_bytes(b"<!doct")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_text", fill_up)
    with pytest.raises(UsageError, match="No space left"):
        folder.write(results, tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_results_of_format_1_still_open():
    results = Results.read(FORMATS / "results-1.json")
    assert [cell.status for cell in results.cells] == ["fail", "blocked"]
    assert "no storage" in results.findings[0].message


def test_merged_results_of_format_1_still_open():
    results = Results.read(FORMATS / "results-1-merged.json")
    assert list(results.targets) == ["torch:cpu (old)", "torch:cpu (new)"]
    assert results.problems() == ["1 cell broke", "1 cell no longer judged"]
    assert results.findings[0].excerpt.text(7) == "y = x * mask"


def test_a_file_past_the_limit_is_refused(tmp_path):
    with (tmp_path / "r.json").open("wb") as file:
        file.truncate(2**30 + 1)
    with pytest.raises(UsageError, match="larger than 1 GiB"):
        Results.read(tmp_path / "r.json")


def test_a_byte_order_mark_and_crlf_change_nothing(tmp_path):
    data = (FORMATS / "results-1.json").read_bytes()
    (tmp_path / "r.json").write_bytes(b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"))
    assert Results.read(tmp_path / "r.json") == Results.read(FORMATS / "results-1.json")


def test_a_damaged_file_is_refused_or_rendered(tmp_path):
    rng, path, rendered = random.Random(0), tmp_path / "r.json", 0
    text = (FORMATS / "results-1-merged.json").read_text("utf-8")
    old = Old("old", merge({"old": Results.read(FORMATS / "results-1-merged.json")}))
    for _ in range(300):
        document = json.loads(text)
        for _ in range(rng.randint(1, 3)):
            damage(document, rng)
        path.write_text(json.dumps(document))
        with contextlib.suppress(UsageError):
            results = merge({"r.json": Results.read(path)})
            old.compare(results)
            texts = [render(results) for render in (html.render, junit.render, markdown.render)]
            assert "\x1b" not in "".join([*texts, *github.annotations(results)])
            rendered += 1
    assert 50 < rendered < 300


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format": 2}', "has format 2"),
        ('{"format": 1, "cel', "not a readable"),
        ('{"format": 0}', "no format 0"),
        ('{"cells": []}', "format"),
        ('{"format": 1, "x": ' + "[" * 100_000, "not a readable"),
    ],
    ids=["newer", "cut", "zero", "other", "deep"],
)
def test_other_files_are_named(tmp_path, text, message):
    (tmp_path / "r.json").write_text(text)
    with pytest.raises(UsageError, match=rf"r\.json.*{message}"):
        Results.read(tmp_path / "r.json")
