"""These fail first, and plainly, when PyTorch moves a private hook that diagnosis uses."""

import torch

from kitlib.internals.caches import fresh_compile, private_graph_caches
from kitlib.internals.dynamo.compiled import uncompiled
from kitlib.internals.tensors import intercepting, write_count


def test_each_fresh_compile_captures_its_graph_again():
    compiled = torch.compile(lambda x: x + 1, backend="eager")
    for _ in range(2):
        with fresh_compile() as graphs_captured:
            compiled(torch.ones(1))
            assert graphs_captured() == 1


def test_private_graph_caches_are_on_and_elsewhere():
    from torch._functorch._aot_autograd.autograd_cache import AOTAutogradCache
    from torch._inductor.codecache import FxGraphCache
    from torch._inductor.runtime.cache_dir_utils import cache_dir

    with fresh_compile(), private_graph_caches():
        assert torch._inductor.config.fx_graph_cache
        for cache in (FxGraphCache, AOTAutogradCache):
            assert not cache._get_tmp_dir_for_key("abcd").startswith(cache_dir())


def test_a_compiled_function_gives_up_its_options():
    def fn(x):
        return x

    options = {"options": {"cpp_wrapper": True}, "fullgraph": True, "dynamic": False}
    assert uncompiled(torch.compile(fn, **options)) == (fn, options)
    assert uncompiled(torch.compile(fn, backend="eager")) == (fn, {"backend": "eager"})
    disabled = torch.compiler.disable(fn)
    assert uncompiled(disabled) == (disabled, {})


def test_operators_can_be_intercepted():
    returns_its_name = intercepting(lambda op, args, kwargs: torch.tensor(len(op.__name__)))
    assert returns_its_name(torch.neg)(torch.ones(1)) == len("neg.default")


def test_a_write_through_a_view_is_counted():
    x = torch.ones(2)
    before = write_count(x)
    x[:1].add_(1)
    assert write_count(x) > before
