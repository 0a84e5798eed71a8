"""A result that is bound to `_` is judged if the code may read it."""

import ast
import sys

import pytest

from nncompat.migration.recorder.discards import read_later
from nncompat.migration.recording import Recording

READ = [
    "v, _ = f()\nprint(_)",
    "v, _ = f()\n_ += 1",
    "v, _ = f()\nw, _ = g(_)",
    "v, _ = f()\nx[_] = 1",
    "v, _ = f()\nprint(f'{_}')",
    "v, _ = f()\nif c: _ = 0\nprint(_)",
    "v, _ = f()\nfor _ in xs: pass\nprint(_)",
    "v, _ = f()\nfor _ in xs: pass\nelse: print(_)",
    "v, _ = f()\n[_ for _ in _]",
    "v, _ = f()\ndef g(_=_): pass",
    "while c:\n  print(_)\n  v, _ = f()",
    "while c:\n  v, _ = f()\n  if v: break\n  _ = 0\nprint(_)",
    "try:\n  v, _ = f()\n  _ = g()\nexcept E:\n  print(_)",
    "def g(): return _\nv, _ = f()",
    "g = (_ for x in xs)\nv, _ = f()",
    "def g():\n  h = lambda: _\n  v, _ = f()",
    "def g():\n  global _\n  v, _ = f()\nprint(_)",
    "class A:\n  def g(self):\n    with c:\n      v, _ = f()\n    return _",
]
DISCARDED = [
    "v, _ = f()\ndel _",
    "print(_)\nv, _ = f()",
    "v, _ = f()\nw, _ = g()\nprint(_)",
    "v, _ = f()\nfor _ in xs: print(_)",
    "v, _ = f()\n[_ * 2 for _ in xs]",
    "v, _ = f()\nmap(lambda _: _ + 1, xs)",
    "v, _ = f()\ndef g():\n  _ = 1\n  return _",
    "def g():\n  v, _ = f()\ndef h():\n  return _('text')",
    "for x in xs:\n  v, _ = f()\n  for _ in xs: print(_)",
]


@pytest.mark.parametrize("source", READ + DISCARDED)
def test_an_underscore_is_discarded_only_if_no_read_can_see_it(source):
    read = {ast.unparse(node.value) for node in read_later(ast.parse(source))}
    assert ("f()" in read) == (source in READ)


def test_an_index_that_is_read_through_an_underscore_is_judged(project, torch, monkeypatch):
    from nncompat.migration.benches import TargetBench
    from nncompat.migration.trials import Trial

    script = ["import torch", "x = torch.ones(2, 5)", *["v, _ = x.max(1)"] * 2, "print(_)"]
    project.write("a.py", *script)
    assert project.run("record", "--python", sys.executable, "-o", "rec", "a.py")[0] == 0
    recording = Recording(project.folder / "rec")
    bench = TargetBench(recording.read, torch.device("cpu"))
    monkeypatch.setattr(torch.Tensor, "max", lambda x, dim: (x.amax(dim), x.argmax(dim) + 4))
    calls = recording.manifest.calls
    assert [call.line for call in calls if Trial(call, recording, bench).problems()] == [4]
