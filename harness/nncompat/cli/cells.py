"""`run`, `check` and `list`."""

from __future__ import annotations

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nncompat.cli.app import app
from nncompat.cli.ending import exit_code, publish
from nncompat.cli.options import Baseline, Jobs, Keyword, Out, Shard, Targets, Timeout
from nncompat.errors import UsageError

if TYPE_CHECKING:
    from nncompat.running.runner import Runner


@app.command()
def run(
    target: Targets = None,
    keyword: Keyword = None,
    jobs: Jobs = None,
    timeout: Timeout = None,
    shard: Shard = None,
    out: Out = None,
) -> None:
    """Run the catalog, on every target by default."""
    from nncompat import api

    _execute(api.prepare_run(target or (), keyword, jobs, timeout, shard), out, whole=False)


@app.command()
def check(
    models: Annotated[
        list[str] | None,
        typer.Argument(metavar="[MODEL]...", help="file.py:name, package.module:name or model.t7."),
    ] = None,
    target: Targets = None,
    inputs: Annotated[
        list[str] | None,
        typer.Option(
            "--input",
            metavar="SPEC",
            help="For a model without one: 2x3x224x224, 2x16:int64 or a .npy file. Repeatable.",
        ),
    ] = None,
    keyword: Keyword = None,
    jobs: Jobs = None,
    timeout: Timeout = None,
    shard: Shard = None,
    baseline: Baseline = None,
    out: Out = None,
) -> None:
    """Run the model cases on your models."""
    from nncompat import api

    runner = api.prepare_check(
        models or (), target or (), inputs or (), keyword, jobs, timeout, shard
    )
    _execute(runner, out, whole=not models, baseline=baseline, narrowed=bool(target))


class Listing(StrEnum):
    CASES = "cases"
    TARGETS = "targets"


@app.command("list")
def list_(what: Annotated[Listing, typer.Argument(metavar="cases|targets")]) -> None:
    """List the cases, or the targets and whether each works here."""
    from nncompat import api, registry
    from nncompat.reporting import listings

    if what is Listing.CASES:
        listings.print_cases(registry.cases().values())
    else:
        listings.print_targets(api.survey_targets())


def _execute(
    runner: Runner,
    out: Path | None,
    whole: bool,
    baseline: Path | None = None,
    narrowed: bool = False,
) -> None:
    """A run is `narrowed` if its targets are from the command line, and not the settings."""
    from nncompat import api
    from nncompat.reporting import folder, terminal
    from nncompat.reporting.baseline import Old

    old = baseline and Old.load(baseline, out or folder.DEFAULT)
    with api.stopping_on_signals(runner.stop.set):
        destination = folder.prepare(out)
        with terminal.progress(lambda: len(runner.plan.keys)) as runner.on_cell:
            runner.run()
        results = api.collect(runner, whole)
        if old:
            old.compare(results, runner.plan.selection(narrowed))
        if results.cells or not runner.usage_errors:
            publish(results, destination)
    if runner.usage_errors:
        raise UsageError("; ".join(runner.usage_errors))
    raise typer.Exit(exit_code(results, runner.stop.is_set()))
