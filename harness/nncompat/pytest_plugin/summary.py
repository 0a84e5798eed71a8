"""The session's results, gathered from test reports in the controlling process."""

from typing import Any

import msgspec
import pytest

from nncompat import registry
from nncompat.errors import UsageError
from nncompat.planning import assemble
from nncompat.pytest_plugin.session import PluginSession, as_usage_error
from nncompat.reporting import folder, terminal
from nncompat.results import Cell, Results, printable
from nncompat.stale import stale_in_the_catalog


class Summary:
    def __init__(self, config: pytest.Config, session: PluginSession) -> None:
        self.session = session
        self.parts: list[Results] = []
        self.results: Results | None = None
        self.last_line = ""
        self.uncollected: list[str] = []
        config.pluginmanager.register(self, "nncompat-summary")
        with as_usage_error():
            out = config.option.nncompat_out
            start = folder.make if config.option.collectonly else folder.prepare
            self.out = start(config.invocation_params.dir / out) if out else None

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:  # Under xdist, the other files' tests still run.
            self.uncollected.append(report.nodeid)

    def add(self, encoded: str) -> None:
        self.parts.append(msgspec.json.decode(encoded, type=Results))

    def _merged(self) -> Results:
        cells: dict[object, Cell] = {}
        for cell in (cell for part in self.parts for cell in part.cells):
            # Two tests may give different factories one name. A failure is never overwritten.
            key = cell.label, cell.target
            if key not in cells or not cells[key].status.fails:
                cells[key] = cell
        order = {case_id: position for position, case_id in enumerate(registry.cases())}
        ordered = sorted(
            cells.values(), key=lambda c: (order.get(c.case, len(order)), c.label, c.target)
        )
        targets = {name: info for part in self.parts for name, info in part.targets.items()}
        results = assemble(
            ordered,
            dict(sorted(targets.items())),
            sorted({model for part in self.parts for model in part.models}),
            stale_in_the_catalog(self.session.waivers, ordered, whole=False),
            {name: info for part in self.parts for name, info in part.cases.items()},
        )
        results.unfinished = next((part.unfinished for part in self.parts if part.unfinished), "")
        return results

    def finish(self, tests: pytest.Session, lost: list[str]) -> None:
        """`lost` are the tests that took an xdist worker down with them."""
        if not (self.parts or self.out or self.session.requested):
            return
        self.results = results = self._merged()
        if self.uncollected:
            results.unfinished = printable(f"{self.uncollected[0]} could not be collected")
        if lost:
            results.unfinished = f"a worker died in {lost[0]}"
        if tests.exitstatus == pytest.ExitCode.INTERRUPTED or tests.shouldfail or tests.shouldstop:
            results.unfinished = "pytest stopped before the last test"
        was_meant_to_judge = results.models or self.session.requested
        if tests.exitstatus == pytest.ExitCode.OK and was_meant_to_judge and results.unjudged():
            tests.exitstatus = pytest.ExitCode.TESTS_FAILED
        if self.out:
            try:
                self.last_line = f"Report: {folder.write(results, self.out)}"
            except UsageError as error:  # Raising would lose pytest's own report of the failures.
                self.last_line = f"ERROR: nncompat: {error}"
                tests.exitstatus = pytest.ExitCode.USAGE_ERROR

    def show(self, reporter: Any) -> None:
        if self.results:
            reporter.section("nncompat")
            for line in terminal.render(self.results, findings=False):
                reporter.line(line.plain)
            if self.last_line:
                reporter.line(self.last_line)
