"""Calling one case's function. This is the part of a cell that runs users' code."""

import random
import time
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import NamedTuple

import numpy as np

from nncompat import locations
from nncompat.building import Liberties
from nncompat.errors import NotApplicable, describe
from nncompat.keys import CellKey
from nncompat.results import Cell, Status
from nncompat.targets import open_target
from nncompat.trial import Stop, Trial

_HIDDEN = "With other values in {} the model raises or gives NaN, so what that hides is not judged."


class Execution(NamedTuple):
    cell: Cell
    healthy: bool = True  # False if it left the device unusable, so that its worker must go.
    error: Exception | None = None  # What ended it, for a debugger.
    ran_through: bool = False  # Its findings are the target's own, which need stop no other case.


@contextmanager
def restoring_generators() -> Iterator[None]:
    """For a cell that runs in its caller's process."""
    states = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


def execute(key: CellKey) -> Execution:
    framework, started = open_target(key.target), time.perf_counter()
    case = key.case
    setting = case, key.subject, key.target, framework, zlib.crc32(case.id.encode())
    liberties = Liberties(case.compares_outputs, case.shortcuts)
    with warnings.catch_warnings(action="ignore"):  # The caller's filters must change nothing.
        cell = _call_case(key, trial := Trial(*setting, liberties))
        if _may_come_from_a_shortcut(cell.status, trial):
            cell = _call_case(key, trial := Trial(*setting, Liberties(liberties.wakes, ())))
        if trial.waking_did_harm:
            caveat = _HIDDEN.format(trial.liberties.woken[0])
            cell = _call_case(key, trial := Trial(*setting, Liberties(False, ())))
            if cell.status is Status.PASS:
                cell.reason = f"{cell.reason}\n{caveat}".strip()
    cell.seconds = round(time.perf_counter() - started, 4)
    try:
        framework.verify()
    except Exception as error:
        message = f"it leaves the device unusable: {describe(error)}"
        return Execution(key.died(Status.CRASH, message, locations.of_error(trial.error)), False)
    return Execution(cell, error=trial.error, ran_through=cell.findings == framework.findings())


def _may_come_from_a_shortcut(status: Status, trial: Trial) -> bool:
    """Anything but a pass may, unless the case itself has found a copy beside the point."""
    is_beside_the_point = status is Status.NOT_APPLICABLE and trial.has_skipped
    is_suspect = trial.liberties.has_cut or (trial.liberties.has_copied and not is_beside_the_point)
    return is_suspect and status is not Status.PASS


def _call_case(key: CellKey, trial: Trial) -> Cell:
    case, subject = key.case, key.subject
    fault = case.fault if key.target.legacy and case.fault else nullcontext
    skipped = None
    try:
        if subject is not None and subject.home:
            with suppress(Exception):  # Building it will report that.
                subject.factory(key.target.framework)  # What its import sets must outlast the cell.
        with trial.framework.isolated(), fault(), trial.catching("the case"):
            trial.reseed()
            case.function(trial)
    except Stop:
        pass
    except NotApplicable as reason:
        skipped = str(reason)
    except SystemExit as error:
        return key.died(Status.CRASH, f"it exits with {error.code!r}", locations.of_error(error))
    trial.findings[:0] = trial.framework.findings()
    skipped = trial.framework.unjudged() if skipped is None else skipped
    if skipped is not None and not trial.findings:
        return key.cell(Status.NOT_APPLICABLE, skipped)
    if not trial.expectations and not trial.findings:
        fix = "State what must hold with trial.expect, or say why not with trial.skip."
        trial.expect(False, "the case ended without checking anything", fix=fix)
    if trial.findings:
        return key.cell(Status.FAIL, findings=trial.findings)
    return key.cell(Status.PASS, "\n".join(trial.framework.caveats()))
