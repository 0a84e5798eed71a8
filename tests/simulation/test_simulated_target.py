"""`torch:cuda-sim` in `check` and in pytest."""

from contextlib import suppress
from types import SimpleNamespace

import pytest

import nncompat

SIMULATED = "torch:cuda-sim"
MODELS = """
    import torch
    from torch import nn

    DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

    class Net(nn.Linear):
        def forward(self, x):
            return super().forward(x) + torch.ones(2, device=DEVICE)

    def make():
        return Net(2, 2), (torch.randn(3, 2),)
"""


def failures(torch, forward, keyword=None, args=None):
    class Net(torch.nn.Linear):
        pass

    Net.forward, globals()["Net"], Net.__qualname__ = forward, Net, "Net"
    factory = lambda: (Net(2, 2), args or (torch.randn(3, 2),))  # noqa: E731
    results = nncompat.check(factory, targets=SIMULATED, keyword=keyword)
    return [(cause.cells[0].case, cause.finding.kind) for cause in results.causes()]


def test_a_stray_tensor_hides_no_other_bug(torch):
    def forward(self, x):
        y = x @ self.weight + self.bias + torch.zeros(2, dtype=x.dtype)
        if self.training:
            y = y * torch.ones(2, dtype=x.dtype)
        return y.masked_fill(y > 9, -1e9)

    assert failures(torch, forward) == [
        ("model-runs", "device"),
        ("forward-uses-registered-weights", "device"),
        ("runs-in-float16", "dtype"),
    ]


def test_a_cache_that_does_not_move(torch):
    def forward(self, x):
        if not hasattr(self, "ramp"):
            self.ramp = torch.arange(2, device=x.device)
        return x @ self.weight + self.bias + self.ramp

    assert failures(torch, forward, "move") == [("model-moves-after-use", "device")]


def test_an_output_that_is_left_on_the_cpu(torch):
    def forward(self, x):
        outputs = torch.zeros(len(x), 2, dtype=x.dtype)
        outputs[:] = x @ self.weight + self.bias
        return outputs

    case = "outputs-stay-on-the-device"
    assert failures(torch, forward, case) == [(case, "device")]
    assert failures(torch, lambda self, x: (x @ self.weight + self.bias).cpu(), case) == []


def checked(factory, keyword):
    return nncompat.check(factory, targets=SIMULATED, keyword=keyword)


def test_a_frozen_output_on_the_cpu_is_not_judged(torch):
    def collect(x):
        return torch.zeros(x.shape).copy_(x)

    for function, status in {collect: "n/a", torch.sin: "pass"}.items():
        results = checked(lambda f=function: (f, (torch.ones(2),)), "outputs-stay")
        assert results.cells[-1].status == status


def test_what_was_not_fully_judged_is_a_warning(torch):
    def traced():
        return torch.jit.trace(torch.nn.Linear(2, 2), torch.ones(2)), (torch.ones(2),)

    (warning,) = checked(traced, "model-runs").warnings
    assert warning.startswith("traced on torch:cuda-sim: TorchScript ran")


def test_a_real_gpu_gets_no_made_up_index_that_the_cpu_refuses(torch, monkeypatch):
    from nncompat_cases.pytorch import _invented

    refused_on_the_device = []

    class Bags(torch.nn.EmbeddingBag):
        def forward(self, ids, offsets):
            try:
                return super().forward(ids, offsets)
            except (RuntimeError, IndexError):
                refused_on_the_device.append(ids.is_cuda)
                raise

    def factory():
        return Bags(9, 2), (torch.arange(9), torch.tensor([0, 2, 6]))

    for is_real in (False, True):
        monkeypatch.setattr(_invented, "session", SimpleNamespace(active=not is_real))
        refused_on_the_device.clear()
        assert checked(factory, "batch-size-is-free").findings == []
        assert set(refused_on_the_device) == {not is_real}


def test_an_initial_state_must_be_contiguous_but_is_given_so(torch):
    class Turning(torch.nn.GRU):
        def forward(self, x, state):
            return super().forward(x, state.transpose(0, 1))

    def factory(kind):
        return lambda: (kind(3, 4, 2), (torch.randn(5, 2, 3), torch.randn(2, 2, 4)))

    assert checked(factory(torch.nn.GRU), "input-layout").cells[-1].status == "pass"
    (finding,) = checked(factory(Turning), "model-runs").findings
    assert "hx is not contiguous" in finding.message


def test_what_only_a_cuda_build_has_is_not_judged(torch):
    def gathering():
        return lambda x: torch.nn.parallel.comm.gather([x], 0, "cpu"), (torch.ones(2),)

    assert checked(gathering, "model-runs").cells[-1].status == "n/a"


def test_a_branch_for_cuda_that_computes_something_else(torch):
    def forward(self, x):
        return x @ (self.weight.T if x.is_cuda else self.weight) + self.bias

    assert failures(torch, forward, "move") == [("moved-model-matches", "device")]


