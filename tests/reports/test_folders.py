"""No results are left out, stale or mixed up without the report saying so."""

import errno
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from made_results import cell, run
from nncompat import UsageError
from nncompat.reporting import folder, loading
from nncompat.reporting.baseline import Old
from nncompat.reporting.merge import merge


def save(path, *cells, **fields):
    folder.write(run(*cells, created="2026-01-01T00:00:00+00:00", **fields), folder.prepare(path))


def passes(path):
    return merge(loading.load([path], path / "elsewhere")).ok


def test_a_run_that_could_not_write_does_not_leave_an_older_pass(tmp_path, monkeypatch):
    def fill_up(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    save(tmp_path, cell())
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fill_up)
        with pytest.raises(UsageError, match="No space"):
            save(tmp_path, cell("a", "fail"))
    assert not passes(tmp_path)
    save(tmp_path, cell())
    assert passes(tmp_path)


def test_a_run_does_not_answer_for_a_later_one_that_is_killed(project):
    out = folder.prepare(project.folder / "out")
    start = "import pathlib, nncompat.reporting.folder as f; f.prepare(pathlib.Path('out'))"
    project.python("-c", start)
    folder.write(run(cell()), out)
    assert not passes(out)


def test_two_runs_that_end_at_once_leave_one_report(tmp_path, monkeypatch):
    other = threading.Thread(target=folder.write, args=(run(cell("a", "fail")), tmp_path))

    def replace_and_pause(source, destination):
        os.replace(source, destination)  # noqa: PTH105
        if other.ident is None:
            other.start()
            other.join(0.5)

    monkeypatch.setattr(Path, "replace", replace_and_pause)
    folder.write(run(cell()), tmp_path)
    other.join()
    assert not passes(tmp_path)
    assert "<title>nncompat: Not OK" in (tmp_path / "index.html").read_text("utf-8")


def test_a_merge_does_not_skip_and_replace_a_run(project):
    save(project.folder / "nncompat-report", cell("a", "fail"))
    save(project.folder / "other", cell("b"))
    code, output = project.run("report", ".")
    assert (code, "would replace the run in nncompat-report" in output) == (2, True)
    assert project.statuses() == {"a": "fail"}
    folder.write(merge({"x": run(cell(), created="then")}), project.folder / "nncompat-report")
    assert len(loading.load([project.folder], project.folder / "nncompat-report")) == 1


@pytest.mark.parametrize(("new", "old"), [("runs", "runs/old"), ("runs/new", "runs")])
def test_neither_side_of_a_comparison_stands_in_for_the_other(project, new, old):
    save(project.folder / "runs/old", cell("a"), cell("b"))
    save(project.folder / "runs/new", cell("a"), cell("c", "fail"))
    code, output = project.run("report", new, "--baseline", old)
    assert (code, "1 cell broke; 1 cell no longer judged" in output) == (1, True)


def test_a_run_that_lost_a_pass_does_not_pass_by_being_reported(project):
    results = run(cell("a"))
    Old("old", run(cell("a"), cell("b"))).compare(results)
    folder.write(results, folder.prepare(project.folder / "new"))
    code, output = project.run("report", "new")
    assert (code, "no longer judges 1 cell of its baseline" in output) == (1, True)


def test_a_column_is_compared_with_one_that_has_its_rows():
    checked = run(cell("a", "fail"), torch="2.6.0")
    results = run(cell("a", "fail"))
    Old("old", merge({"check": checked, "replay": run(cell("calls"))})).compare(results, bool)
    assert results.ok


def test_a_report_needs_no_numpy(project):
    imports = "import sys, nncompat.reporting.baseline; print('numpy' in sys.modules)"
    assert project.python("-c", imports) == "False\n"


TESTS = """
import pytest
@pytest.mark.nncompat_targets("reference:numpy")
def test_it(nncompat_target, request):
    request.addfinalizer(lambda: 1 / {divisor})
"""


@pytest.mark.parametrize(
    ("divisor", "other", "problem"),
    [(0, "", "1 cell failed"), (1, "1 / 0", "test_b.py could not be collected")],
)
def test_an_error_in_pytest_is_in_its_results(pytester, divisor, other, problem):
    pytester.makepyfile(test_a=TESTS.format(divisor=divisor), test_b=other)
    pytester.runpytest_subprocess("--nncompat-out=out", "--continue-on-collection-errors")
    assert merge(loading.load([pytester.path / "out"], pytester.path)).problems() == [problem]


def test_pytest_shows_its_failures_though_the_report_cannot_be_written(pytester):
    pytester.makepyfile(test_a=TESTS.format(divisor=0))
    (pytester.path / "out/index.html").mkdir(parents=True)
    result = pytester.runpytest_subprocess("--nncompat-out=out")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stdout.fnmatch_lines(
        ["*ZeroDivisionError*", "ERROR: nncompat: cannot write the report*"]
    )


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="It needs a device that is full.")
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_output_to_a_full_disk_is_an_error_with_no_traceback(project, unbuffered):
    save(project.folder / "a", cell())
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(
            [sys.executable, "-m", "nncompat", "report", "a"],
            cwd=project.folder,
            env=project.environment | {"PYTHONUNBUFFERED": unbuffered},
            stdout=full,
            stderr=subprocess.PIPE,
            text=True,
        )
    assert done.stderr == "nncompat: cannot write its output: No space left on device\n"
    assert (done.returncode, project.statuses()) == (2, {"a": "pass"})
