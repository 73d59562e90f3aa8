"""The backend as a whole: its entry point, settings, cache, training and rejections."""

import copy
import inspect
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch._dynamo.utils import counters
from torch._inductor import config
from torch._inductor.custom_graph_pass import CustomGraphPass
from torch._inductor.utils import run_and_get_code
from torch.fx.experimental.proxy_tensor import make_fx

from kitlib import passes
from kitlib.bench.models import message_passing
from kitlib.bugs import split_cat
from kitlib.errors import KitError
from kitlib.internals.tensors import tree_leaves
from kitlib.passes import first_rejection, recording
from kitlib.passes.inductor import hooks
from tests.passes.oracle import case, compile_faults, eager_error, program, threads, together

X, I = torch.arange(16.0).reshape(4, 4), torch.tensor([3, 1, 0, 2])  # noqa: E741


def round_trip(x):
    return torch.cat(x.split([1, 3], 1), 1)


def compiled(fn, **options):
    torch._dynamo.reset()
    return torch.compile(fn, **{"backend": "kitlib"} | options)


def test_the_entry_point_needs_no_import_and_loads_little():
    script = (
        "import sys, torch; torch.compile(abs, backend='kitlib');"
        "watched = {'kitlib.passes', 'kitlib.kernels', 'matplotlib', 'IPython'};"
        "print(sorted(watched & set(sys.modules)))"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", script], text=True) == "['kitlib.passes']\n"
    )


def test_no_setting_changes():
    before = config.get_config_copy()
    compiled(round_trip, mode="max-autotune-no-cudagraphs")(X)
    assert config.get_config_copy() == before


@pytest.mark.parametrize(
    "misspelt",
    [{"options": {"max_autotun": True}}, {"options": {"max_autotune": "yes"}}, {"mode": "fast"}],
)
def test_a_bad_option_is_refused_as_stock_refuses_it(misspelt):
    def refusal(backend):
        with pytest.raises(RuntimeError) as caught:
            torch.compile(round_trip, backend=backend, **misspelt)
        return caught.type, str(caught.value)

    assert refusal("kitlib") == refusal("inductor")


def test_every_keyword_that_a_backend_is_given_is_taken():
    given = {"mode": "reduce-overhead", "options": {"a": 1}, "dynamic": True, "name": "mine"}
    asked = list(inspect.signature(torch._TorchCompileWrapper).parameters)[1:]
    wrapper = torch._TorchCompileWrapper("kitlib", *(given.get(name, name) for name in asked))
    inspect.signature(passes.backend).bind(None, None, **wrapper.kwargs)
    if "name" in inspect.signature(torch.compile).parameters:
        assert torch.equal(compiled(round_trip, name="mine")(X), X)


def test_other_backends_keep_their_own_options():
    fn = compiled(round_trip, backend=lambda graph, _, options: graph, options={"mine": 1})
    assert torch.equal(fn(X), X) and fn.get_compiler_config() is None


def test_a_pass_is_switched_off_by_name():
    skipping = {"skip_passes": ["keep_split_cat"]}
    with recording() as rewrites:
        compiled(round_trip, options=skipping)(X)
    assert rewrites == [] and skipping == {"skip_passes": ["keep_split_cat"]}
    with pytest.raises(KitError, match="Did you mean 'keep_split_cat'"):
        compiled(round_trip, options={"skip_passes": "keep_splitcat"})


@pytest.fixture
def editable_passes(tmp_path, monkeypatch):
    """A copy of the passes' source, which the cache key is then read from."""
    folder = shutil.copytree(Path(passes.__file__).parent, tmp_path / "passes")
    monkeypatch.setattr(passes, "__file__", str(folder / "__init__.py"))
    yield folder
    hooks.source_hash.cache_clear()


def edit(file):
    file.write_text(file.read_text(encoding="utf-8") + "# edited\n", encoding="utf-8")
    hooks.source_hash.cache_clear()


def test_an_edit_to_any_file_of_the_passes_changes_the_key(editable_passes):
    files, keys = list(editable_passes.rglob("*.py")), {hooks.source_hash()}
    for file in files:
        edit(file)
        keys.add(hooks.source_hash())
    assert len(keys) == len(files) + 1


def test_the_cache_is_shared_only_with_the_same_passes(editable_passes):
    salt = float(torch.seed() % 10**6)  # a graph that no earlier run has cached

    def hits(backend, **how):
        counters.clear()
        compiled(lambda x: x + salt, backend=backend, **how)(X)
        return counters["inductor"]["fxgraph_cache_hit"]

    assert [hits("inductor"), hits("kitlib"), hits("kitlib")] == [0, 0, 1]
    assert hits("kitlib", options={"skip_passes": ["keep_split_cat"]}) == 0
    edit(next(editable_passes.rglob("*split_cat.py")))
    assert hits("kitlib") == 0


