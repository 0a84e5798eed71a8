"""Against a baseline, what got worse fails, and only that."""

import numpy as np
import pytest

from made_results import cell, finding, quoted, run
from nncompat import LayerError, compare
from nncompat.reporting import folder
from nncompat.reporting.baseline import Old
from nncompat.reporting.merge import merge

STEADY = cell("steady")


def merged(parts):
    listed = parts if isinstance(parts, list) else [parts]
    return merge({f"{i}.json": part for i, part in enumerate(listed)})


def compared(old, new, asked=None):
    results = merged(new)
    Old("old", merged(old)).compare(results, asked)
    return results


def outcome(results):
    return [change.kind for change in results.changes], results.ok


@pytest.mark.parametrize(
    ("was", "now", "kind", "ok"),
    [
        ("pass", "pass", None, True),
        ("fail", "fail", None, True),
        ("fail", "pass", "fixed", True),
        ("fail", "known", None, True),
        (None, "pass", None, True),
        ("n/a", None, None, True),
        ("pass", "fail", "broke", False),
        ("known", "fail", "broke", False),
        ("blocked", "fail", "broke", False),
        (None, "fail", "broke", False),
        ("fail", "crash", "broke", False),
        ("pass", "n/a", "lost", False),
        ("pass", "blocked", "lost", False),
        ("pass", "unavailable", "lost", False),
        ("pass", None, "lost", False),
        ("known", None, "lost", False),
        ("fail", "n/a", "lost", True),
    ],
)
@pytest.mark.parametrize("bare", [False, True], ids=["findings", "none"])
def test_each_change_of_status(was, now, kind, ok, bare):
    old, new = (run(STEADY, *([cell("a", each)] if each else [])) for each in (was, now))
    for each in (*old.cells, *new.cells) if bare else ():
        each.findings = []
    assert outcome(compared(old, new)) == ([kind] if kind else [], ok)


@pytest.mark.parametrize(
    ("before", "after", "new_lines"),
    [
        ([quoted("f(x)")], [quoted("# Moved.", "  f( x )  # Note.", line=2)], []),
        ([finding(line=30)], [quoted("f(x)")], []),
        ([finding("off by 0.5")], [finding("off by 0.51")], []),
        ([quoted("a = L(8)", blames="module")], [quoted("a = L(9)", blames="module")], []),
        ([finding()], [finding(), finding("it breaks too", line=9)], [9]),
        ([finding()], [finding("it breaks in another way")], [7]),
        ([finding()], [finding(), finding(line=9)], [9]),
        ([finding(module="a")], [finding(module="b")], [7]),
        ([finding()], [finding(file="other.py")], [7]),
        ([quoted("f(x)")], [quoted("g(y)")], [1]),
        ([quoted("f(x)", "old")], [quoted("new", "f(x)", line=2), quoted("f(x)", "old")], [2]),
        ([finding(waived="meant"), finding("b")], [finding(), finding("b")], [7]),
        ([finding(advisory=True), finding("b")], [finding(), finding("b")], [7]),
    ],
)
def test_which_findings_of_a_failing_cell_are_new(before, after, new_lines):
    results = compared(run(cell("a", "fail", *before)), run(cell("a", "fail", *after)))
    assert [each.line for each in results.findings] == new_lines
    assert results.ok == (not new_lines)


def off_by(error, count=100, layers=()):
    message = f"it differs: {compare(np.full(count, 1.0 + error), np.ones(count))}"
    return finding(message, layers=[LayerError(layer="a", error=e, tolerance=0) for e in layers])


@pytest.mark.parametrize(
    ("before", "after", "growth"),
    [
        ([off_by(1e-4)], [off_by(9e-4)], None),
        ([off_by(2)], [off_by(1e-4)], None),
        ([off_by(1e-4)], [off_by(2)], "0.0001 to 2"),
        ([off_by(1e-4)], [off_by(2e-3)], "0.0001 to 0.002"),
        ([off_by(1e-4)], [off_by(np.nan)], "0.0001 to inf"),
        ([off_by(np.nan)], [off_by(np.nan)], None),
        ([off_by(1e-4, count=2)], [off_by(2e-3, count=2)], None),
        ([off_by(1e-4, count=2)], [off_by(0.5, count=2)], "0.0001 to 0.5"),
        ([off_by(1, layers=[1, 2])], [off_by(1, layers=[1, 50])], "2 to 50"),
        ([off_by(1, layers=[1, 2])], [off_by(1, layers=[1, None])], "2 to inf"),
        ([off_by(1)], [off_by(1, layers=[1, 50])], None),
        ([off_by(5), off_by(1e-4)], [off_by(1e-4), off_by(5)], None),
        ([off_by(5), off_by(1e-4)], [off_by(5), off_by(5)], "0.0001 to 5"),
        ([finding("it is 1.001, not 1.0")], [finding("it is 3.0, not 1.0")], "0.001 to 2"),
        ([finding("it is 1.001, not 1.0")], [finding("it is 9.002, not 9.0")], None),
        ([finding("it is off by 31%")], [finding("it is off by 34%")], None),
        ([finding("it is off by 31%")], [finding("it is off by 900%")], "0.31 to 9"),
    ],
)
def test_a_difference_is_new_once_it_has_grown_past_noise(before, after, growth):
    results = compared(run(cell("a", "fail", *before)), run(cell("a", "fail", *after)))
    assert outcome(results) == ((["broke"], False) if growth else ([], True))
    note = f"Differences that grew: a[m] on torch:cpu from {growth}"
    assert results.baseline.notes == ([note] if growth else [])


