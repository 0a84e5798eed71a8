"""What scan finds in code as people write it, and what it leaves alone."""

import pytest

from scanning import breaks, examine, found


@pytest.mark.parametrize(
    "code",
    [
        "import torch as th\nth.symeig(a)",
        "from torch import symeig as eigen",
        "from torch import *\nsymeig(a)",
        "from common import *\ntorch.symeig(a)",
        "import torch\nalias = torch\nalias.symeig(a)",
        "def f():\n    return th.symeig(a)\nimport torch as th",
        "import torch.nn.functional as fn\nfn.grid_sample(a, b)",
        "from torch.nn import functional\nfunctional.grid_sample(a, b, 'bilinear')",
        "from torch.nn.functional import grid_sample as sample\nsample(a, b)",
        "import numpy\nx = f'{numpy.float(1)}'",
        "class A:\n    kind = np.int",
        "def f(kind=np.int): pass",
        "def f(x: np.int): pass",
        "def f() -> np.int: pass",
        "x: np.int = 1",
        "f = lambda kind=np.int: 0",
        "f = lambda *, kind=np.int: 0",
        "def f(x: Callable[[np.int], str]): pass",
        "def f(x: np.int | None): pass",
        "class A(B, dtype=np.int): pass",
        "match x:\n    case [np.int()]: pass",
        "assert x, np.int",
        "try:\n    f()\nexcept np.AxisError:\n    pass",
        "match x:\n    case 1 if np.int: pass",
        "try:\n    x = np.int\nexcept KeyboardInterrupt:\n    pass",
        "if hasattr(layer, 'weight'):\n    x = np.int",
        "from torchvision.transforms.functional_tensor import rgb_to_grayscale",
        "np.percentile(a, 5, interpolation='lower')",
        "torch.nn.functional.log_softmax_old(a)",
    ],
)
def test_a_break_is_found_however_it_is_spelt(code):
    assert breaks(code)


@pytest.mark.parametrize(
    ("rule", "code"),
    [
        ("zero-dim-index", "def f(criterion):\n    return criterion(a, b).data[0]"),
        ("zero-dim-index", "print(self.loss_G.cpu().data[0])"),
        ("zero-dim-index", "t = 0\nfor x in xs:\n    t += F.nll_loss(x, y).data\nprint(t[0])"),
        ("zero-dim-index", "z = f(x)\nz.backward()\nprint(z.data[0])"),
        ("one-minus-mask", "def f(x):\n    return 1 - pad(x)\ndef pad(x):\n    return x.eq(0)"),
        ("one-minus-mask", "def f(x):\n    m = x > 0\n    return x.masked_fill(1 - m, 0)"),
        ("mask-subtraction", "y = 1.0 - x.ne(0).unsqueeze(1)"),
        ("index-division", "best, ids = scores.view(-1).topk(5)\nbeam = ids / words"),
        (
            "scalar-backward-gradient",
            "one = torch.FloatTensor([1])\nd(x).mean().backward(one * -1)",
        ),
        ("quotient-as-size", "def f(x, size, heads):\n    return x.view(-1, size / heads)"),
        ("named-data-index", "a, b = f(Variable(x)).data, g().data\nr = (a - b) / n\nprint(r[0])"),
        ("reduction-first-row", "norm = torch.sqrt(2 * Variable(x).sum(0) / n)\ny = x / norm[0]"),
        ("mask-into-bytes", "live = torch.ones(n).byte()\nlive[ids.long()] = x.ne(0)"),
        ("quotient-as-size", "half = len(xs) / 2\nfirst = xs[:half]"),
        ("iterator-as-list", "order = range(5)\nimport random\nrandom.shuffle(order)"),
        ("reduction-keepdim", "mean = x.mean(1)\ny = x - mean.expand_as(x)"),
        (
            "byte-mask",
            """
            class A:
                def __init__(self):
                    self.mask = torch.from_numpy(np.triu(a).astype("uint8")).cuda()
                def forward(self, x):
                    return x.masked_fill(self.mask, 0)
            """,
        ),
        (
            "tensor-as-key",
            """
            class Lang:
                def __init__(self):
                    self.words = {}
            _, best = output.data.topk(1)
            print(lang.words[best[0][0]])
            """,
        ),
        ("scheduler-before-optimizer", "for e in epochs:\n    scheduler.step()\n    train(e)"),
        (
            "zero-dim-recursion",
            """
            def repackage(h):
                if type(h) == Variable:
                    return Variable(h.data)
                else:
                    return tuple(repackage(v) for v in h)
            """,
        ),
    ],
)
def test_values_are_followed(rule, code):
    assert rule in breaks(code)


