"""A rewrite keeps the behaviour, and every byte that it is not about."""

import json
import os
import random

import pytest

from nncompat.migration.rules import outcomes
from nncompat.migration.rules.probes import probes
from nncompat.migration.rules.table import rules
from nncompat.migration.scan.files import Job, Mode, scan_file
from nncompat.migration.scan.selection import Window
from scanning import fixed, found


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("x = np.float(np.int(1))  # é", "x = float(int(1))  # é"),
        ("é = 'é'; np.Inf", "é = 'é'; np.inf"),
        ("f'{np.Inf:.1f}'", "f'{np.inf:.1f}'"),
        ("y = 2 * (1 - (x.t() > 0))", "y = 2 * (~(x.t() > 0))"),
        ("(a.t().sum() + 1).data[0]", "(a.t().sum() + 1).item()"),
        ("it = iter(xs)\nit.next()", "it = iter(xs)\nnext(it)"),
        ("torch.linspace((0), (1))", "torch.linspace((0), (1), steps=100)"),
        ("torch.linspace(\n 0, 1,  # )\n)", "torch.linspace(\n 0, 1, steps=100  # )\n)"),
        ("torch.optim.Adam(p, betas=[0, 0.9])", "torch.optim.Adam(p, betas=[0.0, 0.9])"),
        ("x.backward(retain_variables=True)", "x.backward(retain_graph=True)"),
        ("print 'a, b', `1L`, 0755 # c", "print('a, b', repr(1), 0o755) # c"),
        ("if x: print 'a',\nprint", "if x: print('a', end=' ')\nprint()"),
        ("print '''a\nprint b''' % (c,\n d)", "print('''a\nprint b''' % (c,\n d))"),
        ("print 1\nprint('a')\nprint ('b'), 2", "print(1)\nprint('a')\nprint(('b'), 2)"),
        ("try: f()\nexcept (A, B), e: pass", "try: f()\nexcept (A, B) as e: pass"),
        ("raise E, \\\r\n  'a' % (b, c)\r\n", "raise E(\r\n  'a' % (b, c))\r\n"),
        ("x.cuda(0, async=True)", "x.cuda(0, non_blocking=True)"),
        ("if 1:\n\ts = '''\n\t'''\n        t = 1", "if 1:\n        s = '''\n\t'''\n        t = 1"),
    ],
)
def test_rewrites(old, new):
    assert fixed(old) == new


@pytest.mark.parametrize(
    "arguments",
    ["o, verbose=True", "o, verbose=True, ", "\n  o,\n  verbose=True,\n", "verbose=1, optimizer=o"],
)
def test_a_deleted_keyword_leaves_a_tidy_call(arguments):
    new = fixed(f"torch.optim.lr_scheduler.ReduceLROnPlateau({arguments})")
    assert new.partition("Plateau")[2] in ("(o)", "(o, )", "(\n  o,\n)", "(optimizer=o)")


@pytest.mark.parametrize(
    "code",
    [
        "F.grid_sample(a, b)",  # It may have been written for the new default.
        "torch.load(f)",  # Whether to run the file's code is for the user to say.
        "print(loss.data[0])",  # Only its name says that it is one number.
        "def f(float):\n    return np.float",
        "from numpy import Inf\nInf",
        "np.int  # nncompat: ignore",
        "if np.__version__ < '1.20':\n    np.Inf",
        "(1 -  # why\n x.eq(0))",
        "print 7 / 2",  # Python 3 would print another number.
        "raise E, 'a', traceback",
        "exec 'a'\nnp.int",
        "np.int\ndef broken(:",
        "x.backward(retain_variables=True, retain_graph=True)",
        "f'{np.Inf=}'",
        "print 1\nf(async=True)\ndef f(async=False): return async",
        "from tasks import submit\nsubmit(job, async=True)",
    ],
)
def test_what_is_not_sure_to_keep_the_behaviour_is_left(code):
    assert found(code)
    assert fixed(code) == code


def test_an_old_default_comes_back_when_the_code_is_known_to_predate_the_change():
    assert fixed("F.grid_sample(a, b)", start="1.2") == "F.grid_sample(a, b, align_corners=True)"
    assert fixed("F.grid_sample(a, b)", start="1.4") == "F.grid_sample(a, b)"


REWRITTEN = [p for p in probes().values() if fixed(p.code, start="1.0") != p.code]


