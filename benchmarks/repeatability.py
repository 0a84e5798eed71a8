"""Whether statuses change from run to run: python benchmarks/repeatability.py [RUNS]

Each run of the catalog and of the bug corpus is a new process, with another hash seed.
"""

import multiprocessing
import os
import subprocess
import sys
from collections import defaultdict
from tempfile import TemporaryDirectory

import nncompat
import recall


def catalog(run: int) -> dict[object, str]:
    with TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "nncompat", "run", f"-j{1 + run % 3}", "--out", folder]
        subprocess.run(command, capture_output=True, cwd=folder)
        cells = nncompat.Results.read(f"{folder}/results.json").cells
    return {cell.key: cell.status for cell in cells}


def check_corpus(run: int) -> dict[object, str]:
    found = {}
    for path in sorted(recall.CORPUS.glob("*.py"), reverse=run % 2):
        module = recall.load(path)
        for version in {"buggy", "fixed"} & vars(module).keys():
            for cell in nncompat.check(getattr(module, version)).cells:
                found[path.stem, *cell.key] = cell.status
    return found


def corpus(run: int) -> dict[object, str]:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(check_corpus, [run])


def main(runs: int) -> bool:
    seen = {work: defaultdict(list) for work in (catalog, corpus)}
    for run in range(runs):
        os.environ["PYTHONHASHSEED"] = str(run)
        for work, history in seen.items():
            for key, status in work(run).items():
                history[key].append(status)
        print(f"run {run + 1} of {runs}", file=sys.stderr)
    is_steady = True
    for work, history in seen.items():
        changing = {key: each for key, each in history.items() if each != each[:1] * runs}
        for key, statuses in changing.items():
            print(*key, *statuses)
        print(f"{work.__name__}: {len(changing)} of {len(history):,} cells change in {runs} runs")
        is_steady &= not changing
    return is_steady


if __name__ == "__main__":
    sys.exit(not main(int(sys.argv[1]) if sys.argv[1:] else 20))
