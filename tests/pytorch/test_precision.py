"""TF32 is off in a cell on a GPU, and afterwards as the user set it."""

import subprocess
import sys

import pytest

SCRIPT = """
import torch
from torch import backends
from nncompat.frameworks.torch.precision import without_tf32

def settings():
    owners = backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn
    return [owner.fp32_precision for owner in owners]

for choice in {choices}:
    exec(choice)
    before = settings()
    with without_tf32():
        assert "tf32" in before and "tf32" not in settings(), choice
    assert settings() == before, choice
    if "medium" in choice:
        assert torch.get_float32_matmul_precision() == "medium"
"""


def test_each_way_to_allow_tf32(torch):
    if torch.__version__ < "2.9":
        pytest.skip("the settings are read in the way that PyTorch 2.9 brought")
    choices = [
        "pass",
        "torch.set_float32_matmul_precision('medium')",
        "backends.cudnn.conv.fp32_precision = 'ieee'",
        "backends.fp32_precision = 'tf32'",
    ]
    subprocess.run([sys.executable, "-c", SCRIPT.format(choices=choices)], check=True)
