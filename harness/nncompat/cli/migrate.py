"""`record` and `replay`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from nncompat.cli.app import app
from nncompat.cli.ending import exit_code, publish
from nncompat.cli.options import AsModule, Baseline, Out


@app.command(context_settings={"allow_interspersed_args": False})
def record(
    subject: Annotated[
        str, typer.Argument(metavar="SCRIPT|MODEL", help="train.py, or file.py:name.")
    ],
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="REC", help="The file to write.")
    ],
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[ARGS]...", help="For the script.")
    ] = None,
    python: Annotated[
        str,
        typer.Option(
            metavar="OLD",
            help="The old environment, or its Python.  [default: this one]",
            show_default=False,
        ),
    ] = sys.executable,
    steps: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="End the script after N training steps.")
    ] = None,
    max_size: Annotated[
        int, typer.Option(metavar="MIB", min=1, help="The most that the recording may take.")
    ] = 512,
    inputs: Annotated[
        list[str] | None,
        typer.Option("--input", metavar="SPEC", help="For a model without one, as in `check`."),
    ] = None,
    as_module: AsModule = False,
) -> None:
    """Run a script or a model under its old PyTorch, and keep what each line did."""
    from nncompat.migration.record import record, summary

    manifest = record(
        python, output, subject, arguments or (), inputs or (), steps, max_size, as_module
    )
    lines, ok = summary(manifest, output)
    print(*lines, sep="\n", file=sys.stderr)
    raise typer.Exit(0 if ok else 1)


@app.command()
def replay(
    recording: Annotated[Path, typer.Argument(metavar="REC", help="From `nncompat record`.")],
    model: Annotated[
        str | None,
        typer.Argument(metavar="[MODEL]", help="The migrated model, to compare layer by layer."),
    ] = None,
    target: Annotated[
        list[str] | None,
        typer.Option(
            "-t", "--target", metavar="TARGET", help="Repeatable.  [default: where it was recorded]"
        ),
    ] = None,
    timeout: Annotated[
        float | None, typer.Option(help="Seconds that a call or a model may take.  [default: 300]")
    ] = None,
    baseline: Baseline = None,
    out: Out = None,
) -> None:
    """Show what differs from a recording in this environment."""
    from nncompat import api
    from nncompat.migration.replay import Replay
    from nncompat.reporting import folder
    from nncompat.reporting.baseline import Old

    job = Replay(recording, model, target or (), timeout)
    old = baseline and Old.load(baseline, out or folder.DEFAULT)
    destination = folder.prepare(out)
    with api.stopping_on_signals(job.stop.set):
        results = job.run()
        if old:
            old.compare(results, job.asks_for)
        publish(results, destination)
    raise typer.Exit(exit_code(results, job.stop.is_set()))