@pytest.mark.parametrize(
    "code",
    [
        "# torch.symeig(a)\ntext = 'np.float'",
        "import scipy as torch\ntorch.symeig(a)",
        "def f(np):\n    return np.float",
        "from . import torch\ntorch.gesv(a, b)",
        "[np.float for np in things]",
        "np.float = float\nx = np.float(1)",
        "solver.solve(a)\nnp.linalg.eig(a)\ntorch.linalg.solve(a, b)\ntorch.fft.rfft(a)",
        "F.grid_sample(a, b, 'bilinear', 'zeros', True)\nF.grid_sample(a, b, **options)",
        "torch.load(f, weights_only=False)\nmodel.load_state_dict(torch.load(f))",
        "state = torch.load(f)\nmodel.load_state_dict(state)",
        "x = self.data[0] + response.data[0]",
        "x = Variable(torch.ones(3, 2))\nprint(x.data[0])",
        "rows = f(Variable(x)).data\nprint(rows[0], rows[1])",
        "rows = f(Variable(x)).data\nprint(rows[0], rows.size())",
        "first = Variable(x).sum(0, keepdim=True)[0], Variable(x).sum(1)[0], x.max(0)[0]",
        "live = torch.ones(n).byte()\nlive[:2] = x.ne(0)",
        "losses = F.nll_loss(a, b, reduction='none')\nprint(losses.data[0])",
        "loss = nn.MSELoss(reduce=False)(a, b)\nprint(loss.data[0])",
        "loss = self.loss_function(a, b)\nprint(loss[0])",
        "def f(a, b):\n    return 1 - (a > b), (a > 0) + (b > 0)",
        "y = 1 - (np.ones(3) > 0)\nz = 1 - x.eq(0).float()",
        "m = x.eq(0)\nif soft:\n    m = m.float()\ny = 1 - m",
        "either = (x.eq(0) + x.eq(1)).gt(0)",
        "import torch\ndef f(a):\n    mask = a > 0\n    return np.sum(1 - mask)",
        "import torch, pandas\nfirst = frame.sum()[0]",
        "import torch\ntorch.npu.is_available()",
        "import pandas\ny = 1 - frame.eq(0)",
        "y = torch.FloatTensor(image / 255)\nz = cache[root / name]\nrange(int(n / 2))",
        "accuracy = x.eq(y).sum() / len(y)",
        "for e in epochs:\n    train(e)\n    scheduler.step()",
        "for e in epochs:\n    for x in xs:\n        optimizer.step()\n        scheduler.step()",
        "optimizer.zero_grad()\nloss.backward()\nprint(w.grad)",
        "from six.moves import xrange\nxrange(3)",
        "try:\n    import cPickle as pickle\nexcept ImportError:\n    import pickle",
        "try:\n    from torch import inf\nexcept ImportError:\n    from torch._six import inf",
        "if torch.__version__ < '1.9':\n    torch.symeig(a)",
        "def f():\n    if hasattr(torch, 'linalg'):\n        return a\n    return torch.symeig(a)",
        "class F(torch.autograd.Function):\n    @staticmethod\n    def forward(ctx, x): return x",
        "def f(x: list[int]):\n    return torch.full((2,), -1)",
    ],
)
def test_what_works_does_not_fail(code):
    assert breaks(code) == []


def test_a_value_that_may_break_elsewhere_is_a_note_where_it_is_made():
    layer = """
        class Block(nn.Module):
            def __init__(self):
                self.drop = nn.Dropout()
            def forward(self, x):
                return self.norm(self.drop(self.conv(x).transpose(2, 1)) + x)
        """
    assert (found(layer), breaks(layer)) == (["strides-reach-caller"], [])
    assert found("mask = torch.ones(3).byte()") == ["byte-mask-made"]
    assert found("cost = torch.sum(torch.abs(Variable(x).data - y))") == ["reduction-was-number"]


def test_what_most_old_code_gets_away_with_is_a_note():
    assert found("word = torch.topk(scores, 1)[1].squeeze()") == ["zero-dim-squeeze"]
    assert found("Variable(x), Net(classes=labels.max() + 1)") == ["reduction-was-number"]
    code = "import torch\ndensity = terms.sum(1)"
    assert [found(code, start=start) for start in ("0.1", "0.2", None)] == [
        ["reduction-broadcast"],
        [],
        [],
    ]


