"""The command line. Imports wait until a command runs, so that `--help` is instant."""

import errno
import gc
import sys
from contextlib import suppress

from nncompat.cli import cells, execute, migrate, report, scan  # noqa: F401 (each adds its commands)
from nncompat.cli.app import app
from nncompat.errors import UsageError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def main() -> None:
    gc.set_threshold(100_000)  # Imports and results make many objects, and hardly any garbage.
    try:
        app(prog_name="nncompat")
    except Exception as error:
        from nncompat.reference.plugins import BadPlugin
        from nncompat.results import printable

        message = str(error)
        if isinstance(error, OSError) and error.errno in _NO_ROOM:
            message = f"cannot write {error.filename or 'its output'}: {error.strerror}"
            with suppress(OSError):  # Or Python tries it again on the way out.
                sys.stdout.close()
        elif not isinstance(error, UsageError | BadPlugin):
            raise
        print(f"nncompat: {printable(message)}", file=sys.stderr)
        sys.exit(2)
