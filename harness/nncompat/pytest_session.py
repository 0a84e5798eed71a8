"""What the pytest plugin does once it is used: cells as tests, and their results."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import msgspec
import pytest

from nncompat import inputs as input_specs
from nncompat import registry
from nncompat.cells import Session, run_cell
from nncompat.errors import UsageError
from nncompat.execution import Execution
from nncompat.keys import CellKey
from nncompat.locations import display
from nncompat.planning import Plan, assemble, framework_of
from nncompat.pytest_plugin import check_of
from nncompat.reference.plugins import BadPlugin
from nncompat.reporting import folder, terminal
from nncompat.results import CaseInfo, Cell, Finding, Results, Status, printable
from nncompat.settings import load_settings, stale_waivers
from nncompat.subjects import Subject, entries_of, from_callables, parse_model
from nncompat.targets import Target, choose_targets


class CheckFailed(AssertionError):
    """A cell's findings. Where the model raised, the traceback goes on into it, for --pdb."""


class TargetName(str):
    """Such as "torch:cuda". `device` is what the framework calls it: here, "cuda"."""

    framework: str
    backend: str
    device: str


class Check:
    """One cell. Calling it runs the cell, and fails, skips or xfails the test to match."""

    def __init__(self, key: CellKey, session: PluginSession) -> None:
        self.key, self._session = key, session

    def __repr__(self) -> str:
        return f"<check {self.key.label} on {self.key.target}>"

    def __call__(self) -> None:
        __tracebackhide__ = True
        session, key = self._session, self.key
        cell = run_cell(key, session)
        if cell.blocked_by:
            blocker = key.sibling(registry.cases()[cell.blocked_by])
            if blocker not in session.selected and session.done[blocker].status.fails:
                key, cell = blocker, session.done[blocker]  # No other test would report it.
        if cell.status.fails:
            lines = terminal.describe_failure(cell)
            if (error := session.errors.pop(key, None)) is None:
                pytest.fail("\n".join(lines), pytrace=False)
            raise CheckFailed("\n".join(lines)).with_traceback(error.__traceback__) from None
        if cell.status is Status.KNOWN:
            pytest.xfail(cell.reason)
        if cell.status is Status.UNAVAILABLE and session.requested:
            pytest.fail(f"{key.target} is unavailable: {cell.reason}", pytrace=False)
        if cell.status is not Status.PASS:
            prefix = "" if cell.blocked_by else f"{cell.status}: "
            pytest.skip(f"{prefix}{cell.reason}")


@contextmanager
def _as_usage_error() -> Iterator[None]:
    try:
        yield
    except (UsageError, BadPlugin) as error:
        raise pytest.UsageError(f"nncompat: {error}") from None


