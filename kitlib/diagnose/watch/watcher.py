"""Let each compiled call run as it would, and compare some of them with eager."""

import contextlib
import functools
import os
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from kitlib import catalog
from kitlib.compare.findings import Finding, judge_run
from kitlib.compare.quiet import quietly
from kitlib.compare.reference import Reference
from kitlib.diagnose.watch.moments import Moment, Site, sites_of_this_call
from kitlib.diagnose.watch.subjects import Subject
from kitlib.errors import KitError
from kitlib.internals.dynamo import interception
from kitlib.programs.calls import Call
from kitlib.programs.outcomes import describe, observe_in_place
from kitlib.programs.trees import tensors

Function = Callable[..., Any]
# After this many, `on_call` hears only of the calls compared and of one each second, to save time.
_CALLS_TOLD_OF = 256


class Watcher:
    """`on_call` gets a call's route, sites and number as it begins, and no route as it ends."""

    def __init__(
        self,
        on_call: Callable[[str | None, tuple[Site, ...], int], object] = lambda *_: None,
        on_failure: Callable[[Subject], object] = lambda subject: None,
    ) -> None:
        self._on_call, self._on_failure = on_call, on_failure
        self._subjects: dict[Hashable, Subject] = {}
        self._home: tuple[int, int] | None = None  # the process and the thread that are watched
        self._calls, self._last_told = 0, 0.0
        self._is_busy = False  # with a call, or with the kit's own work

    @contextlib.contextmanager
    def watching_compiles(self, namespace: dict[str, Any] | None = None) -> Iterator[None]:
        """Watch what the block compiles, and what is compiled already in `namespace`."""
        with (
            interception.intercepting_compiles(self._intercept),
            interception.intercepting_compiled(namespace or {}, self._intercept),
        ):
            self._home = os.getpid(), threading.get_ident()
            try:
                yield
            finally:
                self._home = None

    @contextlib.contextmanager
    def busy(self) -> Iterator[None]:
        """Calls in the block are not the program's own, or are inside one that is watched."""
        was_busy, self._is_busy = self._is_busy, True
        try:
            yield
        finally:
            self._is_busy = was_busy

    @property
    def is_ready(self) -> bool:
        return self._home is not None and not self._is_busy and interception.runs_for_real()

    def take_subjects(self) -> list[Subject]:
        """All that were called since the last time."""
        subjects, self._subjects = self._subjects, {}
        return list(subjects.values())

    def subject(self, route: str, fn: Function, options: dict[str, Any]) -> Subject:
        """Dynamo keeps its graphs by a function's code, and so does this."""
        key: Any = route, getattr(fn, "__code__", type(fn)), repr(options)
        return self._subjects.setdefault(key, Subject(route, options))

    def make(self, subject: Subject, call: Call, run: "RealCall", judge: "Judge") -> Any:
        """Make the program's call, and return or raise what it would without the kit."""
        if self._home != (os.getpid(), threading.get_ident()):
            # Eager's run borrows the program's globals, which its other threads would see.
            subject.count += 1
            subject.obstacle = "it was called from another thread"
            return run.result()
        self._calls += 1
        graphs, is_wanted = interception.graphs_captured(), False
        with self.busy():
            try:
                is_wanted = subject.wants(call, run.identity)
                is_due = self._calls <= _CALLS_TOLD_OF or time.monotonic() > self._last_told + 1
                if is_wanted or is_due:
                    sites, self._last_told = sites_of_this_call(), time.monotonic()
                    run.before = lambda: self._on_call(subject.route, sites, self._calls)
                    run.after = lambda: self._on_call(None, sites, self._calls)
                if is_wanted:
                    with quietly():
                        moment = Moment.of(call, subject.count, sites)
                    subject.keep(moment, judge(moment, call, run))
                    if subject.has_failed:
                        self._on_failure(subject)
            except Exception as error:  # the kit's trouble must not become the program's
                subject.obstacle = str(error) if isinstance(error, KitError) else describe(error)
            try:
                return run.result()
            finally:
                if interception.graphs_captured() > graphs:
                    subject.note_new_graph(was_compared=is_wanted)

    def _intercept(self, fn: Function, options: dict[str, Any]) -> Callable[..., Any]:
        route, options = _route_of(options)
        identity = object()

        def handle(compiled: Function, args: Any, kwargs: Any) -> Any:
            if not self.is_ready:
                return compiled(*args, **kwargs)
            subject, call = (
                self.subject(route, fn, options),
                Call(fn, args, kwargs, options=options),
            )
            run = RealCall(functools.partial(compiled, *args, **kwargs), identity)
            try:
                return self.make(subject, call, run, _judge_compiled)
            finally:
                subject.has_graph = subject.has_graph or interception.has_compiled_code(fn)

        return handle


class RealCall:
    """The program's own call. However often it is asked for its result, it runs once."""

    def __init__(self, run: Callable[[], Any], identity: Hashable) -> None:
        self.identity = identity  # of the compiled function
        self.before: Callable[[], object] = lambda: None
        self.after: Callable[[], object] = lambda: None
        self.error: Exception | None = None
        self._run: Callable[[], Any] | None = run
        self._value: Any = None

    def result(self) -> Any:
        if self._run:
            run, self._run = self._run, None
            self.before()
            try:
                self._value = run()
            except Exception as error:
                self.error = error
            self.after()
        if self.error:
            raise self.error
        return self._value


Judge = Callable[[Moment, Call, RealCall], Finding]


def _judge_compiled(moment: Moment, call: Call, run: RealCall) -> Finding:
    outcome = observe_in_place(call, lambda *_, **__: run.result())
    if not outcome.raised:
        _notice_a_backward(moment, run.result())
    with quietly(), moment.restored():
        return judge_run(
            Reference(moment.call), lambda: outcome, exported=False, own_random_numbers=True
        )


def _notice_a_backward(moment: Moment, result: Any) -> None:
    def notice(_: Any) -> None:
        moment.took_gradients = True

    for tensor in tensors(result, "").values():
        if tensor.grad_fn:
            tensor.grad_fn.register_prehook(notice)


def _route_of(options: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Somebody's own backend takes Inductor's place, as it does in a case file's OPTIONS."""
    backend = options.get("backend", "inductor")
    for name, route in catalog.ROUTES.items():
        if route.backend == backend:
            return name, {key: options[key] for key in options if key != "backend"}
    return "inductor", options
