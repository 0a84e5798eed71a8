"""Working code that looks like a break, each beside the break that it looks like."""

import pytest

from scanning import breaks, found

LATER_A_TENSOR = "def f(x, n):\n    {}\n    return x.size(0) * (n > 1)"


@pytest.mark.parametrize(
    "line",
    [
        "if isinstance(x, list): x = torch.cat(x)",
        "if n and isinstance(x, (list, tuple)): x = torch.cat(x)",
        "if not torch.is_tensor(x): x = torch.cat(x)",
        "if type(x) is not torch.Tensor: x = torch.cat(x)",
        "x = x if isinstance(x, torch.Tensor) else torch.stack(x)",
        "if isinstance(x, torch.Tensor): return x\n    x = torch.cat(x)",
    ],
)
def test_a_test_of_the_type_outweighs_later_use(line):
    assert found(LATER_A_TENSOR.format(line)) == []


@pytest.mark.parametrize(
    ("rule", "broken", "working"),
    [
        (
            "tensor-as-sequence",
            LATER_A_TENSOR.format("if torch.is_tensor(x): y = torch.cat(x)"),
            LATER_A_TENSOR.format("if not torch.is_tensor(x): y = torch.cat(x)"),
        ),
        ("quotient-as-size", "xp.reshape(a, (n / 2, 2))", "xp.reshape(a / 2, shape)"),
        ("quotient-as-size", "x.reshape(n / 2, m)", "self._xp.reshape(a / 2, m)"),
        ("quotient-as-size", "rows[0, n / 2]", "np.r_[0, n / 2], frame.loc[n / 2]"),
        ("zero-dim-index", "(torch.norm(x) / n).data[0]", "(x / torch.norm(x)).data[0]"),
        ("tensor-as-sequence", "torch.cat(x * n.long())", "torch.cat([x] * n.long())"),
        ("dropout-default", "if p: F.dropout(x, p)", "if p and self.training: F.dropout(x, p)"),
        ("solve", "x, lu = b.t().solve(a)", "x = operator.t().solve(b)"),
        ("solve", "x = b.t().solve(a)[0]", "x = operator.t().solve(b)[..., 0]"),
        ("data-resize", "b.data.resize_(2)", "B = namedtuple('B', 'name data')\nb.data.resize_(2)"),
        (
            "tensor-as-sequence",
            "def f(xs: torch.Tensor): torch.stack(xs)",
            "def f(*xs: torch.Tensor): torch.stack(xs)",
        ),
        (
            "in-place-on-chunk",
            "def f(x):\n    a, b = x.chunk(2)\n    a += 1",
            "@torch.no_grad()\ndef f(x):\n    a, b = x.chunk(2)\n    a += 1",
        ),
        (
            "scheduler-get-lr",
            "scheduler = StepLR(o, 1) if a else LambdaLR(o, f)\nscheduler.get_lr()",
            "scheduler = LambdaLR(o, f)\nscheduler.get_lr()",
        ),
        ("unknown-name", "import torch.npu", "if is_npu_available(): import torch.npu"),
        (
            "scheduler-get-lr",
            "def log(self): return self.scheduler.get_lr()",
            "def get_lr(self): return self.scheduler.get_lr()",
        ),
    ],
)
def test_a_likeness_is_not_reported(rule, broken, working):
    assert (breaks(broken), found(working)) == ([rule], [])


@pytest.mark.parametrize(
    ("rule", "broken", "doubtful"),
    [
        ("zero-dim-cat", "torch.cat([torch.prod(a) * 2])", "torch.cat([torch.prod(a) * x])"),
        ("zero-dim-index", "(torch.sum(a) * x).data[0]", "(torch.sum(a) * x)[0]"),
        ("zero-dim-index", "(torch.sum(Variable(a)) * x)[0]", "(torch.sum(a) * x)[0]"),
    ],
)
def test_a_guessed_shape_is_a_note(rule, broken, doubtful):
    assert (breaks(broken), found(doubtful), breaks(doubtful)) == ([rule], [rule], [])


