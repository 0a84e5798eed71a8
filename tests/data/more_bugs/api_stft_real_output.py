"""torch.stft now requires return_complex for real input."""

import torch
from torch import nn

KIND = "api"


class BuggySpotter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("window", torch.hann_window(8))
        self.head = nn.Linear(5, 2)

    def forward(self, audio):
        wide = torch.promote_types(audio.dtype, torch.float32)
        signal, window = audio.to(wide), self.window.to(wide)
        parts = torch.stft(signal, 8, window=window)  # BUG
        return self.head(parts.square().sum(dim=-1).log1p().mean(dim=-1).to(audio.dtype))


class FixedSpotter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("window", torch.hann_window(8))
        self.head = nn.Linear(5, 2)

    def forward(self, audio):
        wide = torch.promote_types(audio.dtype, torch.float32)
        signal, window = audio.to(wide), self.window.to(wide)
        parts = torch.view_as_real(torch.stft(signal, 8, window=window, return_complex=True))
        return self.head(parts.square().sum(dim=-1).log1p().mean(dim=-1).to(audio.dtype))


def buggy():
    return BuggySpotter(), (torch.randn(3, 32),)


def fixed():
    return FixedSpotter(), (torch.randn(3, 32),)


def demonstrate(factory):
    model, args = factory()
    model(*args).sum().backward()
