"""The simulation against what an H100 did, and against PyTorch's own declarations."""

import json
import re
import runpy
from pathlib import Path

import pytest

import nncompat
from support import DATA

BENCHMARK = Path(__file__).parents[2] / "benchmarks" / "placement.py"
EFFICIENT_ATTENTION = """
with nn.attention.sdpa_kernel(nn.attention.SDPBackend.EFFICIENT_ATTENTION):
    y = F.scaled_dot_product_attention(*[dev([[X]])] * 3, dropout_p=0.1)
y"""
ATTENTION = """
with nn.attention.sdpa_kernel(nn.attention.SDPBackend.{}_ATTENTION):
    y = F.scaled_dot_product_attention(*[dev([[X]]).{}()] * 3, {})
y"""
SCALED = """
w, scaler = dev(V).{}().requires_grad_(), torch.amp.GradScaler()
scaler.scale(w.sum()).backward()
scaler.step(torch.optim.SGD([w]))
w"""
DETERMINISTIC = """
torch.use_deterministic_algorithms(True)
try: y = {}
finally: torch.use_deterministic_algorithms(False)
y"""
TIMED = """
start, end = torch.cuda.Event({0}), torch.cuda.Event({0})
start.record(), end.record()
start.elapsed_time(end)"""
MODULE_HOOK = """
m = move(nn.Linear(3, 2))
m.register_full_backward_hook(lambda *_: (torch.zeros(2, 3),))
m(dev(X).requires_grad_()).sum().backward()"""
SAVED_ON_THE_HOST = """
with torch.autograd.graph.saved_tensors_hooks(lambda t: t.cpu(), lambda t: t):
    y = dev(X).requires_grad_().square().sum()
y.backward()"""
GRADIENT_PENALTY = """
x = dev(X).requires_grad_()
torch.autograd.grad(move(nn.GRU(3, 2))(x)[0].sum(), x, create_graph=True)[0].norm().backward()"""
HOOK_BEFORE_A_HOST_LOSS = """
y, seen = dev(X).requires_grad_().sin(), []
y.grad_fn.register_prehook(seen.extend)
y.grad_fn.register_prehook(lambda gradients: (gradients[0] * dev(X),))
y.cpu().sum().backward()
seen"""


@pytest.mark.parametrize("name", ["calls", "training"])
def test_every_measured_row_agrees(name, torch):
    rows, wrong = runpy.run_path(BENCHMARK)["disagreements"](DATA / f"cuda_placement/{name}.jsonl")
    if not hasattr(torch, "accelerator"):
        wrong = [(row, found) for row, found in wrong if "torch.accelerator" not in row["call"]]
    assert len(rows) > 200
    assert wrong == []


@pytest.mark.parametrize(("name", "step"), [("programs.jsonl", 1), ("operations.jsonl.gz", 5)])
def test_the_wider_measurements_agree_but_for_the_listed_gaps(name, step, torch):
    if not torch.__version__.startswith("2.13."):
        pytest.skip("the gaps are listed for PyTorch 2.13")
    disagreements = runpy.run_path(BENCHMARK)["disagreements"]
    rows, wrong = disagreements(DATA / "cuda_placement" / name, step)
    assert len(rows) > 400
    assert [row["call"] for row, _ in wrong] == [row["call"] for row in rows if "gap" in row]


def test_keeping_going_gives_a_finding_wherever_the_gpu_raised(torch):
    outcome_of = runpy.run_path(BENCHMARK)["outcome_of"]
    rows = map(json.loads, (DATA / "cuda_placement/calls.jsonl").read_text().splitlines())
    with nncompat.simulate_cuda():
        for row in (row for row in rows if "linear_cross_entropy" not in row["call"]):
            with nncompat.simulate_cuda(keep_going=True) as simulation:
                assert outcome_of(row["call"])["outcome"] != "raises", row
            assert bool(simulation.findings) == (row["outcome"] == "raises"), row


def test_the_autocast_tables_hold_all_of_pytorchs(torch):
    from nncompat.simulation import autocast

    header = Path(torch.__file__).parent / "include/ATen/autocast_mode.h"
    if not header.is_file():
        pytest.skip("this build has no headers")
    tables = {"LOWER_PRECISION_FP": autocast._LOWER, "PROMOTE": autocast._WIDEST}
    tables |= dict.fromkeys(("FP32", "FP32_SET_OPT_DTYPE"), autocast._FLOAT32)
    for macro, ours in tables.items():
        body = header.read_text().partition(f"#define AT_FORALL_{macro}(_)")[2].partition("\n\n")[0]
        theirs = set(re.findall(r"_\((\w+)", body))
        assert len(theirs) > 5
        assert {n for n in theirs if not n.startswith(("_thnn", "_scaled"))} <= set(ours.split())


