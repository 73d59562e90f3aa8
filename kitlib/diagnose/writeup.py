"""Turn a failed check of a file into a script and a bug report on disk."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kitlib.compare.findings import Finding
from kitlib.compare.routes import EAGER
from kitlib.diagnose.checker import TIMEOUT
from kitlib.diagnose.launcher import Launcher
from kitlib.diagnose.rehearsal import failure_log
from kitlib.diagnose.render.report import Report
from kitlib.diagnose.render.upstream import bug_report
from kitlib.diagnose.shrunk import shrink_file
from kitlib.errors import KitError
from kitlib.paths import write_new
from kitlib.programs.files import case_text
from kitlib.programs.files.sources import Source

_TEST_OF_EAGER = """\
if __name__ == "__main__":
    torch.testing.assert_close(fn(*inputs()), expected(), equal_nan=True)"""


def write_up(
    source: Source,
    result: Report,
    script_path: Path | None,
    report_path: Path | None,
    **options: Any,
) -> Iterator[str]:
    """Shrink the first failure and write the files asked for. Yields a line about each step."""
    if not result.failures:
        yield "Nothing failed, so nothing was written."
        return
    route = result.worst
    yield f"Shrinking the failure of {route}..."
    try:
        shrunk = shrink_file(source, route=route, failure=result[route], **options)
    except KitError as reason:
        yield str(reason)
        if report_path and route == EAGER and (report := _report_of_eager(source, result[route])):
            yield _created(report_path, report)
        elif report_path:
            yield "No report was written, since there is no script that shows the failure."
        return
    yield shrunk.summary
    if script_path:
        yield _created(script_path, shrunk.script)
    if shrunk.interrupted:  # the script has not been run, so it goes into no report
        raise KeyboardInterrupt
    if report_path:
        yield _created(report_path, shrunk.report())


def _report_of_eager(source: Source, failure: Finding) -> str | None:
    """The case as it is, with a test against its own `expected()`."""
    script = case_text.ending_with(case_text.without_main(source.text), _TEST_OF_EAGER)
    with Launcher(source) as launcher:
        log = failure_log(launcher, script, EAGER, failure, TIMEOUT)
    return log and bug_report(script, EAGER, failure, log=log)


def _created(path: Path, text: str) -> str:
    write_new(path, text)
    return f"Wrote {path}"
