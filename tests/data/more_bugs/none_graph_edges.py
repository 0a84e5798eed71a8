"""Correct: dimension 0 holds the nodes of one graph, which exchange messages."""

import torch
from torch import nn

KIND = "none"


class GraphLayer(nn.Module):
    def __init__(self):
        super().__init__()
        self.own, self.neighbour = nn.Linear(5, 3), nn.Linear(5, 3, bias=False)

    def forward(self, nodes, edges):
        return self.own(nodes).index_add(0, edges[1], self.neighbour(nodes)[edges[0]]).tanh()


def fixed():
    return GraphLayer(), (torch.randn(4, 5), torch.tensor([[0, 1, 2, 3, 0, 2], [1, 2, 3, 0, 2, 1]]))
