"""Which passes go into which of Inductor's hooks, and how they enter its cache keys."""

import functools
import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from torch import fx

from kitlib import passes
from kitlib.internals import graphs, inductor, scheduler
from kitlib.internals.compiler_setup import prepare_compiler
from kitlib.passes.core.rewrite import Pass, is_collecting_rewrites
from kitlib.passes.inductor import operators
from kitlib.passes.inductor.stage1_dynamo.follow_float_arguments import UNCACHED
from kitlib.passes.order import pass_names

SKIP = "skip_passes"  # the kit's one option. All others are Inductor's


def skipped_passes(options: dict[str, Any] | None) -> frozenset[str]:
    return pass_names((options or {}).get(SKIP, ()))


def inductor_settings(mode: str | None, options: dict[str, Any] | None) -> inductor.Settings:
    """The changes to Inductor's config. A misspelt option or pass is an error."""
    skipped_passes(options)
    theirs = {name: given for name, given in (options or {}).items() if name != SKIP}
    return inductor.stock_settings(mode, theirs)


def compile_with(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    mode: str | None,
    options: dict[str, Any] | None,
    *,
    joint: Sequence[Pass],
    before: Sequence[Pass],
    after: Sequence[Pass],
    loops: Sequence[Callable[..., Any]],
    name: str | None = None,
) -> Callable[..., Any]:
    """Compile with passes on the `joint` graph, `before` and `after` Inductor's patterns, and on
    the scheduler's `loops`."""
    prepare_compiler()
    inductor.register_lowerings(operators)
    hooked = {
        inductor.JOINT: joint,
        inductor.BEFORE_PATTERNS: before,
        inductor.AFTER_PATTERNS: after,
        inductor.SCHEDULER: loops,
    }
    parts = [each for each in module.modules() if isinstance(each, fx.GraphModule)]
    names = [each.__name__ for stage in hooked.values() for each in stage]
    # Passes ask which operator a node came from, and the key of a decomposed graph leaves that out.
    key = source_hash(), *names, *(each.code for each in parts)
    settings = inductor.with_passes(inductor_settings(mode, options), hooked, key)
    if is_collecting_rewrites():
        settings |= {"fx_graph_cache": False, "fx_graph_remote_cache": False}
    cached = not any(UNCACHED in node.meta for each in parts for node in each.graph.nodes)
    return inductor.compile_graph(
        module, example_inputs, settings, name=name, autograd_cache=cached
    )


@functools.cache
def source_hash() -> str:
    """Changes with any file of the passes or of their hooks, and with it every cache key."""
    files = sorted(Path(passes.__file__).parent.rglob("*.py"))
    files += [Path(str(each.__file__)) for each in (graphs, inductor, scheduler)]
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in files)).hexdigest()
