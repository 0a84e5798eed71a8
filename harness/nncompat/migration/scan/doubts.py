"""Why a hit may be no break. The reason makes it a note, and is shown with it."""

import ast

from nncompat.migration.rules.probes import probes
from nncompat.migration.rules.table import Effect
from nncompat.migration.rules.versions import Release, release, spell
from nncompat.migration.scan import facts as f
from nncompat.migration.scan.context import Context
from nncompat.migration.scan.guards import settings_of, under_version_test
from nncompat.migration.scan.hits import Hit
from nncompat.migration.scan.holes import parts

_SCALARS = ("SCALAR", "HAS_SCALAR", "SCALAR_ARRAY", "REDUCTION")


def doubt(hit: Hit, file: Context, end: Release) -> str:
    if under_version_test(hit, end):
        return "The code tests for a version, or has a fallback."
    if not hit.rule.effect.fails:
        return ""
    if hit.rule.span.last > end:
        return f"No measurement says whether {spell(end)} has the change."
    return (
        _guessed_shape(hit, file)
        or _true_division(hit, file)
        or _tensor_like(hit, file)
        or _newer_code(hit, file)
    )


def _guessed_shape(hit: Hit, file: Context) -> str:
    """A guess is enough only beside the old idioms: a Variable, or reading `.data`."""
    nodes = (part for hole in _SCALARS if hole in hit.holes for part in parts(hit.holes[hole]))
    scalars = [known for node in nodes if (known := f.bits(file.values.get(node))) & f.SCALAR]
    if not scalars or any(known & f.DATA or not known & f.GUESS for known in scalars):
        return ""
    if file.has_variables or any(getattr(n, "attr", "") == "data" for n in ast.walk(hit.node)):
        return ""
    return "That this value has no dimension is a guess."


def _true_division(hit: Hit, file: Context) -> str:
    if not any(hole.startswith("QUOTIENT") for hole in hit.holes):
        return ""
    if file.has_true_division:
        return "The file was written for this /, so either these are no ints or it never worked."
    return "SymPy's numbers divide exactly, and these may be such." if "sympy" in file.used else ""


def _tensor_like(hit: Hit, file: Context) -> str:
    if hit.rule.id == "removed-name" and "TENSOR" in hit.holes and "tensordict" in file.used:
        return "This may be a TensorDict, which has methods of its own."
    return ""


def _silences_its_warning(hit: Hit) -> bool:
    """Whether it is under catch_warnings, and PyTorch warns of the change."""
    if not (hit.rule.probe and any("catch_warnings" in each for each in settings_of(hit))):
        return False
    oldest, *_, newest = probes()[hit.rule.probe].outcomes.values()
    return bool(newest.warns and not newest.raises and not oldest.warns)


def _newer_code(hit: Hit, file: Context) -> str:
    rule = hit.rule
    if file.start is not None:
        return ""
    if rule.needs_from:
        return "With --from, it fails if your release had the old behaviour."
    if _silences_its_warning(hit):
        return "The code silences the warning about this, so it was probably written after it."
    if rule.meant_from:
        first = release(rule.meant_from)
    elif rule.effect in (Effect.DIFFERS, Effect.MAY_RAISE):
        first = rule.span.first
    else:
        return ""
    if file.era and file.era.release >= first:
        return f"The file uses {file.era.sign}, so it was probably written after the change."
    return ""
