"""A large model is copied and its batch is cut, and no cell is any the wiser."""

import gc
import sys
from collections import Counter

import pytest

import nncompat
from nncompat.frameworks import torch as adapter
from support import DATA

torch = pytest.importorskip("torch")
nn, randn = torch.nn, torch.randn


TARGET = "torch:cuda-sim" if torch.__version__ >= "2.5" else "torch:cpu"


def cells(factory):
    results = nncompat.check(factory, targets=TARGET)
    return {
        (cell.case, cell.target): (cell.status, [(f.message, f.line) for f in cell.findings])
        for cell in results.cells
    }


def test_a_large_model_is_built_a_few_times_and_mostly_run_on_two_samples():
    builds, batches = [], Counter()

    def make():
        builds.append(None)
        return nn.Linear(512, 512), (randn(8, 512),)

    with nn.modules.module.register_module_forward_pre_hook(
        lambda _, args: batches.update([len(args[0])])
    ):
        assert nncompat.check(make, targets="torch:cpu").ok
    assert len(builds) < 15
    assert batches[2] > batches[8]


class WrongInDoubleOnAPair(nn.Linear):
    def forward(self, x):
        assert len(x) != 2 or x.dtype != torch.float64
        return super().forward(x)


@pytest.mark.parametrize(("samples", "status"), [(8, "pass"), (2, "fail")])
def test_what_fails_only_on_a_cut_batch_is_no_finding(samples, status):
    found = cells(lambda: (WrongInDoubleOnAPair(512, 512), (randn(samples, 512),)))
    assert found["runs-in-float64", TARGET][0] == status


class PositivesOnly(nn.Linear):
    def __init__(self):
        super().__init__(512, 512)
        self.anchor = randn(512)

    def forward(self, x, labels):
        return ((super().forward(x) - self.anchor.to(x)).square().mean(1) * labels).sum()


def test_a_bug_that_only_the_middle_of_the_batch_shows_is_found():
    found = cells(lambda: (PositivesOnly(), (randn(4, 512), torch.tensor([0, 1, 1, 0]))))
    assert found["checkpoint-restores-the-model", TARGET][0] == "fail"


def test_no_copy_outlives_a_check():
    def weights():
        gc.collect()
        return sum(type(o) is torch.Tensor and o.numel() == 513 * 512 for o in gc.get_objects())

    nncompat.check(lambda: nn.Linear(512, 513), keyword="model-builds")
    assert weights() == 0


def test_a_case_that_declares_no_shortcut_gets_the_factory_and_the_whole_batch(monkeypatch):
    builds = []

    def make():
        builds.append(None)
        return nn.Linear(512, 512), (randn(8, 512),)

    @nncompat.case(kind="api", source="", fix="", any_model=True)
    def own(trial):
        """Each build is a call."""
        trial.build()
        before = len(builds)
        trial.expect(len(trial.build().args[0]) == 8 and len(builds) == before + 1, "it is not")

    monkeypatch.setitem(nncompat.registry.cases(), "own", own)
    results = nncompat.check(make, targets="torch:cpu", keyword="own or model-builds")
    assert {cell.case: cell.status for cell in results.cells}["own"] == "pass"


def recalling(monkeypatch, experiment, make, **options):
    """What `experiment` gives each of two cases."""
    found = []

    def own(trial):
        """It recalls."""
        found.append(trial.recall(experiment))
        trial.expect(True, "")

    for name in "own-1", "own-2":
        declare = nncompat.case(id=name, kind="api", source="", fix="", any_model=True, **options)
        monkeypatch.setitem(nncompat.registry.cases(), name, declare(own))
    results = nncompat.check(make, targets=TARGET, keyword="own-1 or own-2")
    return found, [cell.status for cell in results.cells]


def large():
    return nn.Linear(512, 512), (randn(8, 512),)


FIRST_DRAW = torch.rand((), generator=torch.Generator().manual_seed(0)).item()


def sampling(trial):
    return len(trial.build().args[0]), torch.rand(()).item(), object()


def test_cases_share_one_run_of_an_experiment_on_the_whole_batch(monkeypatch):
    (first, second), _ = recalling(monkeypatch, sampling, large, shortcuts=["copy", "two samples"])
    assert first is second
    assert first[:2] == (8, FIRST_DRAW)


@pytest.mark.parametrize(
    ("make", "shortcuts"), [(large, []), (lambda: (nn.Linear(6, 6), (randn(8, 6),)), ["copy"])]
)
def test_without_the_shortcut_each_case_runs_it_with_that_seed(monkeypatch, make, shortcuts):
    (first, second), _ = recalling(monkeypatch, sampling, make, shortcuts=shortcuts)
    assert first is not second
    assert first[1] == second[1] == FIRST_DRAW


def mixes_devices(trial):
    torch.ones(2, device="cuda") + torch.ones(2)


@pytest.mark.parametrize("experiment", [lambda trial: trial.expect(False, "no"), mixes_devices])
def test_an_experiment_that_goes_wrong_passes_in_no_cell(monkeypatch, experiment):
    assert recalling(monkeypatch, experiment, large, shortcuts=["copy"])[1] == ["fail", "blocked"]


class FreezesItself(nn.Linear):
    def forward(self, x):
        self.bias.requires_grad_(False)
        return super().forward(x)


def test_a_weight_that_the_first_step_leaves_out_is_not_taken_to_be_trained():
    found = cells(lambda: (FreezesItself(512, 512), (randn(2, 512),)))
    assert found["parameters-get-gradients", TARGET][0] in ("fail", "blocked")


@pytest.mark.parametrize("path", sorted(DATA.glob("bugs/*.py")), ids=lambda path: path.stem)
def test_the_corpus_has_the_same_cells_with_shortcuts(path, monkeypatch):
    def checked():
        monkeypatch.delitem(sys.modules, path.stem, raising=False)
        monkeypatch.syspath_prepend(path.parent)
        module = __import__(path.stem)
        return cells(getattr(module, "buggy", module.fixed))

    expected = checked()
    monkeypatch.setattr(adapter, "_LARGE", 0)
    assert checked() == expected
