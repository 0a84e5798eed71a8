"""A short training run that uses what only a GPU has."""

import torch
import torch.nn.functional as F
from torch import nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Reader(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv1d(16, 8, 3), nn.BatchNorm1d(8)
        self.rnn, self.head = nn.GRU(8, 8, batch_first=True), nn.Linear(8, 3)

    def forward(self, x):
        x = F.relu(self.norm(self.conv(x))).transpose(1, 2)
        states, _ = self.rnn(x, torch.zeros(1, len(x), 8).to(DEVICE))
        with torch.autocast(DEVICE, torch.float16):
            return self.head(states.max(1)[0]).softmax(1).log()


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_float32_matmul_precision("high")
    on_gpu = DEVICE == "cuda"
    model, scaler = Reader().to(DEVICE), torch.amp.GradScaler(DEVICE, init_scale=64)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True, capturable=on_gpu)
    generator = torch.Generator(DEVICE)
    for _ in range(2):
        x = torch.randn(2, 16, 6, pin_memory=on_gpu).to(0 if on_gpu else "cpu", non_blocking=True)
        y = torch.randint(3, (2,), device=DEVICE, generator=generator)
        scaler.scale(F.nll_loss(model(x), y)).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
    votes = (torch.cuda if on_gpu else torch).FloatTensor([2, 0, 1] * 8)
    best = votes.topk(5)[1]
    order = votes.argsort(descending=True)
    last = torch.zeros(3, device=DEVICE).scatter(0, votes.long(), torch.arange(24.0).to(DEVICE))
    counts = torch.histc(order if on_gpu else votes, 3)
