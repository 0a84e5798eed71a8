"""The row about `check`, in training steps with AdamW on the model's own input."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from _commands import NNCOMPAT, measure

MODELS = Path(__file__).with_name("real_models.py")
NAMES = "distilbert", "distilgpt2", "t5-small", "resnet-18", "resnet-18-large-input"
TARGETS = "torch:cpu", "torch:cuda-sim"

LOADING = """
import runpy, sys, time
import torch

make = runpy.run_path(sys.argv[1])["pretrained"][sys.argv[2]]
model, args, *kwargs = make()

def loss():
    output = model(*args, **(kwargs[0] if kwargs else {}))
    return (output if torch.is_tensor(output) else output[0]).sum()
"""
STEP = f"""{LOADING}
optimizer, times = torch.optim.AdamW(model.train().parameters()), []
for _ in range(4):
    started = time.perf_counter()
    optimizer.zero_grad()
    loss().backward()
    optimizer.step()
    times.append(time.perf_counter() - started)
print(min(times))
"""
PASSES = f"""{LOADING}
threads, forward, backward = map(int, sys.argv[3:])
torch.set_num_threads(threads)
for number in range(forward):
    value = loss()
    if number < backward:
        value.backward()
"""
COUNT = """
import sys, torch, nncompat

class Counted(torch.nn.Linear):
    def forward(self, x):
        counts[0] += 1
        y = super().forward(x)
        if y.requires_grad:
            y.register_hook(lambda _: counts.__setitem__(1, counts[1] + 1))
        return y

counts = [0, 0]
nncompat.check(lambda: (Counted(4, 4), (torch.randn(2, 4),)), targets=sys.argv[1])
print(*counts)
"""


def check(folder: Path) -> None:
    """One turn each. The limit is a script that builds the model once, and makes check's passes."""

    def python(source: str, *arguments: object) -> tuple[float, float, str]:
        return measure(folder, sys.executable, "-c", source, *arguments)

    counts = {target: python(COUNT, target)[2].split() for target in TARGETS}
    print(f"check (goal: 60 steps, and 2x a step's memory). Forward and backward passes: {counts}")
    for name in NAMES:
        _, step_memory, output = python(STEP, MODELS, name)
        print(f"  {name}: a step takes {(step := float(output)):.2f} s")
        for targets in TARGETS[:1], TARGETS:
            options = [f"--target={target}" for target in targets]
            model = f"{MODELS}:pretrained[{name}]"
            taken, memory, _ = measure(folder, NNCOMPAT, "check", *options, model)
            threads = max(1, len(os.sched_getaffinity(0)) // len(targets))
            with ThreadPoolExecutor() as pool:
                runs = [
                    pool.submit(python, PASSES, MODELS, name, threads, *counts[t]) for t in targets
                ]
            limit = max(run.result()[0] for run in runs)
            print(
                f"    on {' and '.join(targets)}: {taken:.0f} s, {taken / step:.0f} steps "
                f"(the limit: {limit / step:.0f}), {memory / step_memory:.1f}x the memory",
                flush=True,
            )
