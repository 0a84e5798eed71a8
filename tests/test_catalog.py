"""Every case passes where the framework is sound, and catches its fault."""

import pytest

from nncompat import reference, registry
from nncompat.cells import Session, run_cell
from nncompat.keys import CellKey
from nncompat.reference.storage import DOUBLE
from nncompat.results import Status
from nncompat.targets import Target

CASES = [case for case in registry.cases().values() if case.runs_on("reference", "numpy")]
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.id)


def cells(case, target):
    return [run_cell(CellKey(case.id, s, target), Session()) for s in case.subjects or [None]]


@each_case
def test_it_passes(case, backend):
    is_baseline = (case.id, backend) == ("model-parity", "numpy")
    for cell in cells(case, Target("reference", backend)):
        assert cell.status == ("n/a" if is_baseline else "pass"), cell


@each_case
def test_its_fault_breaks_just_the_backends_that_it_names(case, backend):
    if backend in (case.fault.backends or [backend]):
        found = cells(case, Target("reference", backend, legacy=True))
        assert {cell.status for cell in found} == {Status.KNOWN}, found
    else:
        with case.fault():
            broken = any(cell.status.fails for cell in cells(case, Target("reference", backend)))
        assert broken == (case.id == "seq2seq-trains")  # One of its four faults breaks them all.


ON_TORCH = [case for case in registry.cases().values() if case.runs_on("torch", "cpu")]
LIMITED = {"flatten-views[views]", "cast-keeps-sharing[views]", "masked-select-byte-mask"}


@pytest.mark.parametrize("case", ON_TORCH, ids=lambda case: case.id)
def test_it_holds_on_pytorch(case, torch):
    for cell in cells(case, Target("torch", "cpu")):
        allowed = ("pass", "known") if cell.label in LIMITED else ("pass",)
        # The transformer has no counter, alias or custom function to examine.
        assert cell.status in allowed or cell.label.endswith("[transformer]"), cell
        assert not cell.status.fails, cell


def test_a_device_without_float64_makes_cells_not_applicable(opencl, monkeypatch):
    device = reference.get_backend(opencl)
    monkeypatch.setattr(device, "dtypes", set(device.dtypes) - {DOUBLE})
    monkeypatch.setattr(device, "_kernels", {})  # Built again, with no mention of double.
    found = [cell for case in CASES for cell in cells(case, Target("reference", opencl))]
    skipped = {cell.case for cell in found if cell.status != "pass"}
    assert skipped == {"layer-parity", "model-parity", "cast-keeps-sharing"}
    assert {c.reason for c in found if c.case in skipped} == {"the opencl device has no float64"}
