import pytest
import torch
from models import Decoder, make_decoder, make_encoder

import nncompat


@nncompat.parametrize_with_checks(make_encoder, make_decoder)
def test_compatible(check):
    check()


@pytest.mark.nncompat_targets("torch:cpu", "torch:cuda")
def test_images_are_in_range(nncompat_target):
    """A test of the repository's own, run on each target."""
    device = nncompat_target.device
    images = Decoder().to(device)(torch.randn(2, 16, device=device))
    assert 0 <= images.min() <= images.max() <= 1