@pytest.mark.parametrize(
    ("call", "outcome"),
    [
        ("F.conv2d(dev([[[[1.0]]]]).expand(0, 1, 1, 1), host([[[[1.0]]]]))", "raises"),
        ("F.conv2d(dev([[X]] * 16), dev([[[[1.0]]]]), host([1.0]))", "raises"),
        ("F.ctc_loss(dev([X]).log_softmax(2), host([[1], [1]]), [1, 1], [1, 1])", "dev"),
        ("F.ctc_loss(dev([X]).log_softmax(2), dev([1, 1]), host([1, 1]), host([1, 1]))", "dev"),
        ("torch.autograd.functional.jacobian(torch.sin, dev(V), vectorize=True)", "dev"),
        (EFFICIENT_ATTENTION, "dev"),
        (MODULE_HOOK, "raises"),
        (SAVED_ON_THE_HOST, "raises"),
        (GRADIENT_PENALTY, "raises"),
        (HOOK_BEFORE_A_HOST_LOSS, "dev"),
        (SCALED.format("bfloat16"), "raises"),
        (SCALED.format("float"), "dev"),
        (ATTENTION.format("FLASH", "float", ""), "raises"),
        (ATTENTION.format("FLASH", "half", ""), "dev"),
        (ATTENTION.format("FLASH", "half", "dev([[True]])"), "raises"),
        (ATTENTION.format("EFFICIENT", "double", ""), "raises"),
        (ATTENTION.format("CUDNN", "bfloat16", "dev([[True]])"), "dev"),
        (DETERMINISTIC.format("dev(V).median(0)"), "raises"),
        (DETERMINISTIC.format("dev(V).median()"), "dev"),
        (DETERMINISTIC.format("host(V).histc()"), "host"),
        (DETERMINISTIC.format("dev(V).histc()"), "raises"),
        (DETERMINISTIC.format("dev([1, 1, 0]).bincount(dev(V))"), "raises"),
        (TIMED.format(True), "value"),
        (TIMED.format(False), "raises"),
        ("dev(X).new(host(V))", "raises"),
        ("torch.linalg.lstsq(dev(X).T, dev(X).T, driver='gelsd')", "raises"),
        ("torch.linalg.svd(dev(X), driver='gesvdj')", "dev"),
        ("torch.sparse.mm(dev(X).long().to_sparse(), dev(X).long().T)", "raises"),
        ("torch.sparse.mm(dev(X).to_sparse(), dev(X).T)", "dev"),
        ("torch.distributions.Dirichlet(dev(V).half()).sample()", "dev"),
        ("torch.einsum('ij,j', dev(X), host(V))", "raises"),
        ("torch.einsum('ij,kj', dev([[1]]).expand(2, 2), dev([[1]]).expand(2, 2))", "raises"),
        ("torch.select_scatter(dev(X), host(V), 0, 0)", "dev"),
        ("torch.nextafter(dev(V), host(1.0))", "raises"),
        ("torch.tensor_split(dev(V), dev([1]))", "raises"),
        ("move(nn.LayerNorm(3))(dev(X).half())", "raises"),
        ("move(nn.LayerNorm(3)).half()(dev(X).half())", "dev"),
        ("torch.cuda.set_device(host(V).device)", "raises"),
        ("torch.histc(dev([1, 2]), 2)", "dev"),
        ("F.avg_pool3d(dev([[[X, X]]]).half(), 2)", "dev"),
        ("F.interpolate(dev([[X]]).byte(), 4, mode='bilinear')", "raises"),
        ("torch._foreach_add([dev(V), host(V)], [dev(V), host(V)])", "dev"),
        ("torch._foreach_add([dev(V), host(V)], [host(V), dev(V)])", "raises"),
        ("assign(dev(V), dev([True, False, True]), host([0.0]))", "dev"),
        ("with torch.inference_mode(): y = dev(X) @ host(V)\ny", "raises"),
        ("with torch.inference_mode(): y = F.l1_loss(dev(1.0), host(2.0))\ny", "dev"),
        ("torch.ops.aten.add.Tensor(dev(V), host(V))", "raises"),
        ("torch.empty_like(dev(V).to('meta'), device='cuda')", "dev"),
        ("torch.sparse_coo_tensor(host([[0]]), host([1.0]), (2,), device='cuda')", "dev"),
        ("torch.eye(2).to_sparse_csr().cuda() @ dev(X)", "dev"),
        ("torch.nested.nested_tensor([dev(V), dev(V)], layout=torch.jagged).sin()", "dev"),
        ("torch.func.jacrev(torch.sin)(dev(V)) @ dev(V)", "dev"),
        ("torch.autograd.functional.hessian(lambda x: (x**3).sum(), dev(V)) @ dev(V)", "dev"),
        ("torch.distributions.Gamma(dev(V), dev(V)).rsample((2,))", "dev"),
        ("torch.distributions.Categorical(dev(V)).log_prob(host([0]))", "raises"),
    ],
)
def test_calls_that_were_not_measured_follow_pytorchs_source(call, outcome, gpu):
    found = runpy.run_path(BENCHMARK)["outcome_of"](call)
    assert found["outcome"] == outcome, found
    assert re.search(
        "(?i)device|cuda|implemented|scalar type|CuDNN|timing", found.get("error", "device")
    )
