"""`nncompat.check` on factories in this process."""

import random
import threading

import numpy as np
import pytest

import nncompat

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional


def failed(factory, targets="torch:cpu", **options):
    results = nncompat.check(factory, targets=targets, **options)
    return {cell.case for cell in results.cells if cell.status.fails}


class Several(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.unused = nn.Linear(4, 4), nn.Linear(4, 4)
        self.lock = threading.Lock()

    def forward(self, x):
        h = F.dropout(self.linear(x), 0.5)
        h = h.masked_fill(x > 1, -1e9)
        return h.tanh().squeeze()


def test_independent_bugs_all_show_in_one_run():
    assert failed(lambda: (Several(), (torch.randn(3, 4),))) == {
        "parameters-get-gradients",
        "model-copies",
        "evaluation-has-no-dropout",
        "runs-in-float16",
        "batch-size-is-free",
    }


def test_the_callers_model_and_globals_are_left_alone():
    model, x = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4)), torch.randn(3, 4)
    before = {key: value.clone() for key, value in model.state_dict().items()}
    states = torch.get_rng_state(), random.getstate(), np.random.get_state()[1]
    methods = dict(vars(nn.Module)), dict(vars(nn.Parameter))
    assert failed(lambda: (model, (x,))) == set()
    assert failed(lambda: (lambda x: model[0](x), (x,))) == set()
    assert failed(lambda: (nn.Sequential(model, nn.Linear(4, 1)), (x,))) == set()
    torch.testing.assert_close(dict(model.state_dict()), before, rtol=0, atol=0)
    assert [weight.grad for weight in model.parameters()] == [None] * 4
    assert torch.equal(states[0], torch.get_rng_state())
    assert (states[1], states[2].tolist()) == (random.getstate(), np.random.get_state()[1].tolist())
    assert methods[0] == dict(vars(nn.Module))
    assert "data" not in vars(nn.Parameter)


def test_a_model_without_inputs_is_judged_where_it_can_be():
    statuses = {
        c.case: c.status for c in nncompat.check(lambda: nn.Linear(2, 2), targets="torch:cpu").cells
    }
    assert (statuses["model-copies"], statuses["model-runs"]) == ("pass", "n/a")
    needing_none = {
        *("model-builds", "weights-are-registered", "eval-returns-the-model", "model-copies"),
        *("flatten-views", "flatten-twice", "flatten-outside-clone", "layers-are-distinct"),
        *("shared-weights-share-gradients", "save-and-load"),
    }
    assert {case for case, status in statuses.items() if status != "n/a"} == needing_none


@pytest.mark.parametrize(
    ("factory", "inputs"),
    [
        (lambda: nn.Sequential(nn.LazyConv2d(2, 3), nn.Flatten(), nn.LazyLinear(2)), "2x3x5x5"),
        (lambda: nn.Sequential(nn.Embedding(5, 4, sparse=True), nn.Linear(4, 2)), "2x16:int64"),
        (lambda: nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3)), "1x3"),
        (lambda: nn.Bilinear(2, 3, 4).double(), ["5x2", "5x3"]),
        (lambda: nn.Conv2d(3, 4, 3).to(memory_format=torch.channels_last), "2x3x5x5"),
        (lambda: nn.utils.parametrizations.spectral_norm(nn.Linear(3, 3)), "4x3"),
        (lambda: nn.TransformerEncoderLayer(4, 2, 8).eval().requires_grad_(False), "5x2x4"),
        (lambda: nn.LazyLinear(2), ()),
    ],
)
def test_unusual_but_correct_models(factory, inputs):
    assert failed(factory, inputs=inputs) == set()


class Graph(nn.Linear):
    def forward(self, nodes, adjacency):
        return adjacency.to_dense() @ super().forward(nodes)


def test_a_sparse_input():
    assert failed(lambda: (Graph(3, 2), (torch.randn(5, 3), torch.rand(5, 5).to_sparse()))) == set()


class SteeperWhenCompiled(nn.Linear):
    def forward(self, x):
        h = super().forward(x)
        return h + (h - h.detach()) if torch.compiler.is_compiling() else h


class ShiftsWhenCompiled(nn.Linear):
    def forward(self, x):
        return super().forward(x) + (1 if torch.compiler.is_compiling() else 0)


@pytest.mark.skipif(torch.__version__ < "2.5", reason="needs torch.compiler.is_compiling")
@pytest.mark.parametrize(
    ("layer", "cases"),
    [
        (nn.Linear, set()),
        (SteeperWhenCompiled, {"compiled-gradients-match"}),
        (ShiftsWhenCompiled, {"compiled-outputs-match", "exported-outputs-match"}),
    ],
)
def test_compilers_are_compared_with_eager_mode(layer, cases):
    results = nncompat.check(
        lambda: layer(4, 2), inputs="3x4", targets=["torch:compile", "torch:export"]
    )
    assert {cell.case for cell in results.cells if cell.status != "pass"} == cases
    assert len(results.cells) == 3


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.used, self.hidden = nn.Linear(4, 4), [nn.Linear(4, 4)]

    def forward(self, x):
        return self.hidden[0](self.used(x))


def test_a_bug_in_a_repeated_block_is_one_finding():
    def factory():
        return nn.Sequential(*(Block() for _ in range(12))), (torch.randn(3, 4),)

    (finding,) = nncompat.check(factory, targets="torch:cpu").findings
    assert finding.module == "*.hidden"
    assert finding.message.endswith("(and likewise in 11 more layers)")


@pytest.mark.parametrize(
    ("fields", "is_stale"),
    [
        ('case = "script-runs-on-cuda"', False),
        ('case = "same-results"', False),
        ('case = "source-parses"', False),
        ('target = "torch:scan"', False),
        ('case = "model-builds"', True),
        ('case = "model-bilds"', True),
    ],
)
def test_a_waiver_for_another_command_is_not_stale(fields, is_stale, tmp_path, monkeypatch):
    waiver = f'[[tool.nncompat.waivers]]\n{fields}\nreason = "It is meant."'
    (tmp_path / "pyproject.toml").write_text(waiver)
    monkeypatch.chdir(tmp_path)
    results = nncompat.check(Block, targets="torch:cpu", keyword="model-builds")
    assert bool(results.warnings) == is_stale


class Uninitialised(nn.Linear):
    def forward(self, x):
        return super().forward(x) + torch.empty(2)


@pytest.mark.parametrize(("width", "status"), [(2, "blocked"), (5, "pass")])
def test_saving_is_judged_even_if_the_model_does_not_run_but_never_by_chance(width, status):
    def factory():
        return Uninitialised(2, 2), (torch.ones(3, width),)

    results = nncompat.check(factory, targets="torch:cpu", keyword="save-and-load")
    assert (results.cells[-1].case, results.cells[-1].status) == ("save-and-load", status)


def test_a_missing_package_is_named_in_the_fix():
    results = nncompat.check(lambda: __import__("absent_package"), targets="torch:cpu")
    assert [finding.fix for finding in results.findings] == [
        "Install absent_package here, or correct the import."
    ]
