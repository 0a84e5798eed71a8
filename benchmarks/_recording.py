"""The row `record`: the whole command, beside its script alone in the same environment.

OLD_PYTHON is the interpreter of that environment, by default this one.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from _commands import NNCOMPAT
from _timing import Row, seconds

SECONDS = 10  # Of steps, in a long script.
GOAL = round(1 / 1.2, 2)
PLAIN = """
import sys, time, torch
words, counts, total = [str(n * n % 5003) for n in range(1000)] * 100, {}, 0
started = time.process_time()
for position, word in enumerate(words * int(sys.argv[1])):
    total = (total * 31 + len(word)) % 65521
    counts[word] = counts.get(word, 0) + 1
    if total > 65000:
        counts[word] -= position % 2
print((time.process_time() - started) / int(sys.argv[1]))
torch.tensor(total).float()
"""
LOOP = """
import sys, time, torch
import torch.nn.functional as F
from torch import nn
torch.set_num_threads(1)
torch.manual_seed(0)
{}
optimizer = torch.optim.Adam(model.parameters())
started = time.process_time()
for step in range(int(sys.argv[1])):
    optimizer.zero_grad()
    loss = F.cross_entropy(model(x), y)
    loss.backward()
    optimizer.step()
print((time.process_time() - started) / int(sys.argv[1]))
"""
MODELS = {
    "many tiny calls (a handwritten RNN)": """
class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell, self.head = nn.Linear(16, 8), nn.Linear(8, 3)
    def forward(self, x):
        h = torch.zeros(4, 8)
        for t in range(20):
            gate = torch.sigmoid(self.cell(torch.cat([x[t], h], 1)))
            h = gate * h + (1 - gate) * torch.tanh(x[t])
        return self.head(h) * (h.sum(1, keepdim=True) > -9).float()
model, x, y = Model(), torch.randn(20, 4, 8), torch.zeros(4).long()
""",
    "a CNN on 32x32 images": """
def block(a, b):
    return nn.Sequential(nn.Conv2d(a, b, 3, 1, 1), nn.BatchNorm2d(b), nn.ReLU(), nn.MaxPool2d(2))
class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.Sequential(block(3, 32), block(32, 64), block(64, 128))
        self.head = nn.Linear(2048, 10)
    def forward(self, x):
        return self.head(self.blocks(x).view(len(x), -1))
model, x, y = Model(), torch.randn(32, 3, 32, 32), torch.zeros(32).long()
""",
    "an LSTM language model": """
class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.head = nn.Embedding(5000, 200), nn.Linear(200, 5000)
        self.rnn = nn.LSTM(200, 200, 2)
    def forward(self, x):
        return self.head(self.rnn(self.words(x))[0]).view(-1, 5000)
model, x, y = Model(), torch.randint(0, 5000, (35, 20)).long(), torch.zeros(700).long()
""",
}


def record(folder: Path) -> Iterator[Row]:
    python = os.environ.get("OLD_PYTHON", sys.executable)
    python = os.path.abspath(python) if os.sep in python else python  # noqa: PTH100 (keeps links)
    run = partial(subprocess.run, cwd=folder, capture_output=True, check=True)
    scripts = {name: LOOP.format(model) for name, model in MODELS.items()}
    for name, source in (scripts | {"a tight loop of plain Python": PLAIN}).items():
        (folder / "train.py").write_text(source)
        long = round(SECONDS / float(run([python, "train.py", "10"]).stdout))
        for steps, goal in (3, None), (long, GOAL):
            script = "train.py", str(steps)
            command = NNCOMPAT, "record", "--python", python, "-o", "rec", *script
            ours, alone = (partial(seconds, run, each) for each in (command, (python, *script)))
            yield Row(f"record {name}, {steps:,} steps", ours, "the script alone", alone, goal)
