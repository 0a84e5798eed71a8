"""What a worker process does. Users' code runs here and nowhere else."""

import gc
import sys

from nncompat.errors import UsageError
from nncompat.execution import Execution, execute
from nncompat.keys import CellKey
from nncompat.results import TargetInfo
from nncompat.subjects import PythonModel, Subject
from nncompat.targets import Target, inspect_target, open_target

_subjects: dict[Subject, Subject] = {}  # Kept alive, and so is what trials learn about them.
_modules_frozen = 0


def serve(target: Target) -> TargetInfo:
    info = inspect_target(target)
    if info.available:
        open_target(target).take_process()
    return info


def imports(model: PythonModel) -> bool:
    try:
        model.factory()
    except UsageError:
        raise
    except (Exception, SystemExit):
        return False
    return True


def _collect_garbage() -> None:
    """Free a cell's models. What has been imported is set aside: one look at it takes 0.25 s."""
    global _modules_frozen
    gc.collect()
    if len(sys.modules) != _modules_frozen:
        _modules_frozen = len(sys.modules)
        gc.freeze()


def run(key: CellKey, cores: int) -> Execution:
    open_target(key.target).limit_threads(cores)
    if key.subject is not None:
        key = key._replace(subject=_subjects.setdefault(key.subject, key.subject))
    execution = execute(key)
    if execution.error is not None:  # A user's exception may not survive pickling.
        execution = execution._replace(error=None)
    if key.subject is not None:
        _collect_garbage()
    return execution
