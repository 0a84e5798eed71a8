"""The row about `check`, in training steps with AdamW on the model's own input."""

import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

from _commands import NNCOMPAT, measure
from nncompat.running.worker import _ALLOCATOR

MODELS = Path(__file__).with_name("real_models.py")
NAMES = (
    *("distilbert", "distilbert-long-input", "distilgpt2", "t5-small"),
    *("resnet-18", "resnet-18-large-input"),
)
TARGETS = "torch:cpu", "torch:cuda-sim"
SETTLING = 5  # Seconds. A virtual machine hands out memory sooner if it was freed just now.

LOADING = """
import json, runpy, sys, time
import torch

make = runpy.run_path(sys.argv[1])["pretrained"][sys.argv[2]]
model, args, *kwargs = make()
kwargs = kwargs[0] if kwargs else {}

def loss(prepared=lambda x: x):
    output = model(*map(prepared, args), **{name: prepared(x) for name, x in kwargs.items()})
    return (output if torch.is_tensor(output) else output[0]).sum()
"""
STEP = f"""{LOADING}
optimizer, times = torch.optim.AdamW(model.train().parameters()), []
for _ in range(6):
    started = time.perf_counter()
    optimizer.zero_grad()
    loss().backward()
    optimizer.step()
    times.append(time.perf_counter() - started)
print(min(times), len([*args, *kwargs.values()][0]))
"""
# What the cases ask of PyTorch for a large model with a batch of this size.
DEMANDS = """
import collections, json, sys, torch, nncompat
from nncompat.frameworks.torch import TorchFramework

# In a global, these would stop the model being copied.
sys.counts, sys.passes = collections.Counter(), []

class Spy(torch.nn.Linear):
    def forward(self, x):
        y = super().forward(x)
        entry = dict(dtype=str(x.dtype)[6:], batch=len(x), training=self.training, backward=False)
        sys.passes.append(entry)
        if y.requires_grad:
            y.register_hook(lambda _: entry.update(backward=True))
        return y

def counted(name, function):
    def call(*args, **kwargs):
        sys.counts[name] += "share" not in kwargs
        return function(*args, **kwargs)
    return call

def make():
    return Spy(512, 512), (torch.randn(int(sys.argv[2]), 512),)

torch.save = counted("save", torch.save)
for name in "clone", "flatten":
    setattr(TorchFramework, name, counted(name, getattr(TorchFramework, name)))
nncompat.check(counted("build", make), targets=sys.argv[1])
print(json.dumps([sys.counts, sys.passes]))
"""
# The same in plain PyTorch, on one model, with no update, no comparison and no half precision.
BARE = f"""{LOADING}
import copy, io
from torch.nn.utils import parameters_to_vector, vector_to_parameters

def save():
    torch.save(model, file := io.BytesIO())
    file.seek(0)
    torch.load(file, weights_only=False)

@torch.no_grad()
def flatten():
    vector_to_parameters(parameters_to_vector(model.parameters()), model.parameters())

torch.set_num_threads(int(sys.argv[3]))
counts, passes = json.loads(sys.argv[4])
counts["build"] -= 1
operations = dict(build=make, clone=lambda: copy.deepcopy(model), save=save, flatten=flatten)
for name, operation in operations.items():
    for _ in range(counts[name]):
        operation()
for dtype in "float32", "float64":
    model.to(kind := getattr(torch, dtype))
    for entry in (entry for entry in passes if entry["dtype"] == dtype):
        model.train(entry["training"])
        value = loss(lambda x: (x.to(kind) if x.is_floating_point() else x)[: entry["batch"]])
        if entry["backward"]:
            value.backward()
            model.zero_grad()
"""


def check(folder: Path) -> None:
    """One turn each. The limit is a bare script with the operations that the cases ask for."""

    def python(source: str, *arguments: object) -> tuple[float, float, str]:
        return measure(folder, sys.executable, "-c", source, *arguments)

    @cache
    def demands(target: str, batch: str) -> str:
        text = python(DEMANDS, target, batch)[2]
        counts, passes = json.loads(text)
        backward = sum(entry["backward"] for entry in passes)
        print(
            f"    ({target}, a batch of {batch}: {counts}, {len(passes)} forward, {backward} back)"
        )
        return text

    def bare(name: str, threads: int, asked: str) -> float:
        command = sys.executable, "-c", BARE, MODELS, name, threads, asked
        return measure(folder, "env", f"GLIBC_TUNABLES={':'.join(_ALLOCATOR)}", *command)[0]

    print("check (goal: 60 steps, and 2x a step's memory)")
    for name in NAMES:
        _, step_memory, output = python(STEP, MODELS, name)
        seconds, batch = output.split()
        print(f"  {name}: a step takes {(step := float(seconds)):.2f} s")
        for targets in TARGETS[:1], TARGETS:
            options = [f"--target={target}" for target in targets]
            model = f"{MODELS}:pretrained[{name}]"
            asked = [demands(target, batch) for target in targets]
            time.sleep(SETTLING)
            taken, memory, _ = measure(folder, NNCOMPAT, "check", *options, model)
            time.sleep(SETTLING)
            threads = max(1, len(os.sched_getaffinity(0)) // len(targets))
            with ThreadPoolExecutor() as pool:
                limit = max(pool.map(partial(bare, name, threads), asked))
            print(
                f"    on {' and '.join(targets)}: {taken:.1f} s, {taken / step:.0f} steps "
                f"(the limit: {limit / step:.0f}), {memory / step_memory:.1f}x the memory",
                flush=True,
            )
