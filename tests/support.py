"""Helpers that several test files use."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

from nncompat import reference

DATA = Path(__file__).parent / "data"
TORCH7 = DATA / "torch7"
SHARE_ALL = ("weight", "bias", "grad_weight", "grad_bias")


def normal(*shape, backend="numpy", seed=0):
    return reference.tensor(np.random.default_rng([seed, *shape]).normal(size=shape), backend)


def assert_same(actual, expected, tolerance=1e-9):
    """Compare tensors, arrays or equally nested lists of them, shapes included."""
    if isinstance(actual, list):
        assert isinstance(expected, list)
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, tolerance)
    else:
        actual, expected = np.asarray(actual), np.asarray(expected)
        assert actual.shape == expected.shape
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


class Project:
    """A user's folder, in which the command runs as a process of its own."""

    def __init__(self, folder):
        self.folder = folder
        self.environment = {**os.environ, "PYTHONPATH": str(folder / "site"), "PYTHONUTF8": "1"}

    def write(self, name, *parts):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(map(textwrap.dedent, parts)), encoding="utf-8")
        return path

    def install(self, group, source, name="extra", target="plugin"):
        """Make a package with one entry point visible, as `pip install` would."""
        self.write("site/plugin.py", source)
        self.write("site/plugin-1.dist-info/METADATA", "Name: plugin\nVersion: 1")
        self.write("site/plugin-1.dist-info/entry_points.txt", f"[{group}]\n{name} = {target}")

    def start(self, *arguments):
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "nncompat", *map(str, arguments)],
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def run(self, *arguments):
        """The exit code and all output."""
        with self.start(*arguments) as process:
            output = process.communicate(timeout=600)[0]
        assert "Traceback" not in output
        return process.returncode, output

    @property
    def results(self):
        return json.loads((self.folder / "nncompat-report" / "results.json").read_bytes())

    def cells(self, by="case"):
        return {cell[by]: cell for cell in self.results["cells"]}

    def statuses(self):
        return {case: cell["status"] for case, cell in self.cells().items()}

    def python(self, *arguments):
        command = [sys.executable, *map(str, arguments)]
        return subprocess.check_output(command, cwd=self.folder, env=self.environment, text=True)
