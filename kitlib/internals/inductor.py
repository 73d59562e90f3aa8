"""Inductor's options, the hooks that take custom passes, and lowerings for the kit's operators.

Run on torch 2.11, 2.13 and 2.16.
"""

import functools
import inspect
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import fx
from torch._functorch import config as autograd_config
from torch._inductor import config, custom_graph_pass
from torch._inductor.custom_graph_pass import CustomGraphPass

Settings = dict[str, Any]  # changes to Inductor's config

JOINT = "joint_custom_pre_pass"
BEFORE_PATTERNS = "post_grad_custom_pre_pass"
AFTER_PATTERNS = "post_grad_custom_post_pass"
SCHEDULER = "_pre_fusion_custom_pass"

# PyTorch 2.11 lacks this class: its scheduler hook takes a CustomGraphPass.
_SchedulerPass: Any = getattr(custom_graph_pass, "CustomSchedulerPass", CustomGraphPass)


def stock_settings(mode: str | None, options: dict[str, Any]) -> Settings:
    """What `torch.compile` makes of these. What stock refuses is refused here, by the same code."""
    return dict(torch._TorchCompileInductorWrapper(mode, options, None).config)


def check_options_at_once(
    backend: Callable[..., Any], settings_for: Callable[[str | None, Any], Settings]
) -> None:
    """Make `torch.compile` itself refuse a misspelt option for `backend`, as it does for Inductor.

    A backend sees its options only with its first graph, where an error reads as a crash of the
    compiler or is suppressed. But `torch.compile` asks its wrapper of the backend for
    `get_compiler_config`, if it has one. The wrappers of other backends still have none.
    """

    def get_compiler_config(wrapper: Any) -> Callable[[], Settings]:
        if wrapper.compiler_fn is not backend:
            raise AttributeError("get_compiler_config")
        from torch._inductor.compile_fx import get_patched_config_dict

        settings = settings_for(wrapper.kwargs.get("mode"), wrapper.kwargs.get("options"))
        return lambda: get_patched_config_dict(settings)

    if not hasattr(torch._TorchCompileWrapper, "get_compiler_config"):
        torch._TorchCompileWrapper.get_compiler_config = property(get_compiler_config)  # type: ignore[attr-defined]


def with_passes(
    settings: Settings, passes: Mapping[str, Sequence[Any]], key: tuple[str, ...]
) -> Settings:
    """`settings` with passes for each hook, after the user's own. `key` enters the cache keys."""
    hooked = dict(settings)
    for hook, ours in passes.items():
        given = settings.get(hook, getattr(config, hook))
        if isinstance(given, list | tuple):
            theirs = list(given)
        else:
            theirs = [given] if given else []
        if hook == SCHEDULER:
            hooked[hook] = _SchedulerHook(theirs, ours, key)
        elif hasattr(custom_graph_pass, "get_custom_graph_passes"):
            hooked[hook] = [*theirs, _GraphHook([], ours, key)]
        else:  # older releases take one pass, not a list
            hooked[hook] = _GraphHook(theirs, ours, key)
    return hooked


def compile_graph(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    settings: Settings,
    *,
    name: str | None,
    autograd_cache: bool,
) -> Callable[..., Any]:
    """Compile one of Dynamo's graphs as the stock backend does."""
    from torch._inductor.compile_fx import compile_fx  # takes seconds

    takes_a_name = "compile_region_name" in inspect.signature(compile_fx).parameters
    named: dict[str, Any] = {"compile_region_name": name} if takes_a_name else {}
    off = {"enable_autograd_cache": False, "enable_remote_autograd_cache": False}
    with autograd_config.patch({} if autograd_cache else off):
        return compile_fx(module, example_inputs, config_patches=settings, **named)  # type: ignore[return-value]


class _Hook:
    def __init__(self, theirs: list[Any], ours: Sequence[Any], key: tuple[str, ...]) -> None:
        self.passes = (*theirs, *ours)
        known = [each.uuid() if hasattr(each, "uuid") else None for each in theirs]
        # A user's pass with no uuid must never hit the cache, so it gets a key that nothing has.
        self.identity = (*key, *(uuid.uuid4().hex if each is None else each for each in known))

    def uuid(self) -> Any:
        return self.identity


class _GraphHook(_Hook, CustomGraphPass):
    def __call__(self, graph: fx.Graph) -> None:
        for each in self.passes:
            each(graph)


class _SchedulerHook(_Hook, _SchedulerPass):
    def __call__(self, nodes: list[Any]) -> list[Any]:
        for each in self.passes:
            nodes = each(nodes)
        return nodes


@functools.cache
def register_lowerings(operators: Any) -> None:
    """Teach Inductor to generate the operators of `passes.inductor.operators` in its own loops."""
    from torch._inductor import ir, lowering
    from torch._inductor.virtualized import V, ops

    @lowering.register_lowering(operators.store, type_promotion_kind=None)
    def store(x: Any) -> Any:
        stored = lowering.clone(x)
        stored.realize()
        return stored

    @lowering.register_lowering(operators.snapshot, type_promotion_kind=None)
    def snapshot(x: Any) -> Any:
        """A loop of its own that stores `x`. What computes `x` fuses into it: it is one store."""
        stored = lowering.clone(x)
        if name := stored.realize():
            V.graph.no_fuse_buffer_names.add(name)
        return stored

    @lowering.register_lowering(operators.non_negative, type_promotion_kind=None)
    def non_negative(index: Any, size: Any, wraps: bool = False) -> Any:
        load = index.make_loader()

        def checked(at: Any) -> Any:
            # Inductor knows the range of this expression, so its user neither wraps nor checks it.
            position = ops.indirect_indexing(load(at), size, check=True, wrap_neg=wraps)
            return ops.index_expr(position, index.get_dtype())

        return ir.Pointwise.create(
            device=index.get_device(),
            dtype=index.get_dtype(),
            inner_fn=checked,
            ranges=index.get_size(),
        )

    @lowering.register_lowering(operators.checked_index, type_promotion_kind=None)
    def checked_index(index: Any, size: Any, wraps: bool) -> Any:
        return snapshot(non_negative(index, size, wraps))
