"""The pytest plugin. Until a test uses it, it imports nothing but pytest."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from nncompat.pytest_session import Check, PluginSession, TargetName

_CHECKS = "nncompat_checks"
REPORT_FIELD = "nncompat_results"  # xdist sends a report's extra fields to the controller.


def parametrize_with_checks(
    *models: Any, targets: str | Sequence[str] = (), inputs: str | Sequence[str] = ()
) -> pytest.MarkDecorator:
    """Run a test once for each model case, model and target. It takes `check`, and calls it.

    A model is a factory, a dict of named factories, or a MODEL of the command line.
    """
    marker: pytest.MarkDecorator = getattr(pytest.mark, _CHECKS)
    return marker.with_args(models=models, targets=targets, inputs=inputs)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("nncompat")
    group.addoption(
        "--nncompat-target",
        action="append",
        default=[],
        metavar="TARGET",
        help="Use this target, such as torch:cpu, and fail if it is unavailable. Repeatable.",
    )
    group.addoption("--nncompat-out", metavar="DIR", help="Write results.json and index.html here.")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{_CHECKS}: set by nncompat.parametrize_with_checks")
    config.addinivalue_line(
        "markers", "nncompat_targets(*globs): the targets that nncompat_target takes in this test"
    )
    config.pluginmanager.register(_Hooks(config), "nncompat-hooks")


class _Hooks:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config

    @cached_property
    def session(self) -> PluginSession:
        from nncompat.pytest_session import PluginSession

        return PluginSession(self.config)

    @property
    def is_used(self) -> bool:
        return "session" in vars(self)

    def pytest_sessionstart(self) -> None:
        if self.config.option.nncompat_target or self.config.option.nncompat_out:
            self.session.check_options()

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if marker := metafunc.definition.get_closest_marker(_CHECKS):
            keys = self.session.plan(metafunc.definition, **marker.kwargs)
            ids = [f"{key.case_id}-{key.subject and key.subject.name}-{key.target}" for key in keys]
            metafunc.parametrize("check", [self.session.check(key) for key in keys], ids=ids)
        if "nncompat_target" in metafunc.fixturenames:
            marker = metafunc.definition.get_closest_marker("nncompat_targets")
            targets = self.session.choose(marker.args if marker else ())
            metafunc.parametrize("nncompat_target", targets, ids=str, indirect=True)

    @pytest.fixture
    def nncompat_target(self, request: pytest.FixtureRequest) -> TargetName:
        """Each target in turn: a string like "torch:cpu", which also has a `device`."""
        return self.session.open(request.param)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if self.is_used:
            self.session.selected = {
                check.key for item in session.items if (check := check_of(item))
            }

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if self.is_used and (results := self.session.results_of(item, report)):
            setattr(report, REPORT_FIELD, results)
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if results := getattr(report, REPORT_FIELD, None):
            self.session.collected.append(results)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self.is_used and not hasattr(self.config, "workerinput"):
            self.session.finish(session)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self.is_used:
            self.session.summarise(terminalreporter)


def check_of(item: pytest.Item) -> Check | None:
    """The `check` that `parametrize_with_checks` gave this test."""
    given = getattr(getattr(item, "callspec", None), "params", {}).get("check")
    return given if item.get_closest_marker(_CHECKS) and hasattr(given, "key") else None
