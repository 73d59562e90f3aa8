"""The server in which a case file runs. This imports no torch, so it can be started first."""

from collections.abc import Iterable

from kitlib.process import Python

_CHECKING = "kitlib.diagnose.checker"
_NEED_INDUCTOR = {"inductor", "kitlib"}


def python_for(routes: Iterable[str] | None) -> Python:
    """None stands for the default routes."""
    if routes is None or _NEED_INDUCTOR.intersection(routes):
        return Python((_CHECKING, "kitlib.internals.caches:warm_compiler"))
    return Python((_CHECKING, "torch._dynamo"))
