"""One recording, from running the script to writing the file."""

import atexit
import builtins
import importlib
import inspect
import os
import platform
import sys
import threading
import traceback
import types
import warnings
from pathlib import Path
from typing import Any

from . import catching, factories, manifest, precision
from .hooks import Hooks
from .journal import LOOKS, Journal
from .loading import Loader
from .models import Models
from .sites import Site, Table
from .store import Store
from .syntax import PREFIX
from .training import Training


class _Enough(SystemExit):
    """The script has made its steps."""


class Session:
    def __init__(self, job: Any) -> None:
        self._job, self._process = job, os.getpid()
        self._table, self._store = Table(), Store(job["budget"])
        self._journal, self._loader = Journal(self._table, self._store), Loader(self._table, LOOKS)
        self._training = Training(self._journal, self._loader, job["steps"], self._stop)
        self._models = Models(self._journal)
        self._hooks = Hooks(self._journal, self._loader, self._training, self._models)
        self._stopped = self._refused = False
        self._failure = ""

    def _stop(self) -> None:
        if self._stopped:  # The script caught the first request.
            _exit_now()
        self._stopped = True
        raise _Enough

    def run(self) -> None:
        for part in (self._hooks, self._loader, self._training, self._journal.catching):
            part.install()
        # These cannot be imported at exit, where PyTorch may yet ask for them.
        for pool in ("thread", "process"):
            importlib.import_module(f"concurrent.futures.{pool}")
        # Finishing resets the models, so it waits for the script's threads and exit handlers.
        atexit.register(self._finish)
        try:
            if self._job.get("as_module"):
                self._run_module(self._job["script"])
            elif "script" in self._job:
                path = self._job["script"]
                sys.path.insert(0, str(Path(path).resolve().parent))
                self._run_script(path)
            else:
                sys.argv[1:] = []
                factories.record(self._job, self._models, self._calling)
        except factories.BadModel as error:
            self._refuse(str(error))
        except BaseException as error:
            if os.getpid() != self._process:
                raise
            catching.ends_script(error)
            self._failure = "" if self._stopped else _failure(error)
        threads = [each for each in threading.enumerate() if not each.daemon]
        if self._stopped and len(threads) > 1:  # They would wait for the loop for ever.
            _exit_now()

    def _refuse(self, reason: str) -> None:
        self._refused = True
        Path(self._job["refusal"]).write_text(reason, "utf-8", "surrogateescape")

    def _run_module(self, name: str) -> None:
        sys.path.insert(0, str(Path.cwd()))
        sys.argv[:] = ["-m", *self._job["arguments"]]  # As its packages see it under Python.
        spec = factories.main_module(name)
        self._run_script(spec.origin, __spec__=spec, __package__=spec.parent)

    def _run_script(self, path: str, **names: Any) -> None:
        try:
            code = self._loader.compile(path)
        except (SyntaxError, ValueError) as error:
            self._refuse(f"Python {platform.python_version()} cannot read {path}: {error}")
            return
        self._main = sys.modules["__main__"]  # Kept, or its globals would be cleared.
        module = sys.modules["__main__"] = types.ModuleType("__main__")
        vars(module).update(names, __file__=path, __builtins__=builtins)
        vars(module)[f"{PREFIX}looks__"] = self._table.looks
        sys.argv[:] = [path, *self._job["arguments"]]
        exec(code, vars(module))

    def _calling(self, model: Any, factory: Any) -> Any:
        """What a model of PyTorch's own layers does is put down to the line of its factory."""
        code = getattr(factory.__init__ if inspect.isclass(factory) else factory, "__code__", None)
        path, line = (code.co_filename, code.co_firstlineno) if code else (self._job["module"], 1)
        self._table.sites.append(Site(self._loader.file(path), line, 0, None))
        self._table.looks[:] = [LOOKS] * len(self._table.looks)
        return self._hooks.callee(len(self._table.sites) - 1, model)

    def _finish(self) -> None:
        if self._refused or os.getpid() != self._process:
            return
        self._journal.open = False
        self._table.looks[:] = [0] * len(self._table.looks)
        warnings.simplefilter("ignore")
        precision.make_full()
        ending = {"subject": self._job["subject"], "failure": self._failure}
        contents = manifest.of(self._journal, self._hooks.entered)
        contents.update(ending, stopped=self._stopped, models=self._models.finish())
        try:
            self._store.write(self._job["output"], contents)
        except OSError as error:
            self._refuse(f"cannot write the recording: {error.strerror}")


def _exit_now() -> None:
    atexit._run_exitfuncs()
    sys.stdout.flush()
    os._exit(0)


def _failure(error: BaseException) -> str:
    """How the script ended, unless it ended well. Its traceback is printed, as Python would."""
    if isinstance(error, KeyboardInterrupt):
        return ""  # The way to end a script that has no steps to count.
    if isinstance(error, SystemExit):
        return "" if error.code in (0, None) else f"it exits with {error.code!r}"
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if Path(frame.filename).parent != Path(__file__).parent]
    lines = [*traceback.format_list(own), *traceback.format_exception_only(type(error), error)]
    print("Traceback (most recent call last):\n" + "".join(lines), end="", file=sys.stderr)
    return f"it raises {type(error).__name__}: {' '.join(str(error).split())[:300]}"


def main(job: Any) -> None:
    Session(job).run()
