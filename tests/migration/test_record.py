"""Recording, with this environment standing in for the old one."""

import subprocess
import sys
import zipfile

import pytest

from nncompat.migration.recording import Recording
from support import DATA

pytestmark = pytest.mark.usefixtures("torch")

PYTHON = """\
\ufeff# coding: utf-8
import asyncio, atexit, collections, dataclasses, multiprocessing, os, pickle, sys, threading
import numpy as np
import torch
import helper

order = []
def note(value):
    order.append(value)
    return value

class Base:
    def size(self): return 1
@dataclasses.dataclass
class Child(Base):
    count: int = 1 + 1
    def size(self):
        self.__hidden = 1
        self.__hidden += super().size()
        return self.__hidden + len(locals())

def stream():
    total = 0
    total += yield 1 + 1
    yield total
async def later(): return await asyncio.sleep(0, 2) * 2
def square(value): return (torch.tensor(value) ** 2).item()

class Again:
    "It starts anew once it has ended."
    def __init__(self, count): self.left = self.count = count
    def __iter__(self): return self
    def __next__(self):
        self.left = self.left - 1 if self.left else self.count
        if self.left == self.count: raise StopIteration
        return self.left
def loops(count):
    total = 0
    for number in Again(count):
        total += number * 3
        if number % 7 == 0: continue
        if number == 9 and count > 99: break
        if number == 50: total += int(torch.erf(torch.ones(())) * 9)
    while total % 97 != count % 97:
        total = total - 1
        if total < 0: break
    return total

@torch.jit.script
def scripted(x):
    return x * 2 + 1

if __name__ == "__main__":
    x = torch.arange(6.0).view(2, 3)
    x[note(0)][note(1)] += note(5)
    x[note(1), 1:] = note(7)
    alias = x
    x *= 2
    table = collections.defaultdict(list)
    table["a"] += [1]
    generator = stream()
    print(x.tolist(), alias is x, order, dict(table), next(generator), generator.send(3))
    print([loops(count) for count in (0, 3, 24, 25, 200, 60, 5)])
    for turn in range(99):
        mask = (x.abs() > 1).byte().cpu()
        kept = mask.data
        if turn == 90: print(kept.cumsum(0).tolist())
    print(Child().size(), pickle.loads(pickle.dumps(Child())), asyncio.run(later()))
    print([n := 2, *(n * k for k in range(99) if k % 40 == 1)], f"{x.sum() / 4:.1f}", 1 < n < 3)
    print(x[0, 0] or "zero", not x[0, 0], np.ones(2) @ np.ones(2), "%d" % x[1, 1])
    try:
        x.view(7)
    except RuntimeError:
        print("refused")
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(pool.map(square, [2, 3]))
    torch.manual_seed(0)
    layer = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.Dropout())
    print(layer(x).tolist(), torch.rand(1), scripted(x).sum(), helper.double(x).sum())
    print(sys.argv[1:], os.path.basename(__file__), "nncompat" in sys.modules)
    layer.register_forward_hook(lambda *_: print("forward"))
    layer.eval()[0].bias.data.fill_(7)
    def save(): print(layer[0].bias.tolist(), layer.training, torch.rand(1), type(__builtins__))
    atexit.register(save)
    threading.Thread(target=lambda: (threading.main_thread().join(), save())).start()
    sys.exit(3)
"""

TRAINING = """
import threading
import numpy
import torch
from torch import nn
from library import Block

threading.Thread(target=threading.Event().wait).start()
model = nn.Sequential(nn.Linear(1500, 1500), Block(), nn.BatchNorm1d(1500), nn.Dropout())
model = torch.compile(model)
optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
torch.optim.lr_scheduler.LambdaLR(optimizer, lambda epoch: 1).step()
while True:
    try:
        model(torch.randn(4, 1500)).sum().backward()
        torch.empty(9), torch.Tensor(3, 3), torch.randperm(9), numpy.array([1], numpy.int32)
        optimizer.step()
        print("stepped")
    except:
        pass
"""
LIBRARY = """
import torch

class Block(torch.nn.Module):
    def forward(self, x):
        return torch.erf(x)
"""
PARTS = """
import torch
from torch import nn

x = getattr(nn, "Buffer", nn.Parameter)(torch.ones(3, 1, 4, requires_grad=True))
y = nn.Sequential(nn.TransformerEncoderLayer(4, 2, 4))(x)
torch.autograd.grad([y.sum()], [x])
torch._foreach_add_([torch.ones(1)], 1)
"""


def record(project, *arguments):
    return project.run("record", "--python", sys.executable, "-o", "rec", *arguments)


