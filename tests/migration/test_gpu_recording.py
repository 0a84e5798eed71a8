"""A recording that kept its tensors on a GPU, replayed without one."""

import pytest

from nncompat.migration import devices
from nncompat.migration.recording import Recording
from support import DATA

SAMPLE = DATA / "formats" / "recording-2.rec"
SOURCE = (DATA / "migration" / "gpu.py").read_text("utf-8")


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
    assert ranking.has_ties()
    assert ranking.picks_equal_values(picked, [1, 2], 99)
    assert not ranking.picks_equal_values(picked, [2, 2], 99)
    assert not Ranking("torch.Tensor.topk", (values, 1, 0), {}).has_ties()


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