@pytest.mark.parametrize("probe", REWRITTEN, ids=lambda probe: probe.id)
def test_a_rewritten_probe_gives_today_what_it_gave_on_the_oldest_release(probe, torch):
    old = probe.outcomes["1.0.0"]
    with torch.random.fork_rng([]):
        now = outcomes.run(fixed(probe.code, start="1.0"))
    if probe.id != "clip_grad_norm_old_name":  # Under either name, it now returns a tensor.
        assert now.get("value") == old.value
    assert "raises" not in now
    assert len(REWRITTEN) >= 20


def fix(path, mode=Mode.FIX):
    return scan_file(path, Job(Window.between(None, None), mode))


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "latin-1", "shift_jis"])
def test_encoding_and_line_ends_are_kept(tmp_path, encoding, newline):
    coding = "" if "utf" in encoding else f"# coding: {encoding}"
    word = "é" if encoding == "latin-1" else "表"
    text = newline.join([coding, "\f", f"print '{word}', np.int", "", f"x = '{word}', np.Inf"])
    path = tmp_path / "a.py"
    path.write_bytes(text.encode(encoding))
    path.chmod(0o751)
    fix(path)
    text = text.replace("print ", "print(").replace("np.int", "int)").replace("Inf", "inf")
    assert path.read_bytes() == text.encode(encoding)
    assert (path.stat().st_mode & 0o777, list(tmp_path.iterdir())) == (0o751, [path])


def notebook(*sources):
    cells = [
        {"cell_type": "code", "metadata": {}, "outputs": [{"text": source}], "source": source}
        for source in sources
    ]
    return {"cells": [{**cells[0], "cell_type": "markdown"}, *cells], "nbformat": 4}


@pytest.mark.parametrize(
    "layout", [{}, {"indent": 1, "ensure_ascii": False}, {"separators": (",", ":")}]
)
def test_a_notebook_changes_only_in_its_code(tmp_path, layout):
    sources = ["%time x = np.Inf\n", "!echo np.Inf é\n", "y = 'é', np.Inf"], "np.Inf\nlen?", []
    document = notebook(*sources, "%%bash\nnp.Inf")
    path = tmp_path / "a.ipynb"
    path.write_bytes(b"\xef\xbb\xbf" + json.dumps(document, **layout).encode())
    fix(path)
    document["cells"][1]["source"] = ["%time x = np.inf\n", "!echo np.Inf é\n", "y = 'é', np.inf"]
    document["cells"][2]["source"] = "np.inf\nlen?"
    assert path.read_bytes() == b"\xef\xbb\xbf" + json.dumps(document, **layout).encode()


def test_a_link_stays_a_link(tmp_path):
    (tmp_path / "real.py").write_text("np.int")
    (tmp_path / "link.py").symlink_to("real.py")
    fix(tmp_path / "link.py")
    assert ((tmp_path / "link.py").is_symlink(), (tmp_path / "real.py").read_text()) == (
        True,
        "int",
    )


@pytest.mark.parametrize("trouble", ["full disk", "read-only", "changed meanwhile"])
def test_a_file_that_cannot_be_rewritten_is_left_and_still_fails(tmp_path, monkeypatch, trouble):
    path = tmp_path / "a.py"
    path.write_text("np.int")

    def interfere(descriptor):
        if trouble == "full disk":
            raise OSError(28, "No space left on device")
        path.write_text("np.int # mine")

    monkeypatch.setattr(os, "fsync", interfere)
    path.chmod(0o444 if trouble == "read-only" else 0o644)
    scanned = fix(path)
    assert "was not rewritten" in scanned.error
    assert any(cell.status.fails for cell in scanned.cells)
    assert (path.read_text()[:6], list(tmp_path.iterdir())) == ("np.int", [path])


def test_no_mangled_file_makes_it_raise_or_stop_parsing(tmp_path):
    rng = random.Random(0)
    examples = [rule.example or probes()[rule.probe].code for rule in rules().values()]
    words = [word for example in examples for word in example.split()]
    words += ["\n", "\r", "\t", "*", "**", "'''", "\\\n", "\0", "%", "é", "(", ")", "[]", "()", ""]
    for _ in range(1500):
        parts = rng.choice(examples).split(" ")
        for _ in range(rng.randrange(3)):
            parts[rng.randrange(len(parts))] = rng.choice(words)
        data, name = " ".join(parts).encode(), rng.choice(["a.py", "a.ipynb"])
        if name == "a.ipynb":
            data = json.dumps(notebook(data.decode().splitlines(True))).encode()
        if rng.random() < 0.2:
            cut = rng.randrange(len(data) + 1)
            data = data[:cut] + rng.randbytes(1) + data[cut + 1 :]
        (path := tmp_path / name).write_bytes(data)
        before, after = fix(path, Mode.DIFF).cells[0], fix(path).cells[0]
        assert after.status == before.status, data