@pytest.mark.parametrize(
    ("test", "after_the_move"),
    [
        ("torch.__version__ >= '0.4'", True),
        ("torch.__version__ < '1.9.0'", False),
        ("LooseVersion(torch.__version__) > LooseVersion('1.2')", True),
        ("not version.parse(torch.__version__) >= version.parse('2.0.0a0')", False),
        ("sys.version_info[0] == 2", False),
        ("sys.version_info >= (3, 0)", True),
        ("six.PY3", True),
        ("torch.__version__ >= '2.13.1'", None),
        ("torch.__version__ >= wanted", None),
    ],
)
def test_a_test_of_a_version_guards_only_the_branch_that_does_not_run(test, after_the_move):
    taken, other = after_the_move is True, after_the_move is False
    codes = {
        f"if {test}:\n    torch.symeig(a)": taken,
        f"if {test}:\n    pass\nelse:\n    torch.symeig(a)": other,
        f"f(a) if {test} else torch.symeig(a)": other,
        f"def f():\n    if {test}:\n        return\n    torch.symeig(a)": other,
    }
    assert {code: bool(breaks(code)) for code in codes} == codes


def test_newer_code_is_told_by_its_names_unless_the_user_says():
    code = "torch.linalg.norm(torch.full((2,), 1))"
    assert (found(code), breaks(code)) == (["full-integer-fill"], [])
    assert breaks(code, start="1.4") == breaks(f"Variable({code})") == ["full-integer-fill"]
    assert breaks("torch.linalg.norm(F.grid_sample(a, b))") == ["grid-corners"]


@pytest.mark.parametrize(
    ("start", "end", "expected"),
    [
        (None, "1.1", []),
        ("0.x", "1.2.0", ["gesv"]),
        ("1.1", None, ["gesv", "grid-corners", "symeig"]),
        ("1.3.1", "1.x", ["grid-corners"]),
        ("1.13", "2.0.1+cu117", ["symeig"]),
        ("2.0", None, []),
    ],
)
def test_only_changes_between_the_two_releases_count(start, end, expected):
    code = "torch.gesv(a, b)\nF.grid_sample(a, b)\ntorch.symeig(a)"
    assert found(code, start=start, end=end) == expected


def test_a_release_inside_a_gap_of_the_measurements_gets_a_note():
    assert (found("torch.eig(a)", end="1.11"), breaks("torch.eig(a)", end="1.11")) == (["eig"], [])


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("x.cuda()", 1),
        ("x.to('cuda:0')\ntorch.zeros(1, device='cuda')\ntorch.cuda.FloatTensor(1)", 3),
        ("x.type(torch.cuda.FloatTensor)\nkind = torch.cuda.LongTensor\ndevice = 'cuda'", 3),
        ("if args.cuda:\n    x.cuda()\ny = x.cuda() if torch.cuda.is_available() else x", 0),
        ("torch.device('cuda' if ok else 'cpu')\ntorch.cuda.manual_seed(0)", 0),
        ("def f(x):\n    if not use_gpu:\n        return x\n    return x.cuda()", 0),
    ],
)
def test_cuda_only_code_is_shown_and_does_not_fail(code, expected):
    assert (found(code), breaks(code)) == (["cuda-only"] * expected, [])


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("np.int  # nncompat: ignore\nnp.Inf", ["numpy-constant-alias"]),
        ("np.int, np.Inf  # nncompat: ignore[numpy-constant-alias]", ["numpy-builtin-alias"]),
        ("f(\n    np.int,\n)  # noqa  # nncompat: ignore", []),
        ("# nncompat: ignore-file\nnp.int\nprint 1", []),
        ("np.int, '# nncompat: ignore'", ["numpy-builtin-alias"]),
        ("if x:  # nncompat: ignore\n    np.int", ["numpy-builtin-alias"]),
        ("np.int  # nncompat: ignore[]", ["numpy-builtin-alias"]),
    ],
)
def test_ignore_comments(code, expected):
    assert breaks(code) == expected


def test_old_syntax_hides_no_other_finding():
    code = "print 'a', \\\n  1\nx.cuda(async=True)\nexec code in g\ny = np.int(7 / 2)"
    lines = [(f.line, rule.id) for rule, f in examine(code).findings() if not f.advisory]
    assert sorted(lines) == [
        (1, "print-statement"),
        (3, "async-argument"),
        (4, "exec-statement"),
        (5, "numpy-builtin-alias"),
        (5, "python-2-division"),
    ]


def test_a_chain_of_calls_is_reported_at_the_line_of_the_call():
    [(_, finding)] = examine("y = (x\n  .float()\n  .cuda())").findings()
    assert finding.line == 3
