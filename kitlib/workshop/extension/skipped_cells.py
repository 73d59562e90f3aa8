"""Let Run All go on past a cell that cannot run here, or cannot run yet."""

import contextlib
import sys
from types import TracebackType
from typing import Any

from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult, InteractiveShell

from kitlib import errors, workshop
from kitlib.errors import KitError
from kitlib.formatting import wrapped
from kitlib.releases.magic import NotRun, Results
from kitlib.workshop.cells import checks_in, names_in, variables_in

UNFINISHED = "This runs your answer, so finish the exercise above first."


class Skipper:
    """Turns a missing compiler, Triton, hook, answer or recording into one sentence.

    A later cell that needs a name from a skipped cell is skipped for the same reason.
    """

    def __init__(self) -> None:
        self.never_defined: dict[str, str] = {}
        self.shell: Any = None
        self.cell = ""
        self.before: dict[str, Any] = {}  # the variables that the cell binds, as they were
        self.not_run: set[str] = set()  # the reasons that come of an `%%on_release` cell

    def attach(self, shell: InteractiveShell) -> None:
        self.shell = shell
        shell.set_custom_exc((Exception,), lambda shell, *info, **kw: self.show(shell, *info, **kw))
        shell.events.register("pre_run_cell", self.remember)
        shell.events.register("post_run_cell", self.forgive)
        if errors.notice_stopped_import(getattr(sys, "last_value", None)):
            print(wrapped(errors.RESTART))

    def remember(self, info: ExecutionInfo) -> None:
        self.cell, names = info.raw_cell or "", self.shell.user_ns
        self.before = {name: names[name] for name in variables_in(self.cell) & names.keys()}

    def reason(self, error: BaseException | None) -> str | None:
        """Why the cell that raised `error` is skipped, or None if the error is to be shown."""
        if not isinstance(error, Exception):
            return None
        for cause in errors.causes(error):
            if isinstance(cause, NameError) and cause.name in self.never_defined:
                return self.never_defined[cause.name]
        if errors.is_unfinished(error) and not checks_in(self.cell):
            return UNFINISHED
        if reason := self._release_not_run(error):
            self.not_run.add(reason)
            return reason
        reason = errors.why_unavailable(error)
        return None if reason == errors.RESTART else reason  # no cell below would fare better

    def _release_not_run(self, error: Exception) -> str | None:
        if isinstance(error, NotRun):
            return str(error)
        if not self.shell or isinstance(error, NameError):
            return None
        for name in names_in(self.cell).needed:
            if isinstance(results := self.shell.user_ns.get(name), Results) and results.not_run:
                return results.not_run
        magics = self.shell.magics_manager.registry.get("ReleaseMagics")
        return magics and magics.files.why_absent(error)

    def show(
        self,
        shell: InteractiveShell,
        kind: type[BaseException],
        error: BaseException,
        traceback: TracebackType,
        **options: Any,
    ) -> None:
        if reason := self.reason(error):
            print(wrapped(f"Skipped. {reason}"))
            for number in checks_in(self.cell):
                with contextlib.suppress(KitError):  # there is no such exercise
                    workshop.exercise(number).show_recording()
        elif errors.why_unavailable(error) == errors.RESTART:
            shell.showtraceback((KitError, KitError(errors.RESTART), None), exception_only=True)
        elif isinstance(error, KitError):
            shell.showtraceback((kind, error, traceback), exception_only=True)
        else:
            shell.showtraceback((kind, error, traceback), **options)

    def forgive(self, result: ExecutionResult | None) -> None:
        before, self.before = self.before, {}
        if not result or not result.info:
            return
        bound = names_in(result.info.raw_cell or "").bound
        if errors.notice_stopped_import(result.error_in_exec):
            print(wrapped(errors.RESTART))
        elif reason := self.reason(result.error_in_exec):
            result.error_in_exec = None
            self.never_defined |= dict.fromkeys(bound, reason)
            if reason in self.not_run:  # what the cell left from an earlier run would pass for new
                for name, value in before.items():
                    if self.shell.user_ns.get(name, self) is value:
                        del self.shell.user_ns[name]
        else:
            for name in bound:
                self.never_defined.pop(name, None)
