"""Calls with ties, free signs and steps. Only those that are marked have changed since 1.1."""

import torch

torch.manual_seed(0)
x = torch.tensor([[3.0, 3, 1, 1], [2, 2, 2, 3]], requires_grad=True)
x.max(1)[0]
x.sort(0)[0]
x.topk(3)[0]
x.kthvalue(2)[0]
x.median(1)[0]
x.mode()[0]
x.max()  # breaks: each of the three had the whole gradient
torch.svd(torch.randn(3, 3, requires_grad=True))[1]
x * torch.ones(4, requires_grad=True)
torch.arange(-20.0, 20).mul(0.1) // 0.1  # breaks: it rounded towards zero
