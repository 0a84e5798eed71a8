"""`nncompat check` on users' PyTorch code: the forms of MODEL, bad ones, and waivers."""

import re
import shlex
import tomllib

import numpy as np
import pytest

import nncompat
from nncompat.frameworks.torch import TorchFramework

pytestmark = pytest.mark.usefixtures("torch")

MODELS = """
import ctypes, os, sys, time
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Linear(4, 2)

    def forward(self, x, scale=1):
        return self.body(x) * scale

class WithHeads(Net):
    def __init__(self):
        super().__init__()
        self.aux = nn.Linear(4, 2)
        self.spare = nn.Linear(4, 3)

def good():
    return Net(), (torch.randn(3, 4),), {"scale": 2}

def heads():
    return WithHeads(), (torch.randn(3, 4),)
"""
BUILDS = ("-k", "model-builds")


def test_every_form_of_model(project):
    project.write("pkg/__init__.py", "")
    project.write("pkg/nets.py", MODELS)
    project.write(
        "pkg/my zoo.py",
        "from .nets import *",
        "zoo = {'class': Net, 'function': lambda: (torch.tanh, (torch.ones(2),)), 7: good}",
    )
    np.save(project.folder / "x.npy", np.ones((2, 4)))
    code, output = project.run(
        "check", "pkg.nets:good", "pkg/my zoo.py:zoo", "-k", "model-runs", "--input", "x.npy"
    )
    assert code == 0, output
    passed = {cell["subject"] for cell in project.results["cells"] if cell["status"] == "pass"}
    assert passed == {
        "pkg.nets:good",
        *(f"pkg/my zoo.py:zoo[{k}]" for k in ("class", "function", 7)),
    }
    assert list(project.results["targets"]) == ["torch:cpu", "torch:cuda", "torch:cuda-sim"]


def test_a_bad_factory_fails_alone_and_says_why(project):
    bad = """
        def raises(): raise OSError("no checkpoint")
        def hangs(): time.sleep(99)
        zoo = {
            "raises": raises, "exits": sys.exit, "segfaults": lambda: ctypes.string_at(0),
            "hangs": hangs, "tensor": lambda: (Net(), torch.ones(3, 4)), "nothing": lambda: None,
            "needs": lambda config: 0, "instance": Net(), "good": good,
        }
    """
    project.write("m.py", MODELS, bad)
    project.write("broken.py", "import torch\nimport not_installed")
    arguments = "-k", "model-runs", "-t", "torch:cpu", "--timeout", 3
    assert project.run("check", "m.py:zoo", "broken.py:make", *arguments)[0] == 1
    cells = [c for c in project.results["cells"] if c["case"] == "model-builds"]
    found = {c["subject"].split("[")[-1]: (c["status"], c["findings"][0]["message"]) for c in cells}
    expected = {
        "raises]": ("fail", "OSError: no checkpoint"),
        "exits]": ("crash", "exits"),
        "segfaults]": ("crash", "signal 11"),
        "hangs]": ("timeout", "3 s"),
        "tensor]": ("fail", r"returned \(Net, Tensor\).*\(model, \(x,\)\)"),
        "nothing]": ("fail", "returned NoneType"),
        "needs]": ("fail", "config"),
        "instance]": ("fail", "is a Net, not a function"),
        "broken.py:make": ("fail", "No module named 'not_installed'"),
    }
    assert found.keys() == expected.keys()
    for name, (status, message) in expected.items():
        assert found[name][0] == status
        assert re.search(message, found[name][1])
    later = {
        c["subject"]: c["status"] for c in project.results["cells"] if c["case"] == "model-runs"
    }
    assert later.pop("m.py:zoo[good]") == "pass"
    assert set(later.values()) == {"blocked"}


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("m.py", "as in m.py:make_model"),
        ("m.py:god", "m.py has no god; it defines good"),
        ("other.py:good", "there is no file other.py"),
        ("no.such.module:good", "there is no module named no.such.module"),
        ("syntax.py:good", "cannot be read"),
    ],
)
def test_a_model_that_cannot_be_found_exits_with_2(project, model, message):
    project.write("m.py", "def good(): pass")
    project.write("syntax.py", "x.cuda(async=True)")
    code, output = project.run("check", model)
    assert (code, message in output) == (2, True), output


