"""Evaluating expressions to facts, and offering each node to the rules on the way."""

import ast
from ast import Attribute, Call, Constant, Name
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from nncompat.migration.rules.releases import is_unheard_of
from nncompat.migration.scan import facts as f
from nncompat.migration.scan.facts import Value, bits, common, operand_bits
from nncompat.migration.scan.hits import Hit, Trail
from nncompat.migration.scan.inference import functions, methods, names, operators
from nncompat.migration.scan.inference.narrowing import no_tensors
from nncompat.migration.scan.patterns import ITERATED, UNHEARD_OF, Index, lead
from nncompat.migration.scan.scopes import SYNONYMS, Scope

_CONSTANTS = {int: f.WHOLE, float: f.REAL, type(None): f.UNSET}
_ORDERINGS = (ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE)
Comprehension = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp


class Evaluator:
    """The hot path of a scan: a node is visited once, and most reach no rule."""

    def __init__(self, index: Index) -> None:
        self.index = index
        self.scope = Scope()
        self.trail: Trail | None = None
        self.values: dict[ast.AST, Value] = {}
        self.hits: dict[tuple[ast.AST, str], Hit] = {}
        self.used: set[str] = set()  # The qualified names.
        self._ruleless: set[str] = set()  # Those of them that no rule is about.
        self.learnt: set[str] = set()  # Unknown names that were then used as only a tensor can be.
        self.in_doubt = False  # Whether to look at the function again with that knowledge.
        self._handlers: dict[type, Callable[[Any], Value]] = defaultdict(lambda: self._children)
        self._handlers |= {
            ast.Subscript: self._subscript,
            ast.BinOp: self._binary,
            ast.UnaryOp: self._unary,
            ast.Compare: self._compare,
            ast.Tuple: lambda node: tuple(map(self.evaluate, node.elts)),
            ast.BoolOp: lambda node: tuple(map(self.evaluate, node.values)) and 0,
            ast.Dict: self._dict,
            ast.Slice: self._slice,
            ast.List: self._list,
            ast.IfExp: self._conditional,
            ast.Lambda: self._lambda,
            ast.NamedExpr: lambda node: self.assign(node.target, self.evaluate(node.value)),
            ast.Starred: lambda node: self.iterate(node.value) and 0,
            **dict.fromkeys(Comprehension.__args__, self._comprehension),
        }

    def evaluate(self, node: Any) -> Value:
        kind = type(node)
        if kind is Name:  # With constants, more than half of all nodes.
            value = self.scope.names.get(node.id)
            if value is None:
                value = self.scope.find(node.id)
            if type(value) is str and value not in self._ruleless:
                value = self.refer(value, node)
        elif kind is Constant:
            value = _CONSTANTS.get(type(node.value), 0)
        elif kind is Attribute:  # Python calls a method that is named faster than one from a dict.
            value = self._attribute(node)
        elif kind is Call:
            value = self._call(node)
        else:
            value = self._handlers[kind](node)
        if value:
            self.values[node] = value
        return value

    def offer(self, key: object, node: ast.AST, facts: int = -1, name: str = "") -> None:
        """Try the rules that are filed under `key`. `facts` are those of all its operands."""
        if key in self.index:
            for rule, pattern in self.index.candidates(key, facts, lead(node)):
                if (holes := pattern.match(node, self.values)) is not None and self.trail:
                    hit = Hit(rule, node, holes, self.trail, self.scope, name)
                    self.hits.setdefault((node, rule.id), hit)

    def refer(self, name: str, node: ast.AST) -> str:
        if name in self._ruleless:
            return name
        name = SYNONYMS.get(name, name)
        self.used.add(name)
        if name in self.index:
            self.values[node] = name
            self.offer(name, node, name=name)
        elif is_unheard_of(name):
            self.offer(UNHEARD_OF, node, name=name)
        else:
            self._ruleless.add(name)
        return name

    def iterate(self, node: ast.expr) -> Value:
        container = self.evaluate(node)
        self.offer(ITERATED, node, bits(container))
        return operators.element(container)

    def assign(self, target: ast.expr, value: Value) -> Value:
        raise NotImplementedError

    def call_own(self, name: str) -> Value:
        """What a function of this file returns."""
        raise NotImplementedError

    def _children(self, node: ast.AST) -> Value:
        for child in ast.iter_child_nodes(node):
            if child._fields:
                self.evaluate(child)
        return 0

    def _attribute(self, node: ast.Attribute) -> Value:
        owner, name = node.value, node.attr
        if type(owner) is ast.Name and owner.id == "self" and self.scope.members is not None:
            if (known := self.scope.names.get(f"self.{name}")) is None:
                known = self.scope.members.get(name)
            if known is not None:
                return known
        base = self.evaluate(owner)
        if type(base) is str:
            return self.refer(f"{base}.{name}", node)
        if f".{name}" in self.index:
            self.offer(f".{name}", node, bits(base))
        return operators.attribute(node, base) if base or name in ("data", "shape") else 0

    def _call(self, node: ast.Call) -> Value:
        function = node.func
        callee = self.evaluate(function)
        arguments: list[Value] = []
        dtype: Value = 0
        facts = 0
        for given in node.args:
            arguments.append(value := self.evaluate(given))
            if value:
                facts |= operand_bits(value)
        for each in node.keywords:
            if value := self.evaluate(each.value):
                facts |= operand_bits(value)
                dtype = value if each.arg == "dtype" else dtype
        if type(callee) is str:
            if callee.startswith("<"):
                return self.call_own(callee)
            self.offer(f"{callee}()", node, facts, callee)
            if node.args and callee.startswith("torch.") and callee[6:] in names.TENSOR_METHODS:
                self._learn(node.args[0])
            return functions.function(callee, node, arguments, dtype)
        if callee or node.keywords:
            self.offer(ast.Call, node, facts | bits(callee))
        if type(function) is ast.Attribute:
            name, base = function.attr, bits(self.values.get(function.value))
            self.offer(f".{name}()", node, facts | base)
            if name == "backward" and not node.args:
                self._was_scalar(function.value)
            elif name in names.TENSOR_METHODS:
                self._learn(function.value)
            if result := methods.method(name, base, node, arguments, dtype):
                return result
        return operators.layer(function, bits(callee), bits(arguments[0]) if arguments else 0)

    def _learn(self, node: ast.expr) -> None:
        if type(node) is ast.Name and node not in self.values:
            self.learnt.add(node.id)

    def _was_scalar(self, node: ast.expr) -> None:
        """Nothing else can start a backward pass without a gradient."""
        if type(node) is ast.Name and not bits(self.values.get(node)) & f.SHAPED:
            self.scope.bind(node.id, f.TENSOR | f.FLOATING | f.SCALAR)

    def _list(self, node: ast.List) -> Value:
        for each in node.elts:
            self.evaluate(each)
        return 0

    def _dict(self, node: ast.Dict) -> Value:
        for each in (*node.keys, *node.values):
            if each and type(each) is not ast.Constant:
                self.evaluate(each)
        return f.MAPPING

    def _slice(self, node: ast.Slice) -> Value:
        ends = [self.evaluate(each) for each in (node.lower, node.upper, node.step) if each]
        return operand_bits(tuple(ends))

    def _subscript(self, node: ast.Subscript) -> Value:
        base, index = self.evaluate(node.value), self.evaluate(node.slice)
        self.offer(ast.Subscript, node, bits(base) | operand_bits(index))
        return operators.subscript(node, base, index)

    def _binary(self, node: ast.BinOp) -> Value:
        chain = [node]  # A long sum nests to the left, deeper than Python may recurse.
        while type(chain[-1].left) is ast.BinOp:
            chain.append(chain[-1].left)
        value = self.evaluate(chain[-1].left)
        for step in reversed(chain):
            value = self.operate(step, bits(value), bits(self.evaluate(step.right)))
            self.values[step] = value
        return value

    def operate(self, node: ast.BinOp | ast.AugAssign, left: int, right: int) -> int:
        self.in_doubt |= f.COMPARISON in (left, right)
        self.offer(type(node.op), node, left | right)
        result = operators.arithmetic(type(node.op), left, right)
        is_repeated_list = type(node.op) is ast.Mult and type(getattr(node, "left", 0)) is ast.List
        return 0 if is_repeated_list else result

    def _unary(self, node: ast.UnaryOp) -> Value:
        operand = bits(self.evaluate(node.operand))
        self.offer(type(node.op), node, operand)
        return 0 if type(node.op) is ast.Not else operand & ~(f.TRANSPOSED | f.EXPANDED | f.CHUNK)

    def _compare(self, node: ast.Compare) -> Value:
        left, *others = [self.evaluate(each) for each in (node.left, *node.comparators)]
        self.offer(ast.Compare, node, bits(left) | bits(others[0]))
        if len(others) == 1 and isinstance(node.ops[0], _ORDERINGS):
            return operators.compared(bits(left), bits(others[0]))
        return 0

    def _conditional(self, node: ast.IfExp) -> Value:
        self.evaluate(node.test)
        results: list[Value] = []
        for part in (node.body, node.orelse):
            outer = self.scope.fork()
            self.narrow(node.test, part is node.body)
            results.append(self.evaluate(part))
            self.scope.undo(outer)
        return common(*results)

    def narrow(self, test: ast.expr, outcome: bool) -> None:
        """A test of its type outweighs what a name's annotation or later use says."""
        for name in no_tensors(test, outcome):
            if self.scope.names.get(name) == f.TENSOR:
                self.scope.bind(name, 0)

    def _lambda(self, node: ast.Lambda) -> Value:
        outer = self.scope.fork()
        for default in filter(None, (*node.args.defaults, *node.args.kw_defaults)):
            self.evaluate(default)
        for name in parameters(node.args):
            self.scope.bind(name.arg, 0)
        self.evaluate(node.body)
        self.scope.undo(outer)
        return 0

    def _comprehension(self, node: Comprehension) -> Value:
        outer = self.scope.fork()
        for loop in node.generators:
            self.assign(loop.target, self.iterate(loop.iter))
            for condition in loop.ifs:
                self.evaluate(condition)
        for part in (node.key, node.value) if isinstance(node, ast.DictComp) else (node.elt,):
            self.evaluate(part)
        self.scope.undo(outer)
        return f.MAPPING if isinstance(node, ast.DictComp) else 0


def parameters(arguments: ast.arguments) -> list[ast.arg]:
    named = [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs]
    return named + [each for each in (arguments.vararg, arguments.kwarg) if each]