def test_a_recording_sees_the_rewrites_of_a_cached_graph():
    compiled(round_trip)(X)
    with recording() as rewrites:
        compiled(round_trip)(X)
    assert [rewrite.pass_name for rewrite in rewrites] == ["keep_split_cat"]


@pytest.mark.parametrize("hook", ["post_grad_custom_pre_pass", "post_grad_custom_post_pass"])
def test_a_users_own_pass_still_runs(hook):
    seen = []

    class Theirs(CustomGraphPass):
        def __call__(self, graph):
            seen.append("option")

        def uuid(self):
            return str(torch.seed())

    assert compiled(round_trip, options={hook: Theirs()})(X).data_ptr() != X.data_ptr()
    for _ in range(2):  # with no uuid, it may not be skipped by a cache hit
        with config.patch({hook: lambda graph: seen.append("setting")}):
            assert compiled(round_trip)(X).data_ptr() != X.data_ptr()
    assert seen == ["option", "setting", "setting"]


def test_order_survives_a_rule_that_ignores_it():
    shuffled = program(
        "a, b, c = x.split([3, 2, 3], -1); return torch.cat([b, a, c], -1)", x=torch.arange(8)
    )
    with split_cat.reintroduced():
        assert compile_faults([shuffled], "inductor")
        assert compile_faults([shuffled]) == {}


def test_a_second_write_waits_for_readers_of_the_first():
    x, i, v = case("index_add_then_flip").inputs
    body = "x.index_add_(0, i, v); y = x.flip(0) * 2; x.add_(1); return y"
    assert compile_faults([program(body, x=x, i=i, v=v)]) == {}


def test_relatives_of_the_cases():
    bodies = [
        "return torch.cat([x, x + 1, x[:0].double()])",
        "return torch.cat(x.t().chunk(1))",
        "return (x % 5 > 3).t().byte().argmax(), x.repeat(3, 8).byte().t().roll(9).argmin()",
        "a = x @ x; y = F.pad(a, (0, 4)); y[:, i] = -5.0; return y, a + 1",
        "a = x @ x; return torch.cat([a, x]), a",
        "a, b = (x + 1).split(2); return a.index_put((i[1:3],), x[:2]), b",
        "y = x[0] + 1; return y.index_add(0, i.repeat(4), y[i.repeat(4)])",
        "y = x.clone(); x[i] = 5.0; v.copy_(y); return i + 1",
        "x[i[:2]] = 1.0; y = x.clone(); x[i] = 5.0; v.copy_(y); return i + 1",
        "x[i[:2]] = 1.0; y = x.clone(); x[i] = 5.0; return y",
        "y = x.index_put((i,), v); x.copy_(y); return y",
        "y = x.clone(); x.copy_(v); v.copy_(y); return i + 1",
        "y = x.clone(); y[y[i] > 2] = 0; y[y.t() > 2] = 0; y.t()[y.t() > 1] = 3; return y",
        "return torch.cond(x.sum() > 0, lambda t: (t + 2).min(), lambda t: t.max(), [x.byte()])",
    ]
    # On 2.16, stock Inductor transposes the strides after a masked write through a transpose.
    loose = [body for body in bodies if "y.t()[" in body and torch.__version__ >= "2.16"]
    programs = [program(body, strides=body not in loose, x=X, v=-X, i=I) for body in bodies]
    assert compile_faults(programs) == {}


@pytest.mark.parametrize("dynamic", [False, pytest.param(True, marks=pytest.mark.long)])
def test_gradients_match_eager(dynamic):
    bodies = [
        "return torch.cat(x.split([1, len(x) - 1])[::-1]) * torch.cat(x.split([1, len(x) - 1]))",
        "p, q = torch.cat([x, x.double()]).split([len(x), len(x)]); return (p * q).float()",
        "y = x + 1; return y.index_put((i,), y).sin()",
        "y = x * 2; y[i // 2] += y[i // 2]; return y.index_add(1, i, y.t())",
        "a = x @ x; y = torch.cat([a, x], 1); y[:, i] = -5.0; return y.cos()[:, 2:6] + a",
        "y = x.clamp(x[1].double() + 0.5, x[2] + 0.5); y[y > 7] = 0; return y.float()",
    ]
    fn = together([program(body, x=X, i=I) for body in bodies])

    def gradients(fn):
        leaves = [X.clone().requires_grad_() for _ in bodies]
        results = fn(*[t for leaf in leaves for t in (leaf, I)])
        return results, torch.autograd.grad(results, leaves, [X.flip(1) + 1] * len(bodies))

    torch.testing.assert_close(
        gradients(compiled(fn, dynamic=dynamic, fullgraph=True)), gradients(fn)
    )


