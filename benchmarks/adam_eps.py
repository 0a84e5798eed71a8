"""How large a change in Adam's first step training notices: python benchmarks/adam_eps.py

A small classifier is trained with eps placed as before PyTorch 1.3, and as since. Scaling its loss
down brings its gradients nearer to eps. The shift in the loss is given in standard deviations of
what another seed does to it.
"""

import math
from statistics import mean, stdev

import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.nn.utils import parameters_to_vector

SEEDS, CHECKPOINTS = 6, (30, 200)
torch.set_num_threads(1)
torch.manual_seed(9)
X = torch.randn(2048, 32)
Y = (torch.tanh(X @ torch.randn(32, 16) / 3) @ torch.randn(16, 5)).argmax(1)


def train(seed, scale, is_old):
    """The first step, and the loss at each checkpoint."""
    torch.manual_seed(seed)
    model = nn.Sequential(
        nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 5)
    )
    optimizer, losses = torch.optim.Adam(model.parameters()), []
    start = parameters_to_vector(model.parameters()).detach()
    for step in range(1, CHECKPOINTS[-1] + 1):
        batch = torch.randint(len(X), (64,))
        optimizer.zero_grad()
        (cross_entropy(model(X[batch]), Y[batch]) * scale).backward()
        if is_old:
            optimizer.param_groups[0]["eps"] = 1e-8 / math.sqrt(1 - 0.999**step)
        optimizer.step()
        if step == 1:
            first = parameters_to_vector(model.parameters()).detach() - start
        if step in CHECKPOINTS:
            losses.append(cross_entropy(model(X), Y).item())
    return first, losses


if __name__ == "__main__":
    for scale in 1, 1e-2, 1e-3, 3e-4, 1e-4:
        runs = [(train(seed, scale, True), train(seed, scale, False)) for seed in range(SEEDS)]
        change = mean(float((new[0] - old[0]).norm() / old[0].norm()) for old, new in runs)
        shifts = [
            abs(mean(new[1][i] - old[1][i] for old, new in runs))
            / stdev(old[1][i] for old, _ in runs)
            for i in range(len(CHECKPOINTS))
        ]
        print(f"the first step changes by {change:.0%}, and the loss by up to {max(shifts):.2f}")
