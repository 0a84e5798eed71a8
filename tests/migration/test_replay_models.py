"""A model that is recorded here, against changed copies of itself."""

import sys

import pytest

MODEL = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(4, 4)
        self.last = nn.Linear(4, 4)
        self.last.weight = self.first.weight
        self.gain = nn.Parameter(torch.ones(4))
        self.register_buffer("average", torch.zeros(4))
        self.generator = torch.Generator()

    def forward(self, x):
        with torch.autocast(x.device.type, torch.bfloat16):
            x = self.first(x)
        if self.training:
            self.average = 0.9 * self.average + 0.1 * x.detach().float().mean(0)
        return self.last(x.float() * self.gain)
"""
CATCH = "try: torch.cuda.CUDAGraph()\n        except Exception: pass\n        "
EDITS = {
    "same": ("", ""),
    "reordered": (
        "self.gain =",
        "self._modules['first'] = self._modules.pop('first'); self.gain =",
    ),
    "average": ("0.1 * x", "0.2 * x"),
    "frozen": ("self.gain = nn.Parameter(", "self.register_buffer('gain', "),
    "random": ("* self.gain", "* torch.randint(2, (3, 4), generator=self.generator).to(x)"),
    "caught": ("if self.training:", f"{CATCH}if self.training:"),
}


def test_buffers_ties_and_what_cannot_be_judged(project, torch):
    if torch.__version__ < "2.5":
        pytest.skip("CUDA is not simulated in this release")
    project.write("old.py", MODEL)
    record = "record", "--python", sys.executable, "-o", "rec", "--input", "3x4", "old.py:Net"
    assert project.run(*record)[0] == 0
    for name, edit in EDITS.items():
        project.write(f"{name}_net.py", MODEL.replace(*edit))
    entries = ", ".join(f"{name!r}: __import__('{name}_net').Net" for name in EDITS)
    project.write("nets.py", f"ALL = {{{entries}}}")
    replay = "replay", "-t", "torch:cuda-sim", "rec", "nets.py:ALL"
    assert project.run(*replay)[0] == 1
    said = dict.fromkeys(EDITS, "")
    for cell in project.results["cells"]:
        words = [finding["message"] for finding in cell["findings"]] or [cell["status"]]
        said[cell["subject"].removeprefix("nets.py:ALL[")[:-1]] += f"{words[0]};"
    assert said["same"] == said["reordered"] == "pass;pass;pass;"
    assert "in training mode, average afterwards differs" in said["average"]
    assert "the gradient of gain is now missing" in said["frozen"]
    assert said["random"] == said["caught"] == "n/a;n/a;n/a;"

    project.write("same_net.py", MODEL.replace("self.last(", "-self.last("))
    assert project.run(*replay, "--baseline", "nncompat-report")[0] == 1
    changes = project.results["baseline"]["changes"]
    assert {change["subject"] for change in changes} == {"nets.py:ALL[same]"}