@pytest.mark.long
def test_a_graph_network_trains_as_in_eager():
    model, inputs = message_passing(nodes=50, edges=200)
    twin = copy.deepcopy(model)
    model(*inputs).square().mean().backward()
    compiled(twin, fullgraph=True)(*inputs).square().mean().backward()
    torch.testing.assert_close(
        [p.grad for p in twin.parameters()], [p.grad for p in model.parameters()]
    )


@pytest.mark.parametrize(
    "body",
    [
        "return x.index_add(0, i, x.double())",
        "return x.index_add(0, i, x[:, :1])",
        "return x.index_copy(0, i.int(), x)",
        "return x.index_put((i,), x.long())",
        "return x.index_add_(0, i, x)",
        "x[i] = x; return x",
        "x[i[:1] > 0] = 1; return x",
        "return x.char().masked_fill(x > 1, 500)",
        "return torch.clip(x.half(), max=70000.0)",
    ],
)
def test_what_eager_rejects_is_rejected(body):
    each = program(body, x=X, i=I)
    if not (error := eager_error(each)):
        pytest.skip("this PyTorch accepts it")
    with pytest.raises((type(error), torch._dynamo.exc.TorchRuntimeError)):
        compiled(each.fn)(*each.fresh())


def test_two_inputs_that_overlap_do_not_condemn_the_graph():
    """No guard would send a later call, with separate tensors, to another graph."""
    x = X.clone()
    graph = make_fx(lambda x, i, v: x.index_add_(0, i, v), tracing_mode="fake")(x, I, x[:]).graph
    assert first_rejection(graph) is None
    graph = make_fx(lambda x, i: x.index_add_(0, i, x[:]), tracing_mode="fake")(x, I).graph
    assert "single memory location" in str(first_rejection(graph))


def test_a_bound_that_changes_is_judged_each_time():
    def clamp(x, bound):
        return x.clamp(max=bound)

    fn, x = compiled(clamp, dynamic=True), torch.tensor([-100, 1, 100], dtype=torch.int8)
    for bound in (5, 500, 7):
        try:
            want = clamp(x, bound)
        except RuntimeError:
            with pytest.raises(RuntimeError, match="overflow"):
                fn(x, bound)
        else:
            assert torch.equal(fn(x, bound), want)


@pytest.fixture
def two_threads():
    with threads(2):
        yield


@pytest.mark.parametrize(
    ("width", "dynamic"), [(1, False), pytest.param(64, True, marks=pytest.mark.long)]
)
def test_a_bad_index_leaves_every_cache_untouched(width, dynamic):
    bodies = [
        "cache[i] = table[i]",
        "cache[i % 4] = table[i] * 2",
        "cache[:4] = table.index_select(0, i.int())",
        "cache[1:5] += F.embedding(i, table)",
        "cache[:4].copy_(table.gather(0, i[:, None].expand(4, table.shape[1])))",
        "cache[i] += 1",
    ]
    good = torch.tensor([0, 1, 3, 2])
    inputs = {"cache": torch.zeros(10, width), "table": torch.ones(5, width), "i": good}
    programs = [program(body, **inputs) for body in bodies]
    fn = compiled(together(programs), dynamic=dynamic)
    for at, each in enumerate(programs):
        given = [list(other.fresh()) for other in programs]
        # 9 is a row of the cache, but not of the table.
        given[at][2][2] = 9 if "table" in bodies[at] else 10
        for run, args in ((each.fn, given[at]), (fn, tree_leaves(given))):
            with pytest.raises((IndexError, RuntimeError), match=r"out of (range|bounds)"):
                run(*args)
            assert not given[at][0].any(), each
    given = [list(each.fresh()) for each in programs]
    fn(*tree_leaves(given))
    for each, args in zip(programs, given, strict=True):
        each.fn(*(wanted := each.fresh()))
        assert torch.equal(args[0], wanted[0]), each


def test_a_refused_call_raises_after_the_writes_before_it():
    def fn(x, m):
        x.add_(1)
        return 1 - m

    x = X.clone()
    with pytest.raises(RuntimeError, match="bool tensor"):
        compiled(fn)(x, X > 1)
    assert torch.equal(x, X + 1)


