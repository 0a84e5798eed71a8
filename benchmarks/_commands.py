"""The rows about whole commands. Each side is a process of its own, in an empty folder."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from _timing import Row

NNCOMPAT = str(Path(sys.executable).with_name("nncompat"))
PYTEST = sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"

CASES = """
import nncompat

def declare(number):
    def trivial(trial):
        "One is one."
        trial.expect(number == number, "it is not")
    return nncompat.case(id=f"trivial-{{number}}", kind="api", source="", fix="")(trivial)

cases = list(map(declare, range({count})))
"""
TESTS = """
import pytest

@pytest.mark.parametrize("number", range({count}))
def test_trivial(number):
    assert number == number
"""
CATALOG = """
import pytest
from nncompat.cells import Session, run_cell
from nncompat.planning import Plan

session, keys = Session(), Plan(legacy=True).add_catalog()

@pytest.mark.parametrize("key", keys, ids=lambda key: f"{key.label}-{key.target}")
def test_cell(key):
    assert not run_cell(key, session).status.fails
"""
LAYERS = """
import torch
from torch import nn

class Block(nn.Linear):
    def __init__(self):
        super().__init__(8, 8)
        self.norm = nn.LayerNorm(8)
        if {is_buggy}:
            self.hidden, self.plain, self.unused = [nn.PReLU()], torch.ones(8), nn.Linear(8, 8)

    def forward(self, x):
        y = super().forward(self.norm(x))
        return x + 0.1 * (self.hidden[0](y) * self.plain if {is_buggy} else y)

def make():
    return nn.Sequential(*(Block() for _ in range({count}))), (torch.randn(3, 8),)
"""


def measure(folder: Path, *command: object, code: int = 0) -> tuple[float, float, str]:
    """The seconds that it takes, the GiB of its largest process, and its output."""
    started, environment = time.perf_counter(), {**os.environ, "PYTHONPATH": str(folder / "site")}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    options = {"cwd": folder, "env": environment, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL, **options) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) == code, output[-2000:]
    return time.perf_counter() - started, usage.ru_maxrss / 2**20, output  # Linux counts in KiB.


def timer(folder: Path, *command: object):
    return lambda: measure(folder, *command)[0]


def trivial_cells(folder: Path, count: int) -> tuple[str, ...]:
    """Installs that many cases, and returns the command that runs them."""
    plugin = folder / "site" / "trivial-1.dist-info"
    plugin.mkdir(parents=True, exist_ok=True)
    (plugin / "METADATA").write_text("Name: trivial\nVersion: 1")
    (plugin / "entry_points.txt").write_text("[nncompat.cases]\ntrivial = trivial:cases")
    (folder / "site" / "trivial.py").write_text(CASES.format(count=count))
    return NNCOMPAT, "run", "-j1", "-t", "reference:numpy", "-k", "trivial"


def cells(folder: Path) -> Iterator[Row]:
    """Needs FORKED_PYTHON, a Python with pytest 8 and pytest-forked."""
    if not (peer := os.environ.get("FORKED_PYTHON")):
        print("crash-proof cells: not run (set FORKED_PYTHON to a Python with pytest-forked)")
        return
    for count in 300, 3000:
        ours = trivial_cells(folder, count)
        (folder / "test_trivial.py").write_text(TESTS.format(count=count))
        yield Row(
            f"{count:,} crash-proof cells, start-up included",
            timer(folder, *ours),
            "pytest-forked",
            timer(folder, peer, "-m", "pytest", "-q", "--forked"),
            goal=10 if count == 3000 else None,
            turns=5,
        )


def catalog(folder: Path) -> Iterator[Row]:
    (folder / "test_catalog.py").write_text(CATALOG)
    ours = NNCOMPAT, "run", "-j2"
    print(f"  largest worker: {measure(folder, *ours)[1]:.2f} GiB (goal: under 2)")
    peer = timer(folder, *PYTEST, "-n2")
    yield Row("the whole catalog", timer(folder, *ours), "pytest -n 2", peer, goal=1)


def start(folder: Path) -> Iterator[Row]:
    peer = timer(folder, sys.executable, "-c", "import torch")
    yield Row("nncompat --help", timer(folder, NNCOMPAT, "--help"), "import torch", peer, goal=10)
    (folder / "test_trivial.py").write_text(TESTS.format(count=500))
    idle = partial(timer, folder, *PYTEST, "-p", "no:hypothesispytest")
    peer = idle("-p", "no:nncompat")
    yield Row("500 tests, plugin idle", idle(), "no plugin", peer, goal=0.95, turns=25)


def growth(folder: Path) -> None:
    """Ten times the work should take at most ten times the time and the memory."""

    def layers(count: int, is_buggy: bool) -> tuple[float, float, str]:
        (folder / "deep.py").write_text(LAYERS.format(count=count, is_buggy=is_buggy))
        return measure(folder, NNCOMPAT, "check", "deep.py:make", code=is_buggy)

    work = {
        "trivial cells": (3000, lambda count: measure(folder, *trivial_cells(folder, count))),
        "correct blocks": (30, partial(layers, is_buggy=False)),
        "blocks with three bugs each": (30, partial(layers, is_buggy=True)),
    }
    for name, (usual, run) in work.items():
        for count in usual, 10 * usual:
            taken, memory, _ = run(count)
            print(f"{count:,} {name}: {taken:.1f} s, {memory:.2f} GiB", flush=True)
