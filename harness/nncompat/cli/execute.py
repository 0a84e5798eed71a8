"""`exec`."""

from typing import Annotated

import typer

from nncompat.cli.app import app
from nncompat.cli.ending import exit_code, publish
from nncompat.cli.options import AsModule, Out


@app.command("exec", context_settings={"allow_interspersed_args": False})
def execute(
    script: Annotated[str, typer.Argument(metavar="SCRIPT")],
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[ARGS]...")] = None,
    steps: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="End it after N optimizer steps.")
    ] = None,
    timeout: Annotated[
        float | None, typer.Option(min=0.001, help="Seconds that it may take.  [default: any]")
    ] = None,
    as_module: AsModule = False,
    out: Out = None,
) -> None:
    """Run your script on simulated CUDA, and report every misplaced tensor."""
    import threading

    from nncompat import api
    from nncompat.reporting import folder
    from nncompat.running.script import require_module, require_readable, run_script
    from nncompat.settings import load_settings

    (require_module if as_module else require_readable)(script)
    command = ["-m"] * as_module + [script, *(arguments or ())]
    waivers, stop = load_settings()[0].waivers, threading.Event()
    destination = folder.prepare(out)
    with api.stopping_on_signals(stop.set):
        results, ending = run_script(command, steps, timeout, waivers, stop)
        if ending:
            print(f"\nnncompat: {ending.share}.\n")
        publish(results, destination)
    raise typer.Exit(exit_code(results, stop.is_set()))