def test_a_refused_call_in_a_branch_raises_only_if_that_is_taken():
    def fn(x):
        return torch.cond(x.sum() > 0, lambda t: t.masked_fill(t > 1, 500), lambda t: -t, [x])

    run, x = compiled(fn, fullgraph=True), torch.tensor([1, 2], dtype=torch.int8)
    assert torch.equal(run(-x), x)
    with pytest.raises(RuntimeError, match="overflow"):
        run(x)


def test_a_bad_index_raises_before_any_write_even_with_threads(two_threads):
    def write(x, i, j):
        x[i] += 1
        return x.index_add_(0, j, torch.ones_like(x))

    fn, x, good = compiled(write), torch.zeros(4096, 16), torch.arange(4096)
    for i, j in ((good + 1, good.clone()), (good.clone(), good - 1)):
        with pytest.raises(IndexError, match="out of range"):
            fn(x, i, j)
    assert not x.any()
    assert fn(x, good - 4096, good).eq(2).all()


@pytest.mark.long
@pytest.mark.parametrize("dynamic", [False, True])
def test_a_bad_index_raises_from_any_loop_with_threads(two_threads, dynamic):
    def loops(x, a, b, c, d, e, f):
        return (
            x.index_select(0, a).sum(),
            x[b] * 2,
            x[:, 0].index_add(0, c, x[:, 1]),
            torch.nn.functional.embedding(d, x).softmax(1),
            torch.zeros_like(x).scatter(0, e[:, None].expand_as(x), x),
            x.t()[None].index_select(2, f).sin(),
        )

    fn, x, good = compiled(loops, dynamic=dynamic), torch.ones(8192, 3), torch.arange(8192)
    for which in range(6):
        for bad in (good + 1, good - (8193 if which == 1 else 1), good + 10**6):
            with pytest.raises(IndexError, match="out of range"):
                fn(x, *(bad if at == which else good.clone() for at in range(6)))
    indices = [good.flip(0) for _ in range(6)]
    torch.testing.assert_close(fn(x, *indices), loops(x, *indices))


def test_a_vector_is_added_into_one_element(two_threads):
    bodies = [
        "return v[0, :1].index_add(0, i, v[:, 0])",
        "return v[0].double().index_put((i[:1].expand(2051),), v[:, 1].double(), True)",
        "return v[:1].t().clone().index_add_(1, i, v.t() * 2)",
        "y = torch.zeros(1, 19).index_add(0, i, v); return v - y[i]",
    ]
    inputs = {"v": torch.arange(2051.0 * 19).view(2051, 19) % 7, "i": torch.zeros(2051).long()}
    assert compile_faults([program(body, **inputs) for body in bodies]) == {}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_transposed_source_is_added_at_the_right_rows(two_threads, dtype):
    bodies = [
        "return x.index_add(0, torch.arange(19) % 2, v.t())",
        "return x.index_add(0, torch.arange(19) % 7, v.t() * 2)",
        "return x.index_put((torch.arange(19),), v.t(), accumulate=True)",
        "return x.t().index_add(1, torch.arange(19) % 3, v)",
        "return x.index_add(0, i, v.t())",
    ]
    v = torch.arange(19 * 19, dtype=dtype).view(19, 19)
    inputs = {"x": v % 5, "v": v, "i": torch.arange(19) % 4}
    assert compile_faults([program(body, **inputs) for body in bodies]) == {}


def test_two_programs_with_one_decomposition_do_not_share_code():
    back = torch.tensor([-1, 0])
    assert torch.equal(compiled(lambda x, i: x[i])(X, back), X[back])
    with pytest.raises(IndexError, match="out of range"):
        compiled(lambda x, i: x.index_select(0, i))(X, back)


@pytest.mark.long
def test_checks_of_indices_add_no_buffer_and_no_call():
    def fn(x, i):
        distance = (torch.arange(4)[:, None] - torch.arange(4)).clamp(-1, 1) + 1
        per_sample = torch.func.vmap(
            torch.func.grad(lambda w, t: w.index_select(0, t).sum()), (None, 0)
        )
        return (
            x[0].index_select(0, distance.flatten()),
            torch.zeros_like(x).scatter(0, i[:, None].repeat(1, 4), x),
            x.index_add(1, i, x[i]),
            per_sample(x, i.view(2, 2)),
        )

    def work(backend):
        _, (code,) = run_and_get_code(compiled(fn, backend=backend), X, I)
        return [code.count(each) for each in ("empty_strided_cpu(", "= torch.ops.", "_pybinding(")]

    assert work("kitlib") == work("inductor")