class PluginSession(Session):
    def __init__(self, config: pytest.Config) -> None:
        with _as_usage_error():
            self.settings, self.root = load_settings(config.rootpath)
        super().__init__(self.settings.waivers)
        self.config = config
        self.requested: list[str] = config.option.nncompat_target
        self.selected: set[CellKey] = set()
        self.errors: dict[CellKey, Exception] = {}
        self.collected: list[str] = []  # From every report, whichever process ran the test.
        self.results: Results | None = None
        self.page: Path | None = None
        self._out: Path | None = None

    def execute(self, key: CellKey) -> Execution:
        execution = super().execute(key)
        if execution.error and execution.cell.status is Status.FAIL:
            self.errors[key] = execution.error
        return execution

    def check_options(self) -> None:
        with _as_usage_error():
            choose_targets(self.requested, legacy=False)
            if (out := self.config.option.nncompat_out) and not hasattr(self.config, "workerinput"):
                self._out = folder.prepare(self.config.invocation_params.dir / out)

    # Collection

    def choose(self, own: Sequence[str]) -> list[Target]:
        """The command line narrows a test's own targets, which stand in for the settings."""
        with _as_usage_error():
            if not self.requested:
                return choose_targets(own or self.settings.targets, legacy=False)
            chosen = choose_targets(self.requested, legacy=False)
        return [t for t in chosen if not own or any(fnmatchcase(str(t), glob) for glob in own)]

    def plan(
        self, test: pytest.Item, models: Sequence[Any], targets: Any, inputs: Any
    ) -> list[CellKey]:
        targets, inputs = ([x] if isinstance(x, str) else x for x in (targets, inputs))
        plan, base = Plan(), test.path.parent
        plan.targets = self.choose(targets)
        with _as_usage_error():
            if not models:
                models, base = self.settings.models, self.root
            if not models:
                raise UsageError("parametrize_with_checks got no model, and the settings list none")
            for spec in inputs:
                input_specs.validate(spec)
            named = [str(model) for model in models if isinstance(model, str | Path)]
            subjects: list[Subject] = from_callables(
                [m for m in models if not isinstance(m, str | Path)], inputs
            )
            for text in named:
                subjects += entries_of(parse_model(text, inputs, base))
            for subject in subjects:
                plan.add_model(subject, framework_of(subject))
        return plan.keys

    def check(self, key: CellKey) -> Check:
        return Check(key, self)

    def open(self, target: Target) -> TargetName:
        info = self.target_info(target)
        if not info.available:
            reason = f"{target} is unavailable: {info.reason}. {info.remedy}"
            pytest.fail(reason, pytrace=False) if self.requested else pytest.skip(reason)
        name = TargetName(target)
        name.framework, name.backend = target.framework, target.backend
        name.device = "cpu" if target.backend in ("compile", "export") else target.backend
        return name

    # Results

    def results_of(self, item: pytest.Item, report: pytest.TestReport) -> str | None:
        """The cells behind a test's report, as the JSON of a `Results`."""
        if report.when == "teardown" or (report.when == "setup" and report.passed):
            return None
        params = getattr(getattr(item, "callspec", None), "params", {})
        rerun = shlex.join(
            ["pytest", item.nodeid, *(f"--nncompat-target={t}" for t in self.requested)]
        )
        if check := check_of(item):
            if check.key not in self.done:
                if report.passed:
                    report.outcome, report.longrepr = "failed", "the test never calls check()"
                return None
            results = self._cells_of(check.key, rerun)
        elif isinstance(target := params.get("nncompat_target"), Target):
            results = self._test_as_cell(item, report, target, rerun)
        else:
            return None
        for info in results.targets.values():
            info.requested = bool(self.requested)
        return msgspec.json.encode(results).decode()

    def _cells_of(self, key: CellKey, rerun: str) -> Results:
        keys = [key]
        if blocker := self.done[key].blocked_by:
            keys += {key.sibling(registry.cases()[blocker])} - self.selected
        cells = [msgspec.structs.replace(self.done[each], rerun=rerun) for each in keys]
        return Results(
            targets={str(key.target): self.target_info(key.target)},
            cases={each.case_id: each.case.info() for each in keys},
            models=[cells[0].subject or ""],
            cells=cells,
        )

    def _test_as_cell(
        self, item: pytest.Item, report: pytest.TestReport, target: Target, rerun: str
    ) -> Results:
        info = self.target_info(target)
        name = (
            item.nodeid.replace(f"[{target}]", "")
            .replace(f"{target}-", "")
            .replace(f"-{target}", "")
        )
        cell = Cell(case=name, subject=None, target=str(target), status=Status.PASS, rerun=rerun)
        if not info.available:
            cell.status, cell.reason = Status.UNAVAILABLE, f"{info.reason}. {info.remedy}"
        elif report.failed:
            crash = getattr(report.longrepr, "reprcrash", None)
            message = crash.message if crash else str(report.longrepr)
            file, line = (display(crash.path), crash.lineno) if crash else (None, None)
            cell.status = Status.FAIL
            cell.findings = [
                Finding(kind="test", message=message, file=file, line=line, blames="line")
            ]
        elif report.skipped and hasattr(report, "wasxfail"):
            cell.status, cell.reason = Status.KNOWN, printable(report.wasxfail)
        elif report.skipped:
            why = report.longrepr[2] if isinstance(report.longrepr, tuple) else ""
            cell.status, cell.reason = Status.NOT_APPLICABLE, printable(why)
        summary = (
            (getattr(getattr(item, "function", None), "__doc__", None) or "")
            .strip()
            .partition("\n")[0]
        )
        case = CaseInfo(kind="your tests", summary=summary, source="")
        return Results(targets={str(target): info}, cases={cell.case: case}, cells=[cell])

    def _merged(self) -> Results:
        parts = [msgspec.json.decode(text, type=Results) for text in self.collected]
        order = {case_id: position for position, case_id in enumerate(registry.cases())}
        cells: dict[tuple[str, str | None, str], Cell] = {}
        for cell in (cell for part in parts for cell in part.cells):
            # Two tests may give different factories one name. A failure is never overwritten.
            key = cell.case, cell.subject, cell.target
            if key not in cells or not cells[key].status.fails:
                cells[key] = cell
        ordered = sorted(
            cells.values(), key=lambda c: (order.get(c.case, len(order)), c.label, c.target)
        )
        targets = {name: info for part in parts for name, info in part.targets.items()}
        return assemble(
            ordered,
            dict(sorted(targets.items())),
            sorted({model for part in parts for model in part.models}),
            stale_waivers(self.waivers, ordered, registry.cases(), whole=False),
            {name: info for part in parts for name, info in part.cases.items()},
        )

    def finish(self, session: pytest.Session) -> None:
        if self.config.option.collectonly or not (self.collected or self._out or self.requested):
            return
        self.results = results = self._merged()
        if (
            session.exitstatus == pytest.ExitCode.INTERRUPTED
            or session.shouldfail
            or session.shouldstop
        ):
            results.unfinished = "pytest stopped before the last test"
        is_unjudged = any(problem.startswith("nothing was") for problem in results.problems())
        if (
            is_unjudged
            and (results.models or self.requested)
            and session.exitstatus == pytest.ExitCode.OK
        ):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        if self._out:
            with _as_usage_error():
                self.page = folder.write(results, self._out)

    def summarise(self, reporter: Any) -> None:
        if self.results:
            reporter.section("nncompat")
            for line in terminal.render(self.results, findings=False):
                reporter.line(line.plain)
            if self.page:
                reporter.line(f"Report: {self.page}")
