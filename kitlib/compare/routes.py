"""The ways to run a model other than eagerly."""

import contextlib
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from kitlib import catalog
from kitlib.compare import onnx_runtime
from kitlib.errors import NO_COMPILER, KitError, Unavailable
from kitlib.internals.caches import fresh_compile, private_graph_caches
from kitlib.programs.calls import Call
from kitlib.programs.compilers import always_compiling, compiler
from kitlib.programs.exports import export, flat_inputs, run_exported
from kitlib.programs.outcomes import Outcome, describe, observe


class RunInEager(Protocol):
    call: Call
    eager: Outcome


@dataclass(frozen=True)
class Compiled:
    """torch.compile, with this backend."""

    backend: str
    caches: bool = True  # whether later calls may find graphs that earlier ones left

    def run(self, reference: RunInEager) -> Outcome:
        call = reference.call
        use_caches = self.caches and reference.eager.later and not call.only_repeats
        with (
            fresh_compile() as graphs_captured,
            private_graph_caches() if use_caches else contextlib.nullcontext(),
            always_compiling(),
        ):
            outcome = observe(call, compiler(self.backend, call.options))
            errors = [each.raised for each in outcome.calls if each.raised]
            if not errors and not graphs_captured():
                raise Unavailable("torch.compile captured no graph, so it all ran in eager")
        if any("InvalidCxxCompiler" in error for error in errors):
            raise Unavailable(NO_COMPILER)
        return outcome

    def with_kit(self) -> "Compiled":
        return Compiled("kitlib")


@dataclass(frozen=True)
class Exported:
    """An export to ONNX, which ONNX Runtime runs, or else torch.export by itself."""

    dynamo: bool
    kit: bool = False
    optimize_model: bool = True
    optimize_runtime: bool = True
    onnx: bool = True

    def run(self, reference: RunInEager) -> Outcome:
        from kitlib.passes import export_onnx

        call, eager = reference.call, reference.eager
        if not self.onnx:
            return run_exported(call, eager)
        if not eager.raised and not onnx_runtime.comparable(eager).outputs:
            raise Unavailable("it returns no tensor, so there is nothing to export")
        options = {"optimize": self.optimize_model} if self.dynamo else {}
        exporter = export_onnx if self.kit else None
        with tempfile.TemporaryDirectory(prefix="kitlib-") as folder:
            model = Path(folder, "model.onnx")
            try:
                export(call, eager, str(model), dynamo=self.dynamo, exporter=exporter, **options)
            except Exception as error:
                return Outcome(raised=describe(error))
            return onnx_runtime.run(model, flat_inputs(call), eager, optimize=self.optimize_runtime)

    def with_kit(self) -> "Exported":
        return replace(self, kit=self.onnx)  # the kit has no passes for torch.export


Route = Compiled | Exported


def _route_of(spec: catalog.RouteSpec) -> Route:
    if spec.backend:
        return Compiled(spec.backend)
    if spec.dynamo is None:
        return Exported(dynamo=True, onnx=False)
    return Exported(spec.dynamo, kit=not spec.since)


EAGER = "eager"
ROUTES = {name: _route_of(spec) for name, spec in catalog.ROUTES.items() if name != EAGER}
DEFAULT = ("inductor", "onnx-dynamo")


def chosen(names: str | Iterable[str] | None) -> list[str]:
    """The routes asked for, once each, or the default ones."""
    listed = [names] if isinstance(names, str) else list(names or DEFAULT)
    for name in listed:
        if name != EAGER and name not in ROUTES:
            raise KitError(f"No route is called {name!r}. Choose from: eager, {', '.join(ROUTES)}.")
    return list(dict.fromkeys(listed))
