"""`check` as an assertion, for a test suite."""

from collections.abc import Callable, Mapping
from typing import Any

from kitlib.diagnose import Report, check


def assert_same(
    fn: Callable[..., Any], args: Any = (), kwargs: Mapping[str, Any] | None = None, **options: Any
) -> Report:
    """Fail, with the report, unless the routes were compared with eager and agree with it.

    It takes what `kitlib.check` takes, and passes exactly when `report.ok` is true.
    """
    __tracebackhide__ = True  # pytest then shows the caller's line
    report = check(fn, args, kwargs, **options)
    if objections := report.objections:
        raise AssertionError("\n".join([*objections, "", str(report)]))
    return report
