"""Keep the compiler's caches from hiding a patch, or from keeping one.

Run on torch 2.11, 2.13 and 2.16.
"""

import contextlib
import importlib
import os
import pkgutil
import tempfile
from collections.abc import Callable, Iterator
from unittest import mock

import torch

from kitlib.internals.compiler_setup import prepare_compiler


@contextlib.contextmanager
def fresh_compile() -> Iterator[Callable[[], int]]:
    """Compile anew, since a cached graph would hide a patch. Yields a count of graphs captured."""
    from torch._dynamo import config as dynamo
    from torch._dynamo.utils import counters
    from torch._functorch import config as autograd
    from torch._inductor import config as inductor

    prepare_compiler()
    with (
        dynamo.patch(suppress_errors=False),
        autograd.patch(enable_autograd_cache=False, enable_remote_autograd_cache=False),
        inductor.patch(fx_graph_cache=False, fx_graph_remote_cache=False),
    ):
        torch.compiler.reset()
        start = counters["stats"]["unique_graphs"]
        try:
            yield lambda: counters["stats"]["unique_graphs"] - start
        finally:
            torch.compiler.reset()


@contextlib.contextmanager
def logging_compiles() -> Iterator[None]:
    """Compile anew, since a cached graph logs nothing, and switch PyTorch's logs off afterwards."""
    try:
        with fresh_compile():
            yield
    finally:
        torch._logging.set_logs()


@contextlib.contextmanager
def private_graph_caches() -> Iterator[None]:
    """Graph caches that start empty and are thrown away. C++ is keyed by its text, and stays."""
    from torch._functorch import config as autograd
    from torch._functorch._aot_autograd.autograd_cache import AOTAutogradCache
    from torch._inductor import config as inductor
    from torch._inductor.codecache import FxGraphCache

    with (
        tempfile.TemporaryDirectory(prefix="kitlib-") as folder,
        mock.patch.object(FxGraphCache, "_get_tmp_dir", staticmethod(lambda: f"{folder}/fx")),
        mock.patch.object(AOTAutogradCache, "_get_tmp_dir", staticmethod(lambda: f"{folder}/aot")),
        autograd.patch(enable_autograd_cache=True),
        inductor.patch(fx_graph_cache=True),
    ):
        yield


@contextlib.contextmanager
def throwaway_caches() -> Iterator[None]:
    """Nothing compiled before the block is used in it, and nothing compiled in it survives."""
    from torch._inductor.cpu_vec_isa import pick_vec_isa
    from torch._inductor.utils import clear_caches, fresh_cache

    # Closed as if nothing had been raised, since fresh_cache keeps its folder after an error.
    with fresh_compile(), contextlib.closing(contextlib.ExitStack()) as stack:
        pick_vec_isa()  # probing the CPU takes several builds: let the lasting cache keep those
        stack.callback(clear_caches)
        stack.enter_context(fresh_cache())
        yield


def reread_settings(logs: str | None, cache_tag: str) -> None:
    """For a fork: act as if TORCH_LOGS and the caches' tag had been so when torch was imported."""
    torch.compiler.config.cache_key_tag = cache_tag
    if logs:
        os.environ["TORCH_LOGS"] = logs
        torch._logging._init_logs()


def warm_exporter() -> None:
    """For a server: import the TorchScript exporter's symbolics, as its first export would."""
    from torch.onnx._internal import torchscript_exporter as exporter

    for module in pkgutil.iter_modules(exporter.__path__):
        if module.name.startswith("symbolic_"):
            importlib.import_module(f"{exporter.__name__}.{module.name}")


def warm_compiler() -> None:
    """For a server: import Inductor, probe the CPU and register its patterns, once for all jobs."""
    # A job that needs the compiler will meet any error again, and report it.
    with contextlib.suppress(Exception), fresh_compile():
        from torch._dynamo import trace_rules
        from torch._inductor import compile_fx, cpu_vec_isa, scheduler  # noqa: F401
        from torch._inductor.codegen import cpp  # noqa: F401

        cpu_vec_isa.pick_vec_isa()
        trace_rules.get_torch_obj_rule_map()  # now, or it would keep the mock below
        if torch.accelerator.is_available():
            return  # any compile would start it, and no forked child could then use it
        # Dynamo looks for a GPU by itself. If it finds one after all, it gets no further than this.
        with mock.patch.object(torch.cuda, "get_rng_state", side_effect=RuntimeError):
            # With more threads Inductor would start a pool, and a fork would wait for it for ever.
            torch.compile(lambda x: x + 1, options={"compile_threads": 1})(torch.ones(1))
