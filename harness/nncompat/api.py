"""The commands as Python functions."""

import os
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nncompat import inputs as input_specs
from nncompat.cells import Session, run_cell
from nncompat.errors import UsageError
from nncompat.planning import Plan, framework_of, parse_shard
from nncompat.results import Results, TargetInfo, printable
from nncompat.running.runner import Runner
from nncompat.settings import DEFAULT_JOBS, DEFAULT_TIMEOUT, load_settings
from nncompat.subjects import PythonModel, from_callables, parse_model
from nncompat.targets import REFERENCE, known_targets


def check(
    *models: Any,
    targets: str | Sequence[str] = (),
    inputs: str | Sequence[str] = (),
    keyword: str | None = None,
    jobs: int | None = None,
    timeout: float | None = None,
) -> Results:
    """Run the model cases, as `nncompat check` does.

    A factory, or a dict of them, is checked in this process, where `jobs` and `timeout` do not
    apply. A string or a path is a MODEL of the command line, and is checked in workers.
    """
    targets, inputs = ([x] if isinstance(x, str) else x for x in (targets, inputs))
    named = [os.fspath(model) for model in models if isinstance(model, str | os.PathLike)]
    factories = [model for model in models if not isinstance(model, str | os.PathLike)]
    runner = prepare_check(named, targets, inputs, keyword, jobs, timeout, fall_back=not factories)
    if named or not factories:
        runner.run()
    session = Session(runner.plan.waivers, runner.done, runner.targets)
    for target in runner.plan.targets if runner.plan.patterns else ():
        session.target_info(target)
    for subject in from_callables(factories, inputs):
        for key in runner.plan.add_model(subject, framework_of(subject)):
            run_cell(key, session)
    if runner.usage_errors:
        raise UsageError("; ".join(runner.usage_errors))
    return collect(runner, whole=not models)


def _runner(plan: Plan, jobs: int | None, timeout: float) -> Runner:
    if not 0 < timeout < 1e9 or (jobs is not None and jobs < 1):
        raise UsageError("the timeout and the number of jobs must be positive")
    return Runner(plan, jobs or DEFAULT_JOBS, timeout)


def prepare_run(
    targets: Sequence[str],
    keyword: str | None,
    jobs: int | None,
    timeout: float | None,
    shard: str | None = None,
) -> Runner:
    settings, _ = load_settings()
    plan = Plan(targets, keyword, settings.waivers, legacy=True, shard=parse_shard(shard))
    runner = _runner(plan, jobs, settings.timeout if timeout is None else timeout)
    runner.add_cells(plan.add_catalog())
    return runner


def prepare_check(
    models: Sequence[str],
    targets: Sequence[str],
    inputs: Sequence[str],
    keyword: str | None,
    jobs: int | None,
    timeout: float | None,
    shard: str | None = None,
    fall_back: bool = True,
) -> Runner:
    """With no `models`, and `fall_back`, those of the settings are checked."""
    settings, root = load_settings()
    for spec in inputs:
        input_specs.validate(spec)
    plan = Plan(targets or settings.targets, keyword, settings.waivers, shard=parse_shard(shard))
    runner = _runner(plan, jobs, settings.timeout if timeout is None else timeout)
    folder = Path()
    if not models and fall_back:
        models, folder = settings.models, root
        if not models:
            raise UsageError(
                "name a MODEL, or list `models` under [tool.nncompat] in pyproject.toml"
            )
    plan.named = list(dict.fromkeys(models))
    for model in [parse_model(text, inputs, folder) for text in plan.named]:
        if isinstance(model, PythonModel):
            runner.add_model(model)
        else:
            for entry in model.entries():
                runner.add_cells(plan.add_model(entry, REFERENCE))
    if plan.patterns:
        for target in plan.targets:  # One that was asked for must work, whatever the models are.
            runner.add_target(target)
    return runner


def survey_targets() -> dict[str, TargetInfo]:
    """Open each target in a worker, where a broken driver can do no harm."""
    targets = known_targets(legacy=True)
    runner = _runner(Plan(), None, DEFAULT_TIMEOUT)
    for target in dict.fromkeys(target.sound for target in targets):
        runner.add_target(target)
    runner.run()
    return {str(target): runner.targets[target.sound] for target in targets}


@contextmanager
def stopping_on_signals(stop: Callable[[], None]) -> Iterator[None]:
    """Let Ctrl-C, or a CI runner's SIGTERM, end the run in order so that its cells are kept."""
    numbers = (signal.SIGINT, signal.SIGTERM)
    previous = [signal.signal(number, lambda *_: stop()) for number in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, previous, strict=True):
            signal.signal(number, handler)


def collect(runner: Runner, whole: bool = False) -> Results:
    plan = runner.plan
    results = plan.results(runner.done, runner.targets, whole)
    if runner.stop.is_set():
        finished = sum(key in runner.done for key in plan.keys)
        results.unfinished = f"the run was interrupted after {finished} of {len(plan.keys)} cells"
    elif runner.usage_errors:
        results.unfinished = printable("; ".join(runner.usage_errors))
    elif plan.keyword and not (plan.keys or plan.elsewhere or plan.models):
        raise UsageError(f"-k {plan.keyword!r} matches no case; see `nncompat list cases`")
    return results