@pytest.mark.parametrize(
    ("rerun", "is_lost"),
    [
        ("nncompat scan a.py", False),
        ("nncompat exec a.py", False),
        ("nncompat replay rec", False),
        ("nncompat run -k gone", False),
        ("pytest test_a.py::test_it", False),
        ("nncompat check -k gone m", True),
        ("cd .. && nncompat check -k gone m", True),
        ("", True),
    ],
)
def test_a_check_does_not_answer_for_other_commands(rerun, is_lost):
    old = [run(STEADY), run(cell("gone", rerun=rerun))]
    results = compared(old, run(STEADY), lambda cell: True)
    assert outcome(results) == ((["lost"], False) if is_lost else ([], True))
    assert len(results.baseline.notes) == (not is_lost)
    assert outcome(compared(old, run(STEADY))) == (["lost"], False)


def test_a_replay_answers_for_its_own_cells():
    kept, gone = (cell(name, rerun="nncompat replay rec") for name in ("kept", "gone"))
    assert outcome(compared(run(kept, gone), run(kept), lambda cell: True)) == (["lost"], False)


def test_a_check_may_have_a_baseline_from_pytest():
    old = run(cell("a", "fail", rerun="pytest test_a.py::test_it"))
    assert outcome(compared(old, run(cell("a", "fail")), lambda cell: True)) == ([], True)


def test_a_cell_with_fewer_findings_is_shown_as_fixed():
    old = run(cell("a", "fail", finding("x"), finding("y")))
    assert outcome(compared(old, run(cell("a", "fail", finding("y"))))) == (["fixed"], True)


@pytest.mark.parametrize(
    ("was", "read", "expected"),
    [
        ("fail", "pass", (["fixed"], True)),
        ("pass", "pass", ([], True)),
        ("pass", "n/a", (["lost"] * 2, False)),
    ],
)
def test_a_cell_that_exists_only_for_its_findings_may_go(was, read, expected):
    old = run(STEADY, cell("read"), cell("rule", was))
    old.cases["rule"].implied_by = "read"
    assert outcome(compared(old, run(STEADY, cell("read", read)))) == expected


def test_an_upgrade_is_compared_with_the_version_before():
    old = run(cell("a", "fail"), cell("b"), name="old", torch="2.5")
    results = compared(old, run(cell("a", "fail"), cell("b", "fail"), name="new"))
    assert [(change.case, change.kind) for change in results.changes] == [("b", "broke")]


@pytest.mark.parametrize("key", ["name", "python"])
def test_each_environment_is_compared_with_itself(key):
    def matrix(first, second, patch):
        names = ("3.11", "3.12") if key == "name" else (f"3.11.{patch}", f"3.12.{patch}")
        pairs = zip(names, (first, second), strict=True)
        return [run(cell("a", status), **{key: name}) for name, status in pairs]

    old = matrix("fail", "pass", 1)
    assert outcome(compared(old, matrix("fail", "pass", 2)[::-1])) == ([], True)
    assert outcome(compared(old, matrix("pass", "fail", 2))) == (["fixed", "broke"], False)
    assert outcome(compared(old, matrix("fail", "pass", 2)[0])) == (["lost"], False)


def test_a_new_environment_does_not_stand_in_for_a_lost_one():
    old, new = ([run(cell("a"), name=name) for name in names] for names in ("xy", "xz"))
    assert [(c.kind, c.environment) for c in compared(old, new).changes] == [("lost", "y")]


def test_a_new_environment_may_have_the_old_findings():
    new = [run(cell("a", "fail"), name=name) for name in "xy"]
    assert outcome(compared(run(cell("a", "fail"), name="x"), new)) == ([], True)


def test_one_environment_is_checked_against_the_nearest_of_a_matrix():
    old = [
        run(STEADY, cell("a", s), name=s, torch=v) for s, v in [("fail", "2.5"), ("pass", "2.6")]
    ]
    new = run(STEADY, cell("a", "n/a"), name="laptop", torch="2.6")
    assert outcome(compared(old, new, lambda cell: True)) == (["lost"], False)


def test_a_baseline_excuses_no_unfinished_run():
    old, new = (run(cell("a"), unfinished="it was interrupted") for _ in range(2))
    results = compared(old, new)
    assert results.problems() == ["it was interrupted"]
    assert results.baseline.notes == ["In the baseline, it was interrupted"]


def test_merging_forgets_an_earlier_comparison():
    accepted = compared(run(cell("a", "fail")), run(cell("a", "fail")))
    assert accepted.ok
    assert merged(accepted).problems() == ["1 cell failed"]


def test_a_report_that_is_its_own_baseline_keeps_failing(tmp_path):
    folder.write(run(STEADY, cell("a"), cell("b", "fail"), cell("c")), tmp_path)
    for _ in range(3):
        results = run(STEADY, cell("a", "fail"), cell("b", "fail", finding(), finding("new")))
        Old.load(tmp_path, out=tmp_path).compare(results)
        folder.write(results, tmp_path)
        assert results.problems() == ["2 cells broke", "1 cell no longer judged"]
        assert len(results.findings) == 2
