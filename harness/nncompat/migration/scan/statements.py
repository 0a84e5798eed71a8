"""Walking statements in the order in which they would run."""

import ast
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from nncompat.migration.scan import facts as f
from nncompat.migration.scan.expressions import Evaluator, parameters
from nncompat.migration.scan.facts import Value, bits, common
from nncompat.migration.scan.hits import Trail
from nncompat.migration.scan.inference import operators
from nncompat.migration.scan.patterns import Index
from nncompat.migration.scan.scopes import Changes, Scope

Definition = ast.FunctionDef | ast.AsyncFunctionDef
_EXITS = (ast.Return, ast.Raise, ast.Continue, ast.Break)
_CALL_DEPTH = 8


class _Function(NamedTuple):
    node: Definition
    scope: Scope
    trail: Trail | None


class Walker(Evaluator):
    """A function's body is walked when it is first called, or else last, when globals are known."""

    def __init__(self, index: Index) -> None:
        super().__init__(index)
        self.patched: set[str] = set()  # Qualified names that the code assigns to.
        self._waiting: dict[str, _Function] = {}
        self._results: dict[str, Value] = {}
        self._depth = 0
        self._statements: dict[type, Callable[[Any], object]] = {
            ast.Expr: lambda node: self.evaluate(node.value),
            ast.Assign: self._assignment,
            ast.AnnAssign: self._annotated,
            ast.AugAssign: self._augmented,
            ast.Return: self._return,
            ast.Delete: self._delete,
            ast.If: self._if,
            ast.While: self._while,
            ast.Import: self._import,
            ast.ImportFrom: self._import_from,
            ast.ClassDef: self._class,
            ast.Match: self._match,
            **dict.fromkeys([ast.FunctionDef, ast.AsyncFunctionDef], self._define),
            **dict.fromkeys([ast.For, ast.AsyncFor], self._for),
            **dict.fromkeys([ast.With, ast.AsyncWith], self._with),
            **dict.fromkeys([ast.Try, ast.TryStar], self._try),
        }

    def walk(self, modules: Sequence[ast.Module]) -> None:
        for module in modules:
            self.trail = Trail(module, None)
            self._run(module.body)
        while self._waiting:
            for name in list(self._waiting):
                self.call_own(name)
        self._handlers, self._statements = {}, {}  # With no cycle, the trees are freed at once.

    def _run(self, body: Sequence[ast.stmt]) -> None:
        outer = self.trail
        for position, node in enumerate(body):
            self.trail = Trail(node, outer, body, position)
            (self._statements.get(type(node)) or self._children)(node)
        self.trail = outer

    def assign(self, target: ast.expr, value: Value) -> Value:
        if type(target) is ast.Name:
            self.scope.bind(target.id, value)
        elif isinstance(target, ast.Tuple | ast.List):
            paired = isinstance(value, tuple) and len(value) == len(target.elts)
            for position, part in enumerate(target.elts):
                self.assign(part, value[position] if paired else operators.element(value))  # type: ignore[index]
        elif isinstance(target, ast.Starred):
            self.assign(target.value, 0)
        elif isinstance(target, ast.Attribute):
            self._assign_attribute(target, value)
        else:
            self.evaluate(target)
        return value

    def _assign_attribute(self, target: ast.Attribute, value: Value) -> None:
        owner, name, members = self.evaluate(target.value), target.attr, self.scope.members
        if isinstance(owner, str):
            self.patched.add(f"{owner}.{name}")
        elif members is not None and getattr(target.value, "id", None) == "self":
            self.scope.bind(f"self.{name}", value)
            lasting = 0 if bits(value) & (f.NUMBER | f.UNSET) else value  # Other code sets these.
            members[name] = common(members.get(name, lasting), lasting)

    def _assignment(self, node: ast.Assign) -> None:
        value = self.evaluate(node.value)
        for target in node.targets:
            self.assign(target, value)
        kind = type(node.targets[0])
        if value or kind is not ast.Name or type(node.value) is ast.Constant:
            self.offer((ast.Assign, kind), node, bits(value))

    def _annotated(self, node: ast.AnnAssign) -> None:
        if self._depth == 0:  # In a function, Python does not evaluate it.
            self._annotation(node.annotation)
        if node.value:
            self.assign(node.target, self.evaluate(node.value))

    def _annotation(self, node: ast.expr | None) -> None:
        if type(node) is ast.Attribute:
            if "__future__.annotations" not in self.used:
                self.evaluate(node)
        elif type(node) is ast.Subscript:
            self._annotation(node.value)
            self._annotation(node.slice)
        elif type(node) is ast.Tuple or type(node) is ast.List:
            for each in node.elts:
                self._annotation(each)
        elif type(node) is ast.BinOp:
            self._annotation(node.left)
            self._annotation(node.right)

    def _augmented(self, node: ast.AugAssign) -> None:
        left, right = bits(self.evaluate(node.target)), bits(self.evaluate(node.value))
        value = self.operate(node, left, right)
        if not isinstance(node.target, ast.Subscript):
            self.assign(node.target, value)

    def _delete(self, node: ast.Delete) -> None:
        self._children(node)
        self.offer(ast.Delete, node)

    def _return(self, node: ast.Return) -> None:
        self.scope.returns.append(self.evaluate(node.value) if node.value else f.UNSET)

    def _branches(self, *bodies: Sequence[ast.stmt], test: ast.expr | None = None) -> None:
        taken: list[Changes] = []
        for body in bodies:
            outer = self.scope.fork()
            if test:
                self.narrow(test, body is bodies[0])
            self._run(body)
            changes = self.scope.undo(outer)
            if not (body and isinstance(body[-1], _EXITS)):
                taken.append(changes)
        self.scope.join(taken)

    def _if(self, node: ast.If) -> None:
        self.evaluate(node.test)
        self._branches(node.body, node.orelse, test=node.test)

    def _match(self, node: ast.Match) -> None:
        tests = (part for case in node.cases for part in (case.pattern, case.guard) if part)
        for part in (node.subject, *tests):
            self.evaluate(part)
        self._branches(*(case.body for case in node.cases), [])

    def _while(self, node: ast.While) -> None:
        self.evaluate(node.test)
        self._run(node.body)  # Loops are taken to run.
        self._run(node.orelse)

    def _for(self, node: ast.For | ast.AsyncFor) -> None:
        self.assign(node.target, self.iterate(node.iter))
        self._run(node.body)
        self._run(node.orelse)

    def _with(self, node: ast.With | ast.AsyncWith) -> None:
        for item in node.items:
            self.evaluate(item.context_expr)
            if item.optional_vars:
                self.assign(item.optional_vars, 0)
        self._run(node.body)

    def _try(self, node: ast.Try) -> None:
        for caught in filter(None, (handler.type for handler in node.handlers)):
            self.evaluate(caught)
        self._branches(node.body + node.orelse, *(handler.body for handler in node.handlers))
        self._run(node.finalbody)

    def _imported(self, name: str, alias: ast.alias) -> str:
        """Each package on the way to `name` must exist too."""
        package, _, last = name.rpartition(".")
        return self.refer(f"{self._imported(package, alias)}.{last}" if package else name, alias)

    def _import(self, node: ast.Import) -> None:
        for alias in node.names:
            name, top = self._imported(alias.name, alias), alias.name.partition(".")[0]
            self.scope.bind(alias.asname or top, name if alias.asname else top)

    def _import_from(self, node: ast.ImportFrom) -> None:
        module = "." * node.level + (node.module or "")
        for alias in node.names:
            if alias.name == "*":
                self.scope.stars.append(module if node.level else self._imported(module, alias))
            else:
                name = 0 if node.level else self._imported(f"{module}.{alias.name}", alias)
                self.scope.bind(alias.asname or alias.name, name)

    def _class(self, node: ast.ClassDef) -> None:
        bases = [
            self.evaluate(part) for part in (*node.decorator_list, *node.bases, *node.keywords)
        ]
        outer, members = self.scope, dict[str, Value]()
        self.scope = Scope(outer, members, is_class=True)
        self._run(node.body)
        self.scope = outer
        outer.bind(node.name, f.FUNCTION_CLASS if "torch.autograd.Function" in bases else 0)

    def _define(self, node: Definition) -> None:
        for part in (*node.decorator_list, *node.args.defaults, *node.args.kw_defaults):
            if part:
                self.evaluate(part)
        for annotation in (node.returns, *[each.annotation for each in parameters(node.args)]):
            if annotation and type(annotation) is not ast.Name:
                self._annotation(annotation)
        name, scope = f"<{id(node)}>", self.scope
        parent = scope.parent if scope.is_class else scope
        self._waiting[name] = _Function(node, Scope(parent, scope.members), self.trail)
        value = 0 if node.decorator_list else name
        scope.bind(node.name, value)
        if scope.is_class and scope.members is not None:
            scope.members[node.name] = value

    def call_own(self, name: str) -> Value:
        if name in self._waiting and self._depth < _CALL_DEPTH:
            node, scope, trail = self._waiting.pop(name)
            caller = self.scope, self.trail, self.learnt, self.in_doubt
            self.scope, self.trail, self.learnt, self.in_doubt = scope, trail, set(), False
            self._depth += 1
            self._body(node)
            if self.in_doubt and self.learnt:
                self._body(node)
            self._depth -= 1
            self.scope, self.trail, self.learnt, self.in_doubt = caller
            result: Value = f.UNSET
            for value in scope.returns:
                result = common(result, value)
            self._results[name] = 0 if result == f.UNSET else result
        return self._results.get(name, 0)

    def _body(self, node: Definition) -> None:
        self.scope.returns.clear()
        self.scope.names = names = {}
        for each in parameters(node.args):
            declared = each.annotation and self.values.get(each.annotation)
            is_tensor = each.arg in self.learnt or declared == "torch.Tensor"
            names[each.arg] = f.TENSOR if is_tensor else 0
        for each in filter(None, (node.args.vararg, node.args.kwarg)):
            names[each.arg] = 0  # Its annotation is that of its elements.
        self._run(node.body)
