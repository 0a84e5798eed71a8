"""A recording that kept its tensors on a GPU, replayed without one."""

import subprocess
import sys

import pytest

from nncompat.migration import devices
from nncompat.migration.recording import Recording
from support import DATA

SAMPLE = DATA / "formats" / "recording-2.rec"
SOURCE = (DATA / "migration" / "sample.py").read_text("utf-8")


def test_format_2_opens():
    recording = Recording(SAMPLE)
    recording.check()
    assert recording.used_gpu
    assert {"cuda": "float16"} in [call.autocast for call in recording.manifest.calls]


def test_nothing_that_a_gpu_does_is_a_finding(project, torch):
    if torch.__version__ < "2.5":
        pytest.skip("CUDA is not simulated in this release")
    project.environment["CUDA_VISIBLE_DEVICES"] = ""
    code, output = project.run("replay", "-t", "torch:cpu", "-t", "torch:cuda-sim", SAMPLE)
    assert (code, "only a GPU has a kernel" in output) == (0, True)
    assert {(cell["status"], *cell["findings"]) for cell in project.results["cells"]} == {("pass",)}

    project.write("right.py", SOURCE)
    project.write("wrong.py", SOURCE.replace("F.relu(", "1.002 * F.relu("))  # As small as TF32.
    project.write("both.py", "import right, wrong", "ALL = dict(a=right.Reader, b=wrong.Reader)")
    project.run("replay", SAMPLE, "both.py:ALL")
    cells = project.results["cells"]
    assert {cell["target"] for cell in cells} == {"torch:cuda-sim"}
    assert [cell["status"] for cell in cells] == [*["pass"] * 4, "fail", "blocked"]


def test_only_an_equal_value_may_be_picked_instead(torch):
    from nncompat.migration.choices import Ranking

    values = torch.tensor([[5.0, 5.0, 1.0], [0.0, 2.0, 2.0]])
    ranking, picked = Ranking("torch.max", (values,), {"dim": 1}), torch.tensor([0, 1])
    assert ranking.ties().tolist() == [1, 1, 0, 2, 3, 3]
    assert ranking.picks_equal_values(picked, [1, 2], 99)
    assert not ranking.picks_equal_values(picked, [2, 2], 99)
    assert len(set(Ranking("torch.Tensor.topk", (values, 1, 0), {}).ties())) == 6


def test_only_a_repeated_index_leaves_a_write_open(torch):
    from nncompat.migration.choices import writes_twice

    for index, expected in ([0, 2], False), ([0, -3], True):
        args = torch.zeros(3), torch.tensor(index), torch.ones(2)
        assert writes_twice("operator.setitem", args, {}) is expected


def test_a_gpu_named_by_number_or_by_type_is_rehomed():
    call = {
        "operation": "torch.cuda.FloatTensor",
        "args": {"items": ["torch.cuda.LongTensor"]},
        "kwargs": {"items": {"device": 1, "pin_memory": True}},
    }
    assert devices.rehomed(call, on_host=True) == {
        "operation": "torch.FloatTensor",
        "args": {"items": ["torch.LongTensor"]},
        "kwargs": {"items": {"device": {"is": "device", "name": "cuda"}}},
    }


@pytest.fixture
def judge(torch):
    """The kinds of problem in the last such call of an H200's recording, and what is left out."""
    from nncompat.migration.benches import TargetBench
    from nncompat.migration.trials import Trial

    recording = Recording(DATA / "migration" / "kernels-2.11.0.rec")

    def run(operation, changed=None, **options):
        call = [each for each in recording.manifest.calls if each.operation == operation][-1]
        bench = TargetBench(recording.read, torch.device("cpu"), **options)
        trial = Trial(call, recording, bench)
        if changed:
            trial.outcome.results.update(changed(trial.outcome.results))
        return [problem.kind for problem in trial.problems()], trial

    return run


