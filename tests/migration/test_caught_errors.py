"""A call whose error the script caught is judged by the branch that it now leads to."""

import sys

import pytest

from nncompat.migration.recording import Recording
from support import Project

SCRIPT = """\
import contextlib, torch
x = torch.ones(2, 3)
try:
    x.sum(5)
except KeyError:
    pass
except (LookupError, RuntimeError):
    pass
try:
    try:
        x.mean(5)
    except IndexError:
        raise
except:
    pass
with contextlib.suppress(IndexError):
    x.prod(5)
try:
    x.cumsum(0, fast=True)
except TypeError:
    pass
class Lazy:
    def __getitem__(self, i): return x.select(0, i)
list(Lazy())
for dim in [0] * 9 + [5]:
    try:
        x.flip(dim)
    except IndexError:
        pass
large = torch.ones(200, 200)
for dim in 5, 5, 0:
    try:
        large.softmax(dim)
    except IndexError:
        pass
with contextlib.suppress(Exception):
    x.to("cuda:99")
with contextlib.suppress(RuntimeError):
    x.backward()
x.argmax(5)
"""


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    pytest.importorskip("torch")
    project = Project(tmp_path_factory.mktemp("caught"))
    project.write("a.py", SCRIPT)
    with project.start("record", "--python", sys.executable, "-o", "rec", "a.py") as process:
        process.communicate()
    return Recording(project.folder / "rec")


def calls_of(recording, name):
    return [call for call in recording.manifest.calls if call.operation.endswith(f".{name}")]


@pytest.mark.parametrize(
    ("name", "error", "outcome", "words"),
    [
        ("sum", None, "fails", "now succeeds, where it raised IndexError"),
        ("sum", IndexError, "passes", ""),
        ("sum", NotImplementedError, "passes", ""),
        ("sum", ValueError, "fails", "LookupError, RuntimeError no longer catches"),
        ("sum", KeyError, "fails", "KeyError now catches"),
        ("mean", ValueError, "fails", "IndexError no longer catches"),
        ("prod", None, "fails", "now succeeds"),
        ("prod", RuntimeError, "fails", "IndexError no longer catches"),
        ("flip", None, "fails", "now succeeds"),
        ("cumsum", None, "advises", "a test for a feature"),
        ("cumsum", RuntimeError, "fails", "TypeError no longer catches"),
        ("select", None, "advises", "not known"),
        ("select", RuntimeError, "advises", "not known"),
        ("select", type("Narrower", (IndexError,), {}), "passes", ""),
    ],
)
def test_only_another_branch_is_a_change(
    torch, monkeypatch, recording, name, error, outcome, words
):
    from nncompat.migration.benches import TargetBench
    from nncompat.migration.trials import Trial

    def changed(*args, **kwargs):
        if error:
            raise error("no")

    call = next(call for call in calls_of(recording, name) if call.raised)
    monkeypatch.setattr(torch.Tensor, name, changed)
    problems = Trial(call, recording, TargetBench(recording.read, torch.device("cpu"))).problems()
    expected = {"passes": [], "fails": [False], "advises": [True]}[outcome]
    assert [each.harmless for each in problems if words in each.text] == expected


def test_a_call_that_raised_hides_none_that_worked(recording):
    assert [bool(call.raised) for call in calls_of(recording, "softmax")] == [True, False]


def test_the_same_release_has_no_finding_and_tells_what_it_cannot_judge(project, recording):
    assert not calls_of(recording, "argmax")  # It ended the script.
    output = project.run("replay", recording.path)[1]
    assert [cell["findings"] for cell in project.results["cells"]] == [[]]
    assert "may come of the machine" in output
    assert "backward was not recorded, as it raised" in output


def test_a_call_that_raised_does_not_show_that_a_new_mask_is_harmless(recording):
    from nncompat.migration import call_cells
    from nncompat.migration.verdicts import Problem, Verdict

    recording = Recording(recording.path)
    made, (caught,) = recording.manifest.calls[0], calls_of(recording, "sum")
    recording.manifest.calls = [made, caught]
    verdicts = {made.id: Verdict([Problem("mask", "is bool")]), caught.id: Verdict()}
    assert [cell.status for cell in call_cells.cells(recording, verdicts, "", "")] == ["fail"]
