"""Record what a real GPU does: python benchmarks/measure_cuda.py CALLS.jsonl > MEASURED.jsonl

Each row needs only a `call`. One that also fails with everything on the CPU gets `"cpu": "raises"`.
"""

import json
import multiprocessing
import os
import sys
from pathlib import Path

import torch
from pebble import ProcessExpired, ProcessPool

from placement import HOST_NAMES, outcome_of


def measure(call: str) -> dict:
    row = outcome_of(call)
    try:
        torch.cuda.synchronize()
    except RuntimeError:
        os._exit(1)  # A kernel has failed, and no other will run in this process.
    if outcome_of(call, HOST_NAMES)["outcome"] == "raises":
        row["cpu"] = "raises"
    return {key: value[:160] if key == "error" else value for key, value in row.items()}


if __name__ == "__main__":
    calls = [json.loads(line)["call"] for line in Path(sys.argv[1]).read_text().splitlines()]
    torch.set_num_threads(1)
    with ProcessPool(min(8, os.cpu_count()), context=multiprocessing.get_context("fork")) as pool:
        futures = [pool.schedule(measure, [call], timeout=40) for call in calls]
        for call, future in zip(calls, futures, strict=True):
            try:
                print(json.dumps({"call": call, **future.result()}), flush=True)
            except (ProcessExpired, TimeoutError) as error:
                row = {"call": call, "outcome": "raises", "error": f"The process is lost: {error}"}
                print(json.dumps(row), flush=True)