def test_without_a_gpu_any_commonest_value_is_a_mode(judge):
    assert judge("torch.Tensor.mode")[0] == []
    assert judge("torch.Tensor.mode", is_gpu=True)[0] == ["value"]


def test_a_rarer_value_is_no_mode(torch):
    from nncompat.migration.choices import Ranking

    ranking = Ranking("torch.mode", (torch.tensor([[0, 0, 1, 1, 2]]),), {})
    assert ranking.has_level_values(torch.tensor([0]), [1], 99)
    assert not ranking.has_level_values(torch.tensor([2]), [1], 99)
    assert not ranking.picks_equal_values(torch.tensor([4]), [3], 99)
    assert ranking.ties(by_count=True).tolist() == [1, 1, 1, 1, 0]


def test_without_a_gpu_an_undefined_cast_is_not_judged(judge):
    def otherwise(was):
        return {"result": was["result"] * 0}

    kinds, trial = judge("torch.Tensor.long", otherwise)
    assert (kinds, "do not fit" in trial.unjudged) == ([], True)
    assert judge("torch.Tensor.long", otherwise, is_gpu=True)[0] == ["value"]
    # Only some of these are too large for uint8, so the others tell.
    assert judge("torch.Tensor.to", otherwise)[0] == ["value"]


def test_only_floats_that_do_not_fit_are_undefined(torch):
    from nncompat.migration.choices import out_of_range

    floats = torch.tensor([-1, -0.9, 255.9, 256, float("nan")])
    assert out_of_range(floats, floats.byte()).tolist() == [True, False, False, True, True]
    assert out_of_range(floats, floats.bool()) is None
    assert out_of_range(floats.long(), floats.byte()) is None


def test_only_a_gpu_divides_an_integer_by_zero(judge):
    assert "by zero" in devices.only_a_gpu_can(judge("operator.floordiv")[1].outcome.error)
    assert not devices.only_a_gpu_can(ZeroDivisionError("division by zero"))


def test_lstsq_keeps_the_driver_of_a_gpu(judge):
    assert judge("torch.linalg.lstsq")[0] == []


def test_cudnns_attention_is_off_for_what_is_compared(torch):
    if not hasattr(torch.backends.cuda, "enable_cudnn_sdp"):
        pytest.skip("This release has no such kernel")
    code = (
        "from torch.backends import cuda; from nncompat.migration.recorder import precision;"
        "cuda.enable_cudnn_sdp(True); cuda.enable_math_sdp(False); precision.make_full();"
        "assert cuda.math_sdp_enabled() and not cuda.cudnn_sdp_enabled()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_an_overflow_is_alike_as_infinity_or_nan_but_not_as_a_number(torch):
    from nncompat.migration.differences import difference, seen, with_infinity_as_nan

    infinite, nan, finite = (
        with_infinity_as_nan(seen(torch.tensor([1, float(each)]), 9)) for each in ("inf", "nan", 2)
    )
    assert difference(infinite, nan) is None
    assert difference(infinite, finite).kind == "value"


PACKING = """
import torch
from torch import nn

class Net(nn.GRU):
    def forward(self, x, lengths):
        return super().forward(nn.utils.rnn.pack_padded_sequence(x, lengths))[1]

def make():
    device = "cuda" if torch.cuda.is_available() else "cpu"
    return Net(2, 2).to(device), (torch.randn(3, 2, 2, device=device), torch.tensor([3, 1]))
"""


def test_a_model_that_moves_itself_is_not_tried_on_the_hosts_inputs(project, torch):
    if torch.__version__ < "2.5":
        pytest.skip("CUDA is not simulated in this release")
    project.environment["CUDA_VISIBLE_DEVICES"] = ""
    project.write("net.py", PACKING)
    assert project.run("record", "--python", sys.executable, "-o", "rec", "net.py:make")[0] == 0
    assert project.run("replay", "-t", "torch:cuda-sim", "rec", "net.py:make")[0] == 0
