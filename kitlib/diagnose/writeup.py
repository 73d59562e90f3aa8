"""Turn a failed check of a case file into a script and a bug report on disk."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kitlib.diagnose.render.report import Report
from kitlib.diagnose.render.upstream import bug_report
from kitlib.diagnose.shrunk import shrink_file
from kitlib.errors import KitError
from kitlib.programs.files import cases


def write_up(
    case: Path, result: Report, script_path: Path | None, report_path: Path | None, **options: Any
) -> Iterator[str]:
    """Shrink the first failure and write the files asked for. Yields a line about each step."""
    if not result.failures:
        yield "Nothing failed, so nothing was written."
        return
    route = result.worst
    finding = result[route]
    yield f"Shrinking the failure of {route}..."
    interrupted = False
    try:
        shrunk = shrink_file(case, route=route, failure=finding, **options)
    except KitError as reason:
        yield str(reason)
        script = cases.read(case)  # a report can still quote the case as it is
    else:
        yield shrunk.summary
        script, finding, interrupted = shrunk.script, shrunk.finding, shrunk.interrupted
        if script_path:
            yield _create(script_path, script)
    if report_path:
        yield _create(report_path, bug_report(script, route, finding))
    if interrupted:
        raise KeyboardInterrupt


def _create(path: Path, text: str) -> str:
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise KitError(f"Cannot write {path}: {error.strerror}.") from error
    return f"Wrote {path}"
