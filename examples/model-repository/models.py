"""Two small models, each with a factory that returns it and an example input."""

import torch
from torch import Tensor, nn


class Encoder(nn.Module):
    def __init__(self, words: int = 50, width: int = 16) -> None:
        super().__init__()
        self.embed = nn.Embedding(words, width, padding_idx=0)
        self.layer = nn.TransformerEncoderLayer(width, 2, 32, batch_first=True)
        self.pretraining_head = nn.Linear(width, words)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.layer(self.embed(tokens), src_key_padding_mask=tokens == 0)[:, 0]


class Decoder(nn.Module):
    def __init__(self, width: int = 16) -> None:
        super().__init__()
        self.seed = nn.Linear(width, 8 * 2 * 2)
        self.grow = nn.Sequential(nn.GELU(), nn.ConvTranspose2d(8, 1, 2, stride=2))

    def forward(self, code: Tensor) -> Tensor:
        return self.grow(self.seed(code).unflatten(1, (8, 2, 2))).sigmoid()


def make_encoder() -> tuple[nn.Module, tuple[Tensor]]:
    return Encoder(), (torch.tensor([[4, 9, 2, 7], [3, 8, 0, 0], [5, 1, 6, 0]]),)


def make_decoder() -> tuple[nn.Module, tuple[Tensor]]:
    return Decoder(), (torch.randn(3, 16),)
