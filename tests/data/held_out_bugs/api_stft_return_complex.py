"""torch.stft now insists on return_complex for real input."""

import torch
from torch import nn

KIND = "api"


class SpectrumClassifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(5, 2)


class BuggySpectrumClassifier(SpectrumClassifier):
    def forward(self, wave):
        wide = wave.to(torch.promote_types(wave.dtype, torch.float32))
        window = torch.hann_window(8, dtype=wide.dtype, device=wide.device)
        parts = torch.stft(wide, 8, 4, window=window)  # BUG
        return self.head(parts.square().sum(dim=-1).log1p().mean(dim=-1).to(wave.dtype))


class FixedSpectrumClassifier(SpectrumClassifier):
    def forward(self, wave):
        wide = wave.to(torch.promote_types(wave.dtype, torch.float32))
        window = torch.hann_window(8, dtype=wide.dtype, device=wide.device)
        parts = torch.view_as_real(torch.stft(wide, 8, 4, window=window, return_complex=True))
        return self.head(parts.square().sum(dim=-1).log1p().mean(dim=-1).to(wave.dtype))


def buggy():
    return BuggySpectrumClassifier(), (torch.randn(3, 32),)


def fixed():
    return FixedSpectrumClassifier(), (torch.randn(3, 32),)


def demonstrate(factory):
    model, args = factory()
    model(*args).sum().backward()
