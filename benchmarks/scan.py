"""Time `nncompat scan` and TorchFix on the same folders, and list the findings that fail.

    python benchmarks/scan.py --torchfix VENV/bin/torchfix PATH/TO/timm ...

Both run as commands, with their defaults, on every core. Without --torchfix, only scan is timed.
With --growth, scan is also timed on ten copies of a folder, and on a file that holds its longest
one 0, 1 and 10 times.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from nncompat.results import Results


class Cost(NamedTuple):
    clock: float
    processor: float
    megabytes: int  # Of the largest process.

    def __str__(self):
        return f"{self.clock:7.2f} s, {self.processor:7.2f} s of CPU, {self.megabytes:4} MB"


def timed(*command):
    with tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(child.pid, 0)
        clock, child.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
        errors.seek(0)
        said = errors.read()
    if child.returncode not in (0, 1) or "Traceback" in said:
        sys.exit(said)
    return Cost(clock, usage.ru_utime + usage.ru_stime, usage.ru_maxrss // 1024)


def scan(path, out, runs=5):
    """The median of several runs."""
    command = sys.executable, "-m", "nncompat", "scan", "--out", out, path
    return sorted(timed(*command) for _ in range(runs))[runs // 2]


def growth(folder, scratch):
    for number in range(10):
        shutil.copytree(folder, scratch / "copies" / str(number))
    print(f"  10 copies     {scan(scratch / 'copies', scratch / 'out', runs=1)}")
    longest = max((file.read_bytes() for file in folder.rglob("*.py")), key=len)
    for times in (0, 1, 10):
        (file := scratch / "one.py").write_bytes(longest * times)
        print(f"  {file.stat().st_size // 1000:5} kB file {scan(file, scratch / 'out')}")


def compare(folder, scratch, torchfix):
    lines = sum(file.read_bytes().count(b"\n") for file in folder.rglob("*.py"))
    ours = scan(folder, scratch / "out")
    results = Results.read(scratch / "out/results.json")
    print(f"{folder.name}: {lines:,} lines, {len(results.advisories())} notes")
    for finding in results.findings:
        print(f"  FAIL {finding.where}: {finding.message}")
    print(f"  scan          {ours}")
    if torchfix:
        timed(torchfix, "--version")
        theirs = timed(torchfix, folder)
        print(f"  TorchFix      {theirs}")
        ratios = theirs.clock / ours.clock, theirs.processor / ours.processor
        print("  ratio         {:7.0f},   {:7.0f}".format(*ratios))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--torchfix")
    parser.add_argument("--growth", action="store_true")
    arguments = parser.parse_args()
    # As installed, both have their bytecode. The first of scan's five runs makes its own.
    cache = tempfile.TemporaryDirectory()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["PYTHONPYCACHEPREFIX"] = cache.name
    for folder in arguments.folders:
        with tempfile.TemporaryDirectory() as scratch:
            compare(folder, Path(scratch), arguments.torchfix)
            if arguments.growth:
                growth(folder, Path(scratch))


if __name__ == "__main__":
    main()
