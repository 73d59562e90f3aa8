"""`pytest --kitlib` holds every compiled call of a test suite to eager.

pytest imports this module in every run, so without that flag it does nothing and imports no torch.
"""

import contextlib
from collections.abc import Generator
from typing import Any

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    help_text = "compare each compiled or exported call with eager, and fail the test if it differs"
    parser.addoption("--kitlib", action="store_true", help=help_text)


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """This early, since a conftest may import the modules that compile."""
    if getattr(early_config.known_args_namespace, "kitlib", False):
        _start(early_config)


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("kitlib") and not config.pluginmanager.has_plugin("kitlib-watch"):
        _start(config)


def _start(config: pytest.Config) -> None:
    from kitlib.diagnose.watch.exports import watching
    from kitlib.diagnose.watch.watcher import Watcher
    from kitlib.internals.compiler_setup import prepare_compiler

    prepare_compiler()
    watcher, held = Watcher(), contextlib.ExitStack()
    held.enter_context(watching(watcher))
    config.add_cleanup(held.close)
    config.pluginmanager.register(_Checks(watcher), "kitlib-watch")


class _Checks:
    def __init__(self, watcher: Any) -> None:
        self._watcher = watcher

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """A fixture's calls count too, in the phase that made them."""
        from kitlib.diagnose.render.report import Report
        from kitlib.diagnose.watch import verdicts

        test = yield
        if subjects := self._watcher.take_subjects():
            with self._watcher.busy():
                found = Report(verdicts.findings(subjects, verdicts.Request(), explain=True))
            # pytest-xdist carries this attribute from a worker to the summary.
            test.kitlib = found.exit_status, "; ".join(found.objections)  # type: ignore[attr-defined]
            if found.failures and test.passed:
                test.outcome, test.longrepr = "failed", f"It differs from eager.\n{found}"
            elif found.failures:
                test.sections.append(("It differs from eager", str(found)))
        return test

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        tests = [
            x for each in terminalreporter.stats.values() for x in each if hasattr(x, "kitlib")
        ]
        agreed, differed, uncompared = ([x for x in tests if x.kitlib[0] == n] for n in range(3))
        terminalreporter.section("kitlib")
        terminalreporter.line(
            f"Tests whose compiled calls agree with eager: {len(agreed)}. "
            f"Differ: {len(differed)}. Could not be compared: {len(uncompared)}."
        )
        for test in uncompared:
            terminalreporter.line(f"{test.nodeid}: {test.kitlib[1]}")