def test_lengths_that_go_straight_into_packing_stay_on_the_cpu(torch):
    class Encoder(torch.nn.GRU):
        def forward(self, x, lengths):
            packed = torch.nn.utils.rnn.pack_padded_sequence(x, lengths, enforce_sorted=False)
            return super().forward(packed)[1]

    def factory():
        return Encoder(2, 2), (torch.randn(4, 3, 2), torch.tensor([4, 2, 3]))

    assert nncompat.check(factory, targets=SIMULATED, keyword="move or beyond").ok


def test_what_cannot_move_or_be_simulated_is_not_judged(torch):
    weight = torch.ones(2, 2)

    def graphed(x):
        return torch.cuda.CUDAGraph() if x.is_cuda else x

    for model, reason in (lambda x: x @ weight, "from outside"), (graphed, "cannot be simulated"):
        factory = lambda model=model: (model, (torch.ones(3, 2),))  # noqa: E731
        results = nncompat.check(factory, targets=SIMULATED, keyword="model-runs")
        assert [(cell.status, reason in cell.reason) for cell in results.cells] == [("n/a", True)]


def test_a_refusal_that_the_model_catches_is_no_pass(torch):
    def graphed_if_possible(x):
        with suppress(RuntimeError):
            if x.is_cuda:
                torch.cuda.CUDAGraph()
        return x + 1

    def factory():
        return graphed_if_possible, (torch.ones(3, 2),)

    (cell,) = nncompat.check(factory, targets=SIMULATED, keyword="model-runs").cells
    assert (cell.status, cell.reason) == ("n/a", "a CUDA graph cannot be simulated")


def test_a_worker_imports_the_module_on_the_simulated_machine(project):
    project.write("models.py", MODELS)
    code, output = project.run("check", "-j", 1, "-k", "model-runs or can-stay", "models.py:make")
    statuses = {(c["case"], c["target"]): c["status"] for c in project.results["cells"]}
    assert statuses["model-runs", "torch:cpu"] == statuses["model-runs", SIMULATED] == "pass"
    assert (code, statuses["model-can-stay-on-the-cpu", SIMULATED]) == (1, "fail")
    assert "models.py:9" in output


def test_a_module_that_imports_only_with_a_gpu(project):
    project.write("models.py", MODELS, "ONE = torch.ones(1).cuda()\nzoo = {'a': make, 'b': make}")
    assert project.run("check", "-t", SIMULATED, "-k", "model-runs", "models.py:zoo")[0] == 0
    assert set(project.cells("subject")) == {"models.py:zoo[a]", "models.py:zoo[b]"}


def test_simulated_cells_leave_other_tests_without_a_gpu(pytester):
    pytester.makepyfile(
        library="""
        import functools, torch
        AT_IMPORT = torch.cuda.is_available()

        @functools.lru_cache
        def has_gpu():
            return torch.cuda.is_available()
        """,
        test_models="""
        import nncompat, pytest, torch

        def make():
            import library
            assert library.has_gpu()
            return torch.nn.Linear(2, 2), (torch.ones(3, 2),)

        @nncompat.parametrize_with_checks(make, targets="torch:cuda-sim")
        def test_model(check):
            check()

        @pytest.mark.nncompat_targets("torch:cuda-sim")
        def test_own(nncompat_target):
            assert torch.ones(1, device=nncompat_target.device).is_cuda

        def test_later():
            import library
            assert not (library.has_gpu() or library.AT_IMPORT or torch.cuda.is_available())
        """,
    )
    pytester.runpytest_subprocess("-k", "model-runs- or own or later").assert_outcomes(passed=4)


SUITE = """
    import pytest, torch
    from conftest import HAS_GPU

    needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="no GPU")

    @needs_gpu
    def test_right():
        with pytest.raises(RuntimeError):
            torch.ones(2).cuda().sin() + torch.ones(2)

    @needs_gpu
    def test_wrong():
        with pytest.raises(RuntimeError):
            torch.cuda.CUDAGraph()
        torch.ones(2).cuda() + torch.ones(2)

    @needs_gpu
    def test_graph():
        torch.cuda.CUDAGraph()

    def test_on_the_cpu():
        assert torch.ones(1).sum() == 1
"""


@pytest.mark.parametrize("options", [(), ("-n", "1")], ids=["alone", "xdist"])
def test_an_existing_suite_runs_its_gpu_tests(pytester, options):
    pytester.makeconftest("import torch\nHAS_GPU = torch.cuda.is_available()")
    pytester.makepyfile(test_suite=SUITE, test_kernels="import flash_attn")
    result = pytester.runpytest_subprocess("--nncompat-simulate-cuda", *options)
    result.assert_outcomes(passed=2, failed=1, skipped=2)
    result.stdout.fnmatch_lines(["Not judged: a CUDA graph*", "2 of 3 tests used the device."])


def test_a_suite_that_never_uses_the_device_has_not_passed(pytester):
    pytester.makepyfile("def test_nothing():\n    assert len('a') == 1")
    assert pytester.runpytest_subprocess("--nncompat-simulate-cuda").ret == 1