def test_one_module_cannot_hide_the_bug_of_another(project):
    project.write("a/model.py", MODELS, "import numpy\nnumpy.float = float")
    project.write("b/model.py", MODELS, "import numpy\ndef old(): return numpy.float, good()")
    project.run("check", "a/model.py:good", "b/model.py:old", "-j", 1, "-t", "torch:cpu", *BUILDS)
    assert [cell["status"] for cell in project.results["cells"]] == ["pass", "fail"]


def test_a_model_on_another_frameworks_target_has_not_passed(project):
    project.write("m.py", MODELS)
    code, output = project.run("check", "m.py:good", "-t", "reference:numpy")
    assert (code, "nothing was judged" in output) == (1, True)


def test_waivers_from_finding_to_stale(project):
    project.write("m.py", MODELS)
    settings = "[tool.nncompat]\nmodels = ['m.py:heads']\ntargets = ['torch:cpu']\n"
    project.write("pyproject.toml", settings)
    code, output = project.run("check")
    cell = project.cells()["parameters-get-gradients"]
    assert (code, [finding["module"] for finding in cell["findings"]]) == (1, ["aux", "spare"])
    assert project.run(*shlex.split(cell["rerun"])[1:])[0] == 1
    assert project.statuses() == {"parameters-get-gradients": "fail"}

    aux, spare = re.findall(r" +\[\[tool.*?Say why\.\n", output, re.DOTALL)
    project.write("pyproject.toml", settings, aux)
    code, output = project.run("check")
    assert (code, "reason" in output) == (2, True)

    aux, spare = (waiver.replace('""', '"For the ablation."') for waiver in (aux, spare))
    project.write("pyproject.toml", settings, aux)
    assert project.run("check", "-k", "parameters-get")[0] == 1

    typo = aux.replace("parameters-get", "parameter-get")
    project.write("pyproject.toml", "\ufeff" + settings, aux, spare, typo)
    assert project.run("check")[0] == 0
    assert project.cells()["parameters-get-gradients"]["reason"] == "waived: For the ablation."
    (warning,) = project.results["warnings"]
    assert "no longer matches" in warning
    assert "parameter-get" in warning


def test_settings_are_found_from_a_subfolder(project, monkeypatch):
    project.write("m.py", MODELS)
    project.write("pyproject.toml", "[tool.nncompat]\nmodels = ['m.py:good']")
    monkeypatch.chdir(project.write("docs/index.md", "").parent)
    (cell,) = nncompat.check(targets="torch:cpu", keyword="model-builds").cells
    assert (cell.subject, cell.status) == ("m.py:good", "pass")
    assert cell.rerun.startswith(f"cd {project.folder} && nncompat check")


def test_the_waiver_to_paste_is_valid_toml_for_any_name():
    from nncompat.settings import Waiver, waiver_for

    cell = nncompat.Cell(
        case="a", subject='C:\\zoo.py:z["é"]', target="t:b", status=nncompat.Status.FAIL
    )
    finding = nncompat.Finding(kind="k", message="m", module="layers.0")
    (fields,) = tomllib.loads(waiver_for(cell, finding))["tool"]["nncompat"]["waivers"]
    waiver = Waiver(**fields | {"reason": "It is meant."})
    assert waiver.covers(cell, finding)
    assert not waiver.covers(cell, nncompat.Finding(kind="k", message="m", module="layers.01"))


def test_a_script_without_a_main_guard_is_not_run_again(project):
    project.write("m.py", MODELS)
    script = "import nncompat\nprint('ok', nncompat.check('m.py:good', keyword='model-runs').ok)"
    assert project.python(project.write("script.py", script)) == "ok True\n"


def test_threads_keep_to_a_share_of_the_cores_and_to_the_users_own_limit(torch):
    before = torch.get_num_threads()
    framework, seen = TorchFramework("cpu"), []
    try:
        for own in 6, 4:
            torch.set_num_threads(own)
            for share in 2, 8, 1:
                framework.limit_threads(share)
                seen.append(torch.get_num_threads())
    finally:
        torch.set_num_threads(before)
    assert seen == [2, 6, 1, 2, 4, 1]
