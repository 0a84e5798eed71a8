"""A build that copies the last one's random weights is the same as one that draws them."""

import pytest

pytest.importorskip("torch")

import torch
from torch import nn

from nncompat.frameworks.torch import initialising


def build(seed=0, std=0.02, dtype=torch.float32):
    torch.manual_seed(seed)
    first, second = nn.Linear(128, 128, dtype=dtype), nn.Embedding(128, 128)
    first.weight.data.normal_(std=std).mul_(3)
    own = torch.empty(128, 128).normal_(generator=torch.Generator().manual_seed(seed))
    return [first.weight, second.weight, torch.empty(128, 128).t().uniform_(), own, torch.rand(3)]


@pytest.mark.parametrize("change", [{}, {"seed": 1}, {"std": 1}, {"dtype": torch.float64}])
def test_the_values_and_the_later_draws_are_the_same(change):
    for _ in range(2):
        with initialising.copying_the_last_build(), torch.no_grad():
            for tensor in build():
                tensor.zero_()
    with initialising.copying_the_last_build():
        copied = build(**change)
    torch.testing.assert_close(copied, build(**change), rtol=0, atol=0)


def test_a_second_build_draws_only_what_it_cannot_copy():
    def draws():
        with torch.profiler.profile() as profile, initialising.copying_the_last_build():
            build(seed=7)
        return sum(event.name == "aten::normal_" for event in profile.events())

    assert (draws(), draws()) == (3, 1)


def test_a_fill_that_autograd_refuses_is_still_refused():
    with initialising.copying_the_last_build(), pytest.raises(RuntimeError, match="leaf"):
        nn.Linear(128, 128).weight.normal_()
