"""Gradients through complex results, under both conventions."""

import sys

import pytest

from nncompat.migration.recording import Recording
from support import DATA

pytestmark = pytest.mark.usefixtures("torch")

# `nncompat record main.py` under PyTorch 1.6.0 and Python 3.7, with `leaf.py` beside it.
OLD = DATA / "formats" / "recording-3.rec"
MAIN = """\
import torch, leaf
pairs = torch.tensor([[1.0, 2], [3, -1]], requires_grad=True)
z = torch.view_as_complex(pairs)
torch.view_as_real(z.sin() * z).sum().backward()
"""
LEAF = """\
import torch
z = torch.tensor([1 + 2j, 3j], dtype=torch.complex64, requires_grad=True)
z.view(2, 1)
try: torch.ones(2).view(3)
except RuntimeError: pass
"""
FACTORS = """\
import torch
a = torch.tensor([[1 + 2j, 3j], [-1, 2 - 1j]], requires_grad=True)
torch.linalg.svd(a), torch.linalg.eig(a), torch.linalg.eigh(a + a.mH), torch.fft.fft(a.real)
"""
MODEL = """\
import torch
class Model(torch.nn.Linear):
    def forward(self, x):
        y = super().forward(x)
        return torch.complex(y, y * y)
def make(): return Model(3, 2), (torch.ones(4, 3),)
"""


def judged(recording, call):
    import torch

    from nncompat.migration.benches import TargetBench
    from nncompat.migration.trials import Trial

    trial = Trial(call, recording, TargetBench(recording.read, torch.device("cpu")))
    return [each.kind for each in trial.problems()], trial.unjudged


def test_format_3_opens():
    recording = Recording(OLD)
    recording.check()
    assert recording.manifest.format == 3
    assert [call.raised.type for call in recording.manifest.calls if call.raised] == [
        "RuntimeError"
    ]


def test_the_old_convention_fails_only_for_a_complex_leaf(project):
    project.write("main.py", MAIN)
    project.write("leaf.py", LEAF)
    assert project.run("replay", OLD)[0] == 1
    findings = [each for cell in project.results["cells"] for each in cell["findings"]]
    assert sorted((f["file"], f["line"], f["advisory"]) for f in findings) == [
        ("leaf.py", 3, False),
        ("main.py", 3, True),
    ]
    assert all("conjugates" in each["message"] for each in findings)


def test_the_old_convention_excuses_no_other_change(torch, monkeypatch):
    recording = Recording(OLD)
    call = next(each for each in recording.manifest.calls if each.operation.endswith(".sin"))
    assert judged(recording, call) == (["conjugate"], "")
    monkeypatch.setattr(torch.Tensor, "sin", lambda z: torch.sin(z.real + 1j * z.imag.detach()))
    assert judged(recording, call) == (["gradient", "conjugate"], "")


def test_a_recording_without_them_gets_a_warning_and_no_alarm():
    recording = Recording(OLD)
    call = next(each for each in recording.manifest.calls if each.operation.endswith(".sin"))
    call.complex_gradients, call.gradients = None, {}
    kinds, unjudged = judged(recording, call)
    assert (kinds, "record again" in unjudged) == ([], True)


def test_factors_and_imaginary_parts_are_judged(project, torch, monkeypatch):
    project.write("a.py", FACTORS)
    assert project.run("record", "--python", sys.executable, "-o", "rec", "a.py")[0] == 0
    recording = Recording(project.folder / "rec")
    calls = recording.manifest.calls[1:]
    assert all(call.complex_gradients and call.gradients for call in calls)
    assert [judged(recording, call) for call in calls] == [([], "")] * len(calls)
    fft = torch.fft.fft
    monkeypatch.setattr(torch.fft, "fft", lambda x: fft(x) + 1j * (x - x.detach()))
    assert judged(recording, calls[-1]) == (["gradient"], "")


def test_a_model_is_judged_through_the_imaginary_part_of_its_output(project):
    project.write("old.py", MODEL)
    project.write("new.py", MODEL.replace("y * y", "(y * y).detach()"))
    assert project.run("record", "--python", sys.executable, "-o", "rec", "old.py:make")[0] == 0
    assert project.run("replay", "rec", "old.py:make")[0] == 0
    assert project.run("replay", "rec", "new.py:make")[0] == 1
    assert project.statuses()["same-layer-gradients"] == "fail"


def test_rounding_moves_both_parts(torch):
    from nncompat.migration.rounding import jiggled

    z = torch.full((2, 3), 0.1 + 0.9j).conj().t()
    moved = jiggled(z)
    assert torch.allclose(moved, z)
    assert ((moved.real != z.real) & (moved.imag != z.imag)).all()