def test_a_script_does_what_it_does_alone_and_a_failed_one_never_passes(project):
    (project.folder / "my script.py").write_bytes(PYTHON.replace("\n", "\r\n").encode())
    project.write("helper.py", "def double(x):\n    return x + x")
    code, output = record(project, "my script.py", "--steps", "-o")
    assert not (project.folder / "__pycache__").exists()
    assert (code, "exits with 3" in output) == (1, True)
    with pytest.raises(subprocess.CalledProcessError) as alone:
        project.python("-W", "ignore", "my script.py", "--steps", "-o")
    assert (alone.value.returncode, alone.value.output in output) == (3, True)
    assert "forward\n" not in output
    code, output = project.run("replay", "rec")
    assert (code, "failed run: it exits with 3" in output) == (1, True)
    assert {cell["status"] for cell in project.results["cells"]} == {"pass"}
    assert set(project.cells("subject")) == {"my script.py", "helper.py"}
    assert "did not run: my script.py:27, 51\n" in output  # In a fork, and in TorchScript.
    calls = Recording(project.folder / "rec").manifest.calls
    assert "torch.erf" in {call.operation for call in calls}  # Late in a loop.
    (late,) = [call for call in calls if call.operation == "torch.Tensor.cumsum"]
    made_by = {call.id: call.operation for call in calls}[late.tensors[0].origin[0]]
    assert made_by == "torch.Tensor.byte"


def test_steps_and_size_are_bounded_and_the_same_release_has_no_finding(project):
    project.write("site-packages/library.py", LIBRARY)
    project.environment["PYTHONPATH"] = str(project.folder / "site-packages")
    code, output = record(project, "--steps=3", "--max-size=2", project.write("t.py", TRAINING))
    assert (code, output.count("stepped")) == (0, 3)
    assert "Sequential was not recorded, as it does not fit" in output
    assert (project.folder / "rec").stat().st_size <= 2 << 20
    calls = Recording(project.folder / "rec").manifest.calls
    names = [call.operation for call in calls]
    assert {"torch.nn.Linear.forward", "torch.erf", "numpy.array"} <= set(names)
    assert names.count("torch.optim.SGD.step") >= 2  # Without momentum yet, and with it.
    code, output = project.run("replay", "rec")
    assert (code, "lr_scheduler.step was not recorded" in output) == (0, True)
    assert [cell["findings"] for cell in project.results["cells"] if cell["findings"]] == []


def test_a_module_runs_as_under_python_and_only_real_gaps_are_told(project):
    project.write("pkg/__init__.py", "import sys; print('importing', sys.argv)")
    project.write("pkg/parts.py", PARTS)
    report = "print(__name__, __package__, __spec__.name, sys.argv, sys.path[0])"
    project.write("pkg/__main__.py", "import sys", "from . import parts", report)
    code, output = record(project, "-m", "pkg", "--steps", "-m")
    assert (code, project.python("-m", "pkg", "--steps", "-m") in output) == (0, True)
    manifest = Recording(project.folder / "rec").manifest
    assert {manifest.files[call.file].name for call in manifest.calls} == {"pkg/parts.py"}
    told = {each.operation.rpartition(".")[2] for each in manifest.skipped}
    assert told == {"TransformerEncoderLayer", "_foreach_add_", "grad"}
    code, output = record(project, "-m", "pkg.missing")
    assert (code, "there is no module named pkg.missing" in output) == (2, True)


def test_a_model_takes_its_inputs_from_the_command_line(project):
    project.write("m.py", "from torch import nn\ndef make(): return nn.Linear(3, 2)")
    assert record(project, "--input", "4x3", "m.py:make")[0] == 0
    (model,) = Recording(project.folder / "rec").manifest.models
    assert [tensor.shape for tensor in model.tensors] == [[4, 3]]
    assert set(model.passes[0].gradients) == {"weight", "bias", "args[0]"}


def test_a_full_disk_leaves_the_last_recording(project):
    pytest.importorskip("resource")
    last = (DATA / "formats" / "recording-1.rec").read_bytes()
    (project.folder / "rec").write_bytes(last)
    limit = "resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999))"
    project.write("a.py", "import resource, torch", "torch.rand(999) + 1", limit)
    code, output = record(project, "a.py")
    assert (code, "cannot write the recording: File too large" in output) == (2, True)
    assert sorted(path.name for path in project.folder.iterdir()) == ["a.py", "rec"]
    assert (project.folder / "rec").read_bytes() == last


def test_a_checkpoint_is_not_taken_for_a_recording(project):
    with zipfile.ZipFile(project.folder / "rec", "w") as archive:
        archive.writestr("model/data.pkl", "")
    code, output = record(project, project.write("a.py", "import torch\ntorch.ones(1)"))
    assert (code, "exists and is not a recording" in output) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--python", "nowhere", "-o", "rec", "a.py"], "neither a program"),
        (["-o", "rec", "missing.py"], "there is no file missing.py"),
        (["-o", "a.py", "a.py"], "exists and is not a recording"),
        (["-o", "rec", "a.py:make", "extra"], "takes no arguments"),
        (["-o", "rec", "-m", "a.py"], "takes the name of a module"),
        (["-o", "rec", "a.py"], "cannot import PyTorch"),
    ],
)
def test_bad_usage_names_its_cause_and_leaves_nothing(project, arguments, message):
    project.write("a.py", "pass")
    project.write("site/torch.py", "raise ImportError('none here')")
    code, output = project.run("record", *arguments)
    assert (code, message in output) == (2, True)
    assert sorted(path.name for path in project.folder.iterdir()) == ["a.py", "site"]
