"""When a batch may be cut to two samples, and which two."""

from functools import partial

import pytest

from nncompat import Example

torch = pytest.importorskip("torch")
nn, randn = torch.nn, torch.randn

from nncompat.frameworks.torch import cutting  # noqa: E402

TABLE, CACHE = torch.ones(6), {}


class Routed(nn.Module):
    def __init__(self):
        super().__init__()
        self.experts = nn.ModuleList(nn.Identity() if i else nn.Tanh() for i in range(2))

    def forward(self, x):
        rows = [x[x[:, 0] == 1], x[x[:, 0] != 1]]
        return torch.cat([f(part) for f, part in zip(self.experts, rows, strict=True) if len(part)])


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.seen = function, []
        self.register_buffer("total", torch.zeros(6))

    def forward(self, *args):
        return self.function(self, *args)


def of(function):
    return partial(Function, function)


def normalised(*layers):
    return lambda: nn.Sequential(*layers, nn.BatchNorm1d(2 if layers else 6))


NONE, PATH, TYPICAL = set(), {"two samples"}, {"two samples", "two typical samples"}
CUTS = {
    "plain": (lambda: nn.Sequential(nn.Linear(6, 6), nn.Tanh(), nn.Linear(6, 6)), TYPICAL),
    "normalised maps": (normalised(nn.Unflatten(1, (2, 3))), TYPICAL),
    "normalised vectors": (normalised(), PATH),
    "a loss": (of(lambda m, x: x.sum()), PATH),
    "a mask": (of(lambda m, x: x * (x < 2)), PATH),
    "one output for both": (of(lambda m, x: (x - 1.5).abs()), PATH),
    "steps in time": (of(lambda m, x: x.cumsum(0)), PATH),
    "a path for the second sample": (Routed, NONE),
    "a fixed size": (of(lambda m, x: x.reshape(4, 6)), NONE),
    "NaN for two": (of(lambda m, x: x[2:].mean(0)), NONE),
    "a buffer that it writes to": (of(lambda m, x: x + m.total.data.add_(x[1])), NONE),
    "a list that it adds to": (of(lambda m, x: m.seen.append(len(x)) or x), NONE),
    "a global that it adds to": (of(lambda m, x: CACHE.update({len(CACHE): None}) or x), NONE),
}


@pytest.mark.parametrize(("make", "expected"), CUTS.values(), ids=CUTS)
def test_a_batch_is_cut_only_if_two_samples_show_as_much(make, expected):
    def example(rows=4):
        torch.manual_seed(0)
        return Example(make(), (torch.arange(float(rows)).expand(6, rows).t(),))

    assert cutting.sound_cuts(example(), example) == expected
    assert cutting.sound_cuts(example(3), example) == NONE


def test_samples_with_labels_are_not_typical():
    def example():
        return Example(Function(lambda m, x, y: x * y), (randn(4, 6), torch.ones(4, 1)))

    assert cutting.sound_cuts(example(), example) == PATH


def test_a_cut_keeps_the_first_and_last_of_each_batched_input():
    x, lengths = randn(5, 3, requires_grad=True), torch.arange(5)
    example = cutting.cut(Example(None, (x, TABLE), {"lengths": lengths}))
    assert example.args[0].equal(x[[0, 4]])
    assert example.args[0].is_leaf
    assert example.args[0].requires_grad
    assert example.args[1] is TABLE
    assert example.kwargs["lengths"].tolist() == [0, 4]
