"""Conditions on whether a file can predate a change."""

import ast

from nncompat.migration.scan import facts as f
from nncompat.migration.scan.context import Context
from nncompat.migration.scan.guards import under_test_of
from nncompat.migration.scan.hits import Hit


def may_be_older(hit: Hit, file: Context) -> bool:
    return file.has_torch and not file.is_newer(hit.rule.span.first)


def is_old_name(hit: Hit, file: Context) -> bool:
    """A plug-in for a device adds a module of its own, as in `torch.npu.is_available`."""
    is_module = isinstance(next(hit.ancestors(), None), ast.Attribute) or (
        isinstance(hit.node, ast.alias) and under_test_of("available", hit)
    )
    return may_be_older(hit, file) and not (is_module and hit.name.count(".") == 1)


def is_returned(hit: Hit, file: Context) -> bool:
    return isinstance(hit.trail.node, ast.Return) and not file.is_newer(hit.rule.span.first)


def tensors_from_before(hit: Hit, file: Context) -> bool:
    """For what is so common that only --from makes it worth a note."""
    operand = file.values.get(hit.holes["A"])
    may_be_tensor = not (isinstance(operand, str) or f.bits(operand) & f.ARRAY)
    return file.start is not None and may_be_tensor and may_be_older(hit, file)
