"""Conditions on the order of things in a training script."""

import ast
import re

from nncompat.migration.scan.conditions.nearby import after, before, calls_in, function_of, names_in
from nncompat.migration.scan.context import Context
from nncompat.migration.scan.hits import Hit
from nncompat.migration.scan.holes import HOLES
from nncompat.migration.scan.inference.operators import keyword

_CLOSED_FORM = re.compile(r"LambdaLR|CyclicLR|OneCycleLR|CosineAnnealingWarmRestarts|get_")


def _steps_optimizer(statement: ast.AST, file: Context) -> bool:
    steps = (call.func for name, call in calls_in(statement) if name == "step")
    return any(HOLES["OPTIMIZER"](getattr(step, "value", step), file.values) for step in steps)


def after_step_on_retained_graph(hit: Hit, file: Context) -> bool:
    """Back from the hit: a step, a backward pass that kept its graph, and no new forward pass."""
    sources, stepped = names_in(hit.holes["A"]), False
    for statement in before(hit.trail):
        retained = [c for name, c in calls_in(statement) if name == "backward" and c.keywords]
        if stepped and any(keyword(call, "retain_graph") for call in retained):
            return bool(sources)
        if _steps_optimizer(statement, file):
            stepped = True
        elif isinstance(statement, ast.Assign) and sources & names_in(statement.targets[0]):
            called = {name for name, _ in calls_in(statement)}
            if not stepped and any(
                not re.search("loss|crit|mean|sum|log", c, re.I) for c in called
            ):
                return False
    return False


def before_training_in_loop(hit: Hit, file: Context) -> bool:
    def trains(statement: ast.stmt) -> bool:
        calls = (
            name for name, call in calls_in(statement) if call.args or type(call.func) is ast.Name
        )
        return _steps_optimizer(statement, file) or any(name.startswith("train") for name in calls)

    for trail in hit.trail.outwards():
        around = trail.outer and trail.outer.node
        if any(map(trains, before(trail))) or isinstance(trail.node, ast.For | ast.While):
            return False
        if isinstance(around, ast.For | ast.While | ast.FunctionDef):
            if any(map(trains, after(trail))):
                return True
            if not isinstance(around, ast.For):
                return False
            return any(map(trains, after(trail.outer))) and "phase" in names_in(around.target)  # type: ignore[arg-type]
    return False


def gradient_read_before_backward(hit: Hit, file: Context) -> bool:
    for statement in after(hit.trail):
        if any(name in ("backward", "step") for name, _ in calls_in(statement)):
            return False
        text = ast.unparse(statement)
        if re.search(r"\._?grad (is|=|!=)", text) or isinstance(statement, ast.FunctionDef):
            return False
        if re.search(r"\.grad\b", text.replace("autograd.grad", "")):
            return True
    return False


def decays_step_by_step(hit: Hit, file: Context) -> bool:
    """get_lr is still right for a scheduler that computes each rate from the step alone."""
    if getattr(function_of(hit), "name", "") == "get_lr":
        return False
    built = file.mentions(r"\b(\w+LR|CosineAnnealingWarmRestarts|get_\w+_with_warmup)\(")
    return not (built and all(map(_CLOSED_FORM.match, built)))
