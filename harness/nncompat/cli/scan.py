"""`scan`."""

import gc
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from nncompat.cli.app import app
from nncompat.cli.options import Jobs, Out
from nncompat.errors import UsageError


@app.command()
def scan(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="Python files, notebooks and folders.")
    ],
    start: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="VERSION",
            help="The PyTorch that the code was written for.  [default: any]",
        ),
    ] = None,
    end: Annotated[
        str | None,
        typer.Option(
            "--to", metavar="VERSION", help="The PyTorch to move to.  [default: the newest]"
        ),
    ] = None,
    diff: Annotated[bool, typer.Option("--diff", help="Print what --fix would change.")] = False,
    fix: Annotated[
        bool, typer.Option("--fix", help="Make the rewrites that keep the behaviour.")
    ] = False,
    every_note: Annotated[
        bool, typer.Option("--all", help="List every place of every note.")
    ] = False,
    jobs: Jobs = None,
    out: Out = None,
) -> None:
    """Find removed and changed APIs, and CUDA-only code, without running anything."""
    gc.disable()  # Imports and a scan leave next to no cycles, and looking for some is slow.

    from nncompat.migration import scan as scanner
    from nncompat.migration.scan.discovery import discover
    from nncompat.migration.scan.files import Job, Mode
    from nncompat.migration.scan.listing import listing
    from nncompat.migration.scan.selection import Window
    from nncompat.migration.scan.waiving import Waivers
    from nncompat.reporting import folder, terminal
    from nncompat.results import plural, printable
    from nncompat.settings import DEFAULT_JOBS

    if diff and fix:
        raise UsageError("give --diff or --fix, not both")
    if jobs is not None and jobs < 1:
        raise UsageError("--jobs must be at least 1")
    mode = Mode.FIX if fix else Mode.DIFF if diff else Mode.REPORT
    job = Job(Window.between(start, end), mode, Waivers.load())
    files, destination = discover(paths), folder.prepare(out)
    results, diffs = scanner.run(files, job, jobs or DEFAULT_JOBS)
    if diff:
        patch = b"".join(diffs)
        if sys.stdout.isatty():
            patch = printable(
                patch.decode(errors="replace").replace("\r\n", "\n").expandtabs()
            ).encode()
        sys.stdout.buffer.write(patch)
        sys.stdout.flush()
    with redirect_stdout(sys.stderr if diff else sys.stdout):  # A patch must be alone in a pipe.
        try:
            page = folder.write(results, destination)
        finally:  # A full disk must not lose the findings as well.
            terminal.print_lines(listing(results, every_note))
            if fix:
                print(f"Rewrote {plural(len(diffs), 'file')}.")
        terminal.print_lines([f"Report: {printable(str(page))}"])
    gc.freeze()  # Or Python looks through all of it on the way out.
    raise typer.Exit(0 if results.ok else 1)