@pytest.mark.parametrize(
    "sign",
    [
        "print(f'{n}')",
        "def f() -> int:\n    pass",
        "super().__init__()",
        "from __future__ import division",
    ],
)
def test_code_for_python_3_did_not_rely_on_the_old_division(sign):
    code = f"{sign}\nx.view(n / 2)"
    assert (found(code), breaks(code)) == (["quotient-as-size"], [])
    assert breaks(f"{code}\nVariable(x)") == ["quotient-as-size"]


def test_a_method_that_tensors_lost_may_be_a_tensordicts():
    code = "batch.clone().refine_names('time')"
    assert (breaks(code), breaks(f"import tensordict\n{code}")) == (["removed-name"], [])


def test_symbols_divide_exactly():
    assert breaks("from sympy.abc import n\nblock[: n / 2]") == []


@pytest.mark.parametrize(
    ("rule", "code", "start"),
    [
        ("grid-corners", "def f(a: int | None): F.grid_sample(a, b)", "1.2"),
        ("load-weights-only", "try: torch.load(f)\nexcept torch.AcceleratorError: pass", "2.5"),
        ("grid-corners", "with warnings.catch_warnings(): F.grid_sample(a, b)", "1.2"),
        ("module-dict-order", "nn.ModuleDict({'b': b, 'a': a})", "1.6"),
    ],
)
def test_what_newer_code_means_fails_only_from_an_older_release(rule, code, start):
    assert (found(code), breaks(code), breaks(code, start=start)) == ([rule], [], [rule])


def test_code_that_is_new_but_may_predate_a_default_fails():
    assert breaks("def f(a: int | None): torch.load(a)") == ["load-weights-only"]


@pytest.mark.parametrize(
    "code",
    [
        "if a:\n    w = torch.load(f)\nlog()\nlog()\nw['fc.bias'] *= 2\nnet.load_state_dict(w)",
        "x = torch.load(f)\ny = x.unsqueeze(0)",
        "torch.save({'step': 1, 'net': net.state_dict()}, f)\nif a:\n    x = torch.load(f)",
        "torch.save([torch.ones(2)], f)\nx = torch.load(f)",
        "os.environ['TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD'] = '1'\nx = torch.load(f)",
        "try: x = torch.load(f)\nexcept UnpicklingError: x = torch.load(f, weights_only=False)",
        "def a():\n    state_dict = torch.load(f)\ndef b(state_dict):\n    state_dict['args']",
    ],
)
def test_a_load_that_the_code_shows_to_be_harmless_is_a_note(code):
    assert (found(code), breaks(code)) == (["load-state-dict"], [])


@pytest.mark.parametrize(
    "code",
    [
        "x = torch.load(f)\nnet.load_state_dict(x['net'])",
        "x = torch.load(f)\nif key in x:\n    x = x[key]\nnet.load_state_dict(x)",
        "state_dict = torch.load(f)\nargs = state_dict.pop('args')",
        "x = torch.load(f).cuda()",
        "data = torch.load(f)\nprint(y.data.numpy())",
        "torch.save(net.cuda(), f)\nx = torch.load(f)",
        "torch.save({'best': best, 'net': net.state_dict()}, f)\nx = torch.load(f)",
        "torch.save(net.state_dict(), other)\nx = torch.load(f)",
        "torch.load(other, weights_only=True)\nx = torch.load(f)",
        "with warnings.catch_warnings(): x = torch.load(f)",
        "try: x = torch.load(f)\nexcept OSError: x = torch.load(g, weights_only=False)",
    ],
)
def test_a_load_of_what_may_hold_other_objects_fails(code):
    assert breaks(code) == ["load-weights-only"]


def test_a_state_dict_is_known_by_its_name_unless_it_is_used_as_a_checkpoint():
    code = "old_state_dict = torch.load(f)"
    assert (found(code), breaks(code)) == (["load-state-dict"], [])
    assert breaks(f"{code}\nold_state_dict['args']") == ["load-weights-only"]


@pytest.mark.parametrize(("handler", "expected"), [("raise", []), ("pass", ["load-weights-only"])])
def test_what_follows_a_version_test_that_always_returns_is_its_fallback(handler, expected):
    code = f"""
        def load(f):
            if WITH_PT24:
                try:
                    with open(f, "rb") as file:
                        return torch.load(file, weights_only=True)
                except OSError:
                    {handler}
            return torch.load(f)
        """
    assert breaks(code) == expected
