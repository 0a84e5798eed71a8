import errno
from html.parser import HTMLParser
from pathlib import Path

import pytest

from nncompat import Cell, Finding, Results, Status, UsageError
from nncompat.reporting import folder, html, terminal
from nncompat.results import CaseInfo, TargetInfo
from support import DATA

HOSTILE = "<script>alert(1)</script> [bold]\x1b[2J :smile: \udc80 {{ 7*7 }}"
SHOWN = r"<script>alert(1)</script> [bold]\x1b[2J :smile: \udc80 {{ 7*7 }}"


@pytest.fixture
def results():
    finding = Finding(kind="api", message=HOSTILE, file=HOSTILE, module=HOSTILE, fix=HOSTILE)
    cells = [
        Cell(case="a", subject=HOSTILE, target=target, status=status, findings=[finding])
        for target, status in {
            "x:1": Status.FAIL,
            "x:2": Status.FAIL,
            "legacy:1": Status.KNOWN,
        }.items()
    ]
    return Results(
        targets={cell.target: TargetInfo(device=HOSTILE) for cell in cells},
        cases={"a": CaseInfo(kind="api", summary=HOSTILE, source="javascript:alert(1)")},
        models=[cells[0].subject],
        cells=cells,
    )


def test_users_text_stays_text_on_the_page(results):
    tags, text, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append(tag)
    parser.handle_data = text.append
    parser.feed(html.render(results))
    assert {"script", "a"}.isdisjoint(tags)
    assert SHOWN in text


def test_the_terminal_shows_a_cause_once_and_counts_legacy_apart(results, capsys):
    terminal.print_results(results, None)
    output = capsys.readouterr().out
    assert "\x1b" not in output
    assert output.count(f"\n  {SHOWN}\n") == 1
    assert "\n2 fail\nWith each case's fault applied (legacy): 1 known\n" in output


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
    results = Results.read(DATA / "formats" / "results-1.json")
    assert [cell.status for cell in results.cells] == ["fail", "blocked"]
    assert "no storage" in results.findings[0].message


@pytest.mark.parametrize(
    ("text", "message"),
    [('{"format": 2}', "has format 2"), ('{"format": 1, "cel', "not a readable")],
)
def test_other_files_are_named(tmp_path, text, message):
    (tmp_path / "r.json").write_text(text)
    with pytest.raises(UsageError, match=rf"r\.json.*{message}"):
        Results.read(tmp_path / "r.json")
