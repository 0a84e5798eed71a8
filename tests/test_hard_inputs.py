"""Damaged, oversized and oddly saved files, and round trips of what is stored."""

import io
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nncompat import Cell, Finding, LayerError, Results, UsageError, inputs
from nncompat.settings import load_settings

VALUES = np.arange(6.0).reshape(2, 3)
SETTINGS = '[tool.nncompat]\nmodels = ["é.py:a"]\n'


@pytest.mark.skipif(sys.platform != "linux", reason="The caps are Linux's.")
@pytest.mark.parametrize("reader", ["t7", "saved_model", "results"])
def test_a_damaged_file_is_read_or_refused_in_little_time_and_memory(project, reader):
    read, refused = map(int, project.python(Path(__file__).with_name("fuzzing.py"), reader).split())
    assert min(read, refused) > 5


text = st.text(st.sampled_from('a é<"\\\n\r\0\x1b\u2028\udc80\U0001f600'), max_size=5)
layers = st.builds(LayerError, layer=text, error=st.floats(), tolerance=st.floats(0, 1))
findings = st.builds(Finding, kind=text, message=text, file=text, layers=st.lists(layers))
cells = st.builds(Cell, case=text, subject=text, target=text, findings=st.lists(findings))


@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(st.builds(Results, cells=st.lists(cells), environment=st.dictionaries(text, text)))
def test_any_results_survive_a_round_trip(tmp_path_factory, results):
    (path := tmp_path_factory.getbasetemp() / "results.json").write_bytes(results.to_json())
    assert Results.read(path) == results


def saved(*arrays, save=np.save):
    file = io.BytesIO()
    for array in arrays:
        save(file, array)
    return file.getvalue()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "data",
    [
        saved(np.asfortranarray(VALUES)),
        saved(VALUES.astype(">f2")),
        saved(VALUES).replace(b"(2, 3), }  ", b"(2L, 3L), }"),
    ],
    ids=["by columns", "big-endian", "Python 2"],
)
def test_an_array_reads_the_same_however_it_was_saved(tmp_path, data):
    (path := tmp_path / "my é batch.NPY").write_bytes(data)
    values = inputs.make(str(path), "float32", range(2), None)
    assert (values.tolist(), values.dtype) == (VALUES.tolist(), np.float32)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (saved(VALUES).replace(b"\n", b"\r\n"), "line ends were changed"),
        (saved(VALUES, VALUES), "holds several"),
        (saved(VALUES)[:-1], "not a readable"),
        (saved(VALUES, save=np.savez), "as numpy.save writes"),
        (saved(VALUES[:0]), "from 1 to"),
        (saved(np.array(["a"])), "not numbers"),
    ],
    ids=["CRLF", "two", "cut", "zipped", "empty", "text"],
)
def test_what_is_not_one_whole_array_is_refused(tmp_path, data, message):
    (path := tmp_path / "x.npy").write_bytes(data)
    with pytest.raises(UsageError, match=rf"x\.npy.*{message}"):
        inputs.validate(str(path))


@pytest.mark.parametrize("spec", ["9" * 5000, "x".join("1" * 70)], ids=["digits", "dimensions"])
def test_an_absurd_shape_is_refused(spec):
    with pytest.raises(UsageError, match="is not like"):
        inputs.validate(spec)


def test_a_pasted_waiver_asks_for_its_reason(tmp_path):
    (tmp_path / "pyproject.toml").write_text('[[tool.nncompat.waivers]]\nreason = " "')
    with pytest.raises(UsageError, match=r"say why the finding is intended.*waivers\[0\]"):
        load_settings(tmp_path)


def test_a_pytorch_checkpoint_is_told_what_a_model_is(project):
    project.write("model.pt", "PK")
    code, output = project.run("check", "model.pt")
    assert (code, "a MODEL is file.py:name" in output) == (2, True)


def test_settings_may_have_a_byte_order_mark_and_crlf(tmp_path):
    (tmp_path / "pyproject.toml").write_text(SETTINGS, "utf-8-sig", newline="\r\n")
    assert load_settings(tmp_path)[0].models == ("é.py:a",)


@pytest.mark.parametrize(
    "data",
    [SETTINGS.encode("utf-16"), SETTINGS.encode("cp1252"), b"a = " + b"[" * 9999],
    ids=["UTF-16", "Windows", "deep"],
)
def test_unreadable_settings_are_named(tmp_path, data):
    (tmp_path / "pyproject.toml").write_bytes(data)
    with pytest.raises(UsageError, match=r"pyproject\.toml cannot be read"):
        load_settings(tmp_path)
