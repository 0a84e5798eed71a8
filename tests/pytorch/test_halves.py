"""Large half-precision products are computed in float32, and nothing else about them changes."""

import pytest

import nncompat

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional

from nncompat.frameworks.torch import halves  # noqa: E402

SHAPES = {
    F.conv2d: [(2, 16, 32, 32), (8, 16, 3, 3)],
    F.conv_transpose1d: [(2, 16, 600), (16, 4, 3)],
    F.linear: [(3, 128), (130, 128), (130,)],
    torch.addmm: [(130,), (3, 128), (128, 130)],
    torch.Tensor.__matmul__: [(2, 70, 128), (2, 128, 5)],
}


@pytest.fixture(autouse=True)
def widened(monkeypatch):
    """The calls that were widened, on a processor that is taken to lack both types."""
    for short in "fp16", "bf16":
        name = f"_is_mkldnn_{short}_supported"
        monkeypatch.setattr(torch.ops.mkldnn, name, lambda: False, raising=False)
    calls, sound = [], halves.in_float32
    monkeypatch.setattr(halves, "in_float32", lambda *args: calls.append(args) or sound(*args))
    return calls


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("product", SHAPES, ids=lambda product: product.__name__)
def test_the_result_is_the_exact_one_rounded(product, dtype, widened):
    torch.manual_seed(0)
    operands = [torch.randn(shape).to(getattr(torch, dtype)) for shape in SHAPES[product]]
    with halves.quick_products(dtype):
        result = product(*operands)
    assert len(widened) == 1
    exact = product(*(operand.double() for operand in operands))
    torch.testing.assert_close(result, exact.to(operands[0].dtype))


class Wide(nn.Linear):
    def __init__(self, after):
        super().__init__(128, 128)
        self.after = after

    def forward(self, x):
        return self.after(self, super().forward(x))


@pytest.mark.parametrize(
    ("after", "message"),
    [
        (lambda m, y: F.linear(y.abs() * 1e4, m.weight.abs() * 20), "is not finite"),
        (
            lambda m, y: y @ (m.weight.float() if y.dtype is torch.half else m.weight),
            "raises RuntimeError",
        ),
    ],
    ids=["overflow", "mixed types"],
)
def test_bugs_still_show(after, message, widened):
    case = "runs-in-float16"
    results = nncompat.check(lambda: (Wide(after), (torch.randn(3, 128),)), keyword=case)
    cells = [cell for cell in results.cells if cell.case == case and cell.status != "unavailable"]
    assert widened
    assert {cell.status for cell in cells} == {"fail"}
    assert all(message in cell.findings[0].message for cell in cells)
