"""How `record` and `replay` grow with a recording: python benchmarks/replay_scaling.py

Each command's processor time and its largest process's memory are given at three sizes. The first
is nearly all start-up, and the third has ten times the work of the second.
OLD_PYTHON is the interpreter that records, by default this one.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from _commands import NNCOMPAT

LINES = ["x = torch.tanh(x * 1.{0} + w)", "mask = x > 0.{0}", "x = x + mask.float()"]
MODEL = """
import torch
from torch import nn

class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.linear = nn.LayerNorm(32), nn.Linear(32, 32)
    def forward(self, x):
        return x + self.linear(self.norm(x).{activation}())

def make():
    return nn.Sequential(*(Block() for _ in range({blocks}))), (torch.randn(64, 32),)
"""


def cost(folder, *arguments):
    """Seconds and MiB."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    os.environ["OMP_NUM_THREADS"] = "1"  # A thread that waits by spinning would count as work.
    with subprocess.Popen([NNCOMPAT, *arguments], cwd=folder, **quiet) as command:
        _, status, usage = os.wait4(command.pid, 0)
    assert os.waitstatus_to_exitcode(status) in (0, 1), arguments
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**10  # Linux counts in KiB.


def costs(folder, size):
    lines = [line.format(number) for number in range(size) for line in LINES]
    start = "import torch\nx = w = torch.randn(16, 16, requires_grad=True)\n"
    (folder / "lines.py").write_text(start + "\n".join(lines))
    for name, activation in ("model", "tanh"), ("changed", "relu"):
        (folder / f"{name}.py").write_text(MODEL.format(blocks=size, activation=activation))
    record = "record", "--python", os.environ.get("OLD_PYTHON", sys.executable), "-o", "rec"
    return {
        "record lines": cost(folder, *record, "lines.py"),
        "replay lines": cost(folder, "replay", "rec"),
        "record layers": cost(folder, *record, "model.py:make"),
        "replay layers": cost(folder, "replay", "rec", "model.py:make"),
        "replay layers, a third changed": cost(folder, "replay", "rec", "changed.py:make"),
    }


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        sizes = [costs(Path(scratch), size) for size in (1, 100, 1000)]
    print("At 3, 300 and 3,000 lines or layers:")
    for name in sizes[0]:
        costs_by_size = ("{:.1f} s and {:.0f} MiB".format(*each[name]) for each in sizes)
        print(f"{name}: {'; '.join(costs_by_size)}")
