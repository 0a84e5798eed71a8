"""The simulation against a real GPU's record: python benchmarks/placement.py [FILE.jsonl]...

The files have the format that tests/data/cuda_placement/README.md describes.
"""

import ast
import copy
import gzip
import io
import json
import math
import pickle
import sys
import warnings
from pathlib import Path

import numpy as np
import torch

import nncompat

MEASURED = Path(__file__).parents[1] / "tests" / "data" / "cuda_placement"


def assign(target, key, value):
    target[key] = value
    return target


def first(result):
    return result[0] if isinstance(result, list | tuple) and result else result


NAMES = {
    "host": lambda values, dtype=None: torch.tensor(values, dtype=dtype),
    "dev": lambda values, dtype=None: torch.tensor(values, dtype=dtype).to("cuda"),
    "move": lambda module: module.to("cuda"),
    "assign": assign,
    "first": first,
    "X": [[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]],
    "V": [1.0, 2.0, 3.0],
    "nn": torch.nn,
    "F": torch.nn.functional,
    "rnn": torch.nn.utils.rnn,
    "np": np,
    **{module.__name__: module for module in (torch, math, copy, io, pickle)},
}
HOST_NAMES = {**NAMES, "dev": NAMES["host"], "move": lambda module: module}


def outcome_of(call: str, names: dict = NAMES) -> dict:
    """What the program does, in the form of a measured row."""
    *statements, last = ast.parse(call).body
    names = dict(names)
    try:
        with warnings.catch_warnings(action="ignore"):
            exec(compile(ast.Module(statements, []), "<row>", "exec"), names)
            result = eval(compile(ast.Expression(last.value), "<row>", "eval"), names)
    except Exception as error:
        return {"outcome": "raises", "error": f"{type(error).__name__}: {error}"}
    if isinstance(first(result), torch.Tensor):
        return {"outcome": "dev" if first(result).is_cuda else "host"}
    return {"outcome": "value", "value": result if type(result) in (bool, int, str) else None}


def disagreements(path: Path, step: int = 1) -> tuple[list[dict], list[tuple[dict, dict]]]:
    """The file's rows, and those on which the simulation does something else."""
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        rows, wrong = list(map(json.loads, file))[::step], []
    for row in rows:
        with nncompat.simulate_cuda():
            found = outcome_of(row["call"])
        if (found["outcome"], found.get("value")) != (row["outcome"], row.get("value")):
            wrong.append((row, found))
    return rows, wrong


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:] or sorted(MEASURED.glob("*.jsonl*"))):
        rows, wrong = disagreements(path)
        for row, found in wrong:
            print(f"{row['call'][-200:]}\n    GPU: {row['outcome']}; simulated: {found}"[:600])
        alarms = sum(found["outcome"] == "raises" for _, found in wrong)
        agreed = len(rows) - len(wrong)
        print(f"{path.name}: {agreed} of {len(rows)} agree; {alarms} raise but work on the GPU")
