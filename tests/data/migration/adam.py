"""Ordinary gradients, and then ones that are as small as eps."""

import torch

torch.manual_seed(0)
weight = torch.randn(200, requires_grad=True)
optimizer = torch.optim.Adam([weight], 0.01)
(weight * 1e-5).sin().mul(weight.detach()).sum().backward()
optimizer.step()  # slight
optimizer = torch.optim.Adam([weight], 0.01, amsgrad=True)
for _ in range(2):
    weight.grad = torch.randn(200) * 1e-8
    optimizer.step()  # large
