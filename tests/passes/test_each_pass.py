"""Each pass alone on a traced graph: where it fires, where it declines, and what it keeps.

Run as it is, a graph shares no memory and fuses nothing. What a pass does for Inductor is therefore
tested in inductor/test_witnesses.py, by compiling with and without it.
"""

from contextlib import contextmanager, suppress

import pytest
import torch
from torch import fx

from kitlib import passes
from kitlib.passes.core.nodes import value
from kitlib.passes.order import PASSES, Stage
from tests.passes.generators import Data
from tests.passes.oracle import Program, eager_error, fault, program

NOT_ON_A_GRAPH = Stage.CAPTURE | Stage.CHECK | Stage.SCHEDULER | Stage.ONNX_MODEL
EVERY_PASS = [each.run for each in PASSES if not each.stage & NOT_ON_A_GRAPH]
INPUTS = {
    "x": torch.arange(16.0).reshape(4, 4),
    "d": torch.arange(16.0, dtype=torch.float64).reshape(4, 4) / 3,
    "i": torch.tensor([3, 1, 0, 2]),
    "j": torch.tensor([2, 2, 0, 1], dtype=torch.int32),
    "m": torch.tensor([True, False, True, False]),
    "u": torch.tensor([1, 0, 1, 1], dtype=torch.uint8),
}


def varied(seed):
    """Inputs for the same graph in which no zero, one or order can hide a wrong rewrite."""
    data = Data(seed)
    return (
        data.values([4, 4]), data.values([4, 4], torch.float64) / 3, data.unique(4, 4),
        data.ints(0, 4, [4], torch.int32), data.mask([4], count=2),
        data.mask([4], torch.uint8, count=3) if seed % 2 else data.ints(2, 99, [4], torch.uint8),
    )  # fmt: skip


def with_inputs(body):
    each = program(body, **INPUTS)
    for other in map(varied, range(4)):
        if "view(torch.bool)" in body:  # any other byte is no bool
            other = (*other[:-1], other[-1].clamp(max=1))
        if not eager_error(Program(body, each.fn, other)):
            each.other_inputs.append(other)
    assert len(each.other_inputs) >= 2
    return each


def changed_meaning(each, graph):
    for which in range(1 + len(each.other_inputs)):
        inputs = each.fresh(which)
        if found := fault(each, graph(*inputs), inputs, which):
            return found
    return None


SPLIT = "p = x.split([1, 3], 1); "
CAT = "p, q = torch.cat([x, d], 1).split([4, 4], 1); "
PUT = "y = x.clone(); "

FIRES = [
    ("keep_split_cat", SPLIT + "return torch.cat(p, 1) + 1", "removed"),
    ("keep_split_cat", "return torch.cat(x.split(2, -1), 1).sum()", "removed"),
    ("keep_split_cat", SPLIT + "return torch.cat(p[::-1], 1) + 1", "pieces [1, 0]"),
    ("keep_split_cat", SPLIT + "return torch.cat(p, 1)", "kept"),
    ("keep_split_cat", SPLIT + "return torch.cat(p, 1)[0]", "kept"),
    ("keep_split_cat", SPLIT + "y = torch.cat(p, 1); x.add_(1); return y + 1", "kept"),
    ("keep_split_cat", "return torch.cat(x.t().split([1, 3])) + 1", "kept"),
    ("keep_split_cat", "return torch.cat(x.split([2, 2], 1), 0) + 1", "kept"),
    ("keep_split_cat", CAT + "return p + p, q + q", "removed"),
    ("keep_split_cat", CAT + "return p, q", "kept"),
    ("keep_split_cat", CAT + "d.add_(1); return p + q", "kept"),
    ("keep_returned_copies", "return x.clone()[1:].clone()", "stays a copy"),
    ("promote_first", "return torch.cat([x, x, d[:0]])", "float64"),
    ("promote_first", "return x.clamp(min=d)", "float64"),
    ("keep_layout", "return torch.cat([x.t()])", "contiguous"),
    ("separate_cat_operands", "a = x @ x; y = torch.cat([x, a]); y[i] = x; return y, a + 1", "mm"),
    ("separate_cat_operands", "a = x @ x; y = torch.cat([a, x]); a[i] = x; return y + 1, a", "mm"),
    ("separate_cat_operands", "a = x @ x; return torch.cat([a, x]), a", "mm"),
    ("read_before_write", "y = x + 1; return y.index_put((i,), y)", "stored first"),
    ("read_before_write", "x[i] = x.t() * 2; return x + 1", "stored first"),
    ("read_before_write", "y = i + 0; return y.index_put((y,), i)", "stored first"),
    ("read_before_write", "return (x[0] + 1).expand(4, 4).index_put((i[:2],), x[:2])", "a copy of"),
    ("read_before_write", "x.t().add_(x.flip(0)); return i + 1", "stored before"),
    (
        "keep_results_apart",
        "v = d.float(); x[j] = v[0]; y = x[:].index_put((i[:2],), v[:2]); x[i] = v[1]; return y",
        "returned",
    ),
    ("reject_negative_index", "return x.index_add(1, j, x)", "negative"),
    ("reject_negative_index", "return x.index_copy(-1, i, x)", "negative"),
    ("keep_layout", "return x.t().put(i, x[0])", "laid out"),
    ("keep_negative_zero", "return x.clamp_min(0), x.clamp_max(0.0)", "sign"),
    ("keep_split_cat", "return torch.cat((x @ x).split([1, 3], 1), 1)", "removed"),
    ("keep_split_cat", "y = x @ x; return torch.cat(y.split([1, 3], 1), 1), y", "kept"),
    ("widen_index", "return x.index_put((j,), x, accumulate=True)", "int64"),
    ("widen_index", "return x.index_add(0, j, x)", "int64"),
    ("bytes_to_mask", "return torch.where(u.view(torch.bool), x, -x)", "!= 0"),
    ("bytes_to_mask", PUT + "y[u] = x[:3]; return y", "uint8"),
    ("copy_byte_views", "return u.view(torch.bool)[1:].sum()", "copy"),
    ("fill_with_where", PUT + "y[:, m] = x[0, 1]; return y", "where"),
    ("widen_reductions", "return u.min()", "int32"),
    ("widen_reductions", "return tuple(m.min(0))", "int32"),
    ("widen_reductions", "return (u * 7).any(0)", "bool"),
    ("widen_reductions", "return (u + 9).prod(0, dtype=torch.uint8)", "int64"),
    ("widen_elementwise", "return (u + 130).abs(), u.sign(), u.char().abs()", "int32"),
    ("widen_elementwise", "return (u * 90).div(259, rounding_mode='trunc')", "int32"),
    ("widen_elementwise", "return m.add(~m[0], alpha=-1)", "alpha"),
    ("keep_integers_exact", "return i.clamp(1, 2), i.clamp_max(j), (j - 1).relu()", "int64"),
    ("keep_integers_exact", "return i.maximum(j), torch.minimum(j, j.flip(0))", "int64"),
    ("lower_bool_index", PUT + "y[m] = x[0, 1]; return y", "masked_fill"),
    ("lower_bool_index", PUT + "y[x > 2] = -1.5; return y", "masked_fill"),
    ("lower_bool_index", "y = i.clone(); y[m] = 2.5; return y", "masked_fill"),
    ("lower_bool_index", PUT + "y[:, m] = x[:, :2]; return y", "masked_scatter"),
    ("lower_bool_index", PUT + "y[m] = x[1]; return y", "where"),
    ("lower_bool_index", "return x.index_put((m,), x[:2], accumulate=True)", "where"),
    ("lower_bool_index", PUT + "y[m, ~m] = x[0, :2]; return y", "positions"),
    ("lower_bool_index", PUT + "y[i[:2], m] = 7; return y", "positions"),
    ("lower_int_index", "return x.index_add(1, j, x, alpha=2)", "scatter"),
    ("lower_int_index", PUT + "y[:, i - 4] = x[0]; return y", "scatter"),
    ("refuse_negative_index", "return x.index_add(0, j, x), x.index_copy(1, i, x)", "negative"),
    ("refuse_negative_index", "return x.gather(0, i[:, None].expand(4, 4))", "negative"),
    ("refuse_negative_index", "return x.index_select(1, j), x.scatter(1, i[None], x)", "negative"),
    ("allow_empty_selection", "return x[m].mean(0), x[m].amax(0), (x[m] > 9).any(0)", "nan"),
    ("multiply_exactly", "return (u + 2).prod(), (j + 2)[1:, None].prod(0, True)", "pairs"),
    ("multiply_exactly", "return (i + 2)[m].prod()", "2^53"),
    ("lower_index_add", "return x.index_add(0, j, x, alpha=2)", "index_put"),
    ("lower_index_add", "return x.index_add(-1, j, x), x[0].index_add(0, j, x[1])", "scatter_add"),
    ("spell_out_index_put", "return x.index_put((i[:, None], i // 2), x[0], True)", "ScatterND"),
    ("spell_out_index_put", PUT + "y[:, i[:2]] = x[0, :2]; return y", "assignment"),
    ("spell_out_index_put", "return x[1].index_put((m,), x[2, :2])", "assignment"),
    ("lower_view_writes", PUT + "y[1, ::2] = 5; return y", "assignment"),
    ("lower_view_writes", PUT + "y[1:][1:, -1] = x[0, :2]; return y", "assignment"),
    ("lower_view_writes", PUT + "y[:, 1:3] += 1; return y", "nothing"),
    ("lower_view_writes", PUT + "y.diagonal().add_(1); return y", "scatter"),
    ("wrap_read_indices", "return x[i, i - 4]", "wrapped"),
    ("wrap_read_indices", "return x.expand(4, 4, 4)[i, :, i - 4]", "wrapped"),
    ("lower_clamp", "return x.clamp_min(x[0, 0] * nan), x.clamp(x[1, 0], x[2, 0])", "maximum"),
    ("lower_clamp", "return x.clamp(0.5, nan)", "NaN"),
    ("lower_clamp", "return x.clamp(min=1), d.clamp_max(2.5)", "infinity"),
    ("lower_clamp", "return x.clamp(1, 2.5)", "floats"),
    ("lower_clamp", "return i.clamp(0.5, 2)", "float32"),
    ("fit_clamp_bounds", "return u.clamp(min=-1)", "acts as"),
    ("widen_for_runtime", "return torch.where(m, m, ~m)", "int32"),
    ("widen_for_runtime", "return u.cumsum(0)", "int64"),
]
DECLINES = [
    ("keep_split_cat", SPLIT + "return torch.cat([*p, x], 1)"),
    ("keep_split_cat", "return torch.cat(x.split(2)[::-1])"),
    ("keep_split_cat", "return torch.cat([x, x], 1).split([2, 2], 0)"),
    ("keep_returned_copies", "return x.clone()[1:].clone() + 1, x[1:].clone()"),
    ("promote_first", "return torch.cat([x, x]).clamp(0, 1)"),
    ("keep_layout", "return torch.cat([x.t(), x]), torch.cat([x])"),
    ("separate_cat_operands", "y = torch.cat([x @ x, x]); y[i] = 0; return y"),
    ("separate_cat_operands", "a = x @ x; return torch.cat([a, x]), a + 1"),
    ("read_before_write", "return (x + 1).index_put((i,), x)"),
    ("read_before_write", "return x.index_put((i,), x)"),
    ("read_before_write", "y = x + 1; return y.index_put((i,), y @ y)"),
    ("read_before_write", "y = x + 1; return y.index_put((i,), y), y * 2"),
    ("read_before_write", "x.view(-1).add_(1); return i + 1"),
    ("keep_results_apart", "x[i] = 1; return x + 1, d.index_put((i,), d)"),
    ("reject_negative_index", "return x.index_fill(0, i - 4, 1.0)"),
    ("keep_layout", "return x.put(i, x[0])"),
    ("keep_negative_zero", "return x.clamp_min(1), i.clamp_min(0)"),
    ("read_before_write", "x[:, 1:] += 1; x[0, :2] *= 2; return i + 1"),
    ("widen_index", "return x.index_put((i,), x).index_put((u,), x[0])"),
    ("bytes_to_mask", "return u.view(torch.bool).view(torch.uint8) + 1"),
    ("copy_byte_views", "return u.view(torch.bool), x.view(torch.int32) + 1"),
    ("fill_with_where", PUT + "y[m] = x[:2]; return y"),
    ("widen_reductions", "return x.min(), i.argmax(), u.max(), m.any(), u.sum()"),
    ("widen_elementwise", "return x.abs(), j.sign(), u // 3, u / 3"),
    ("keep_integers_exact", "return x.relu(), u.clamp(1, 2), i.max(), i.clamp(0.5)"),
    ("lower_bool_index", "return x.index_put((i,), x)"),
    ("lower_int_index", "return x.index_put((m,), x[0])"),
    ("lower_view_writes", "return x[1, ::2] + 1"),
    ("wrap_read_indices", "return x[i - 4], x[i - 4, torch.arange(4)]"),
    ("allow_empty_selection", "return x.mean(), x[m].amax(1), x[m].sum(), m.any()"),
    ("multiply_exactly", "return x.prod(), m.prod()"),
    ("refuse_negative_index", "return x.index_add(0, j % 4, x), x.index_copy(0, i.argsort(), x)"),
    ("lower_index_add", "return x.index_copy(0, i, x)"),
    ("spell_out_index_put", "return x.index_put((i,), x), x.index_put((m,), x[:2])"),
    ("lower_clamp", "return x.clamp(0, 6), i.clamp(max=2), d.clamp(-inf, 1.0)"),
    ("fit_clamp_bounds", "return u.clamp(0, 255), x.clamp(max=500)"),
    ("widen_for_runtime", "return torch.where(m, x, -x).sum()"),
]


@pytest.mark.parametrize("dynamic", [False, pytest.param(True, marks=pytest.mark.long)])
@pytest.mark.parametrize(("name", "body", "change"), FIRES)
def test_fires_once_and_keeps_the_meaning(name, body, change, dynamic):
    run, each = getattr(passes, name), with_inputs(body)
    graph = passes.trace(each.fn, *each.fresh(), dynamic=dynamic)
    before, untouched = graph.code, set(graph.graph.nodes)
    rewrites = run(graph)
    assert rewrites and {rewrite.pass_name for rewrite in rewrites} == {name}
    assert dynamic or change in str(rewrites[0])
    graph.graph.lint()
    after = graph.code
    assert after != before
    assert changed_meaning(each, graph) is None
    assert run(graph) == [] and graph.code == after
    if not dynamic:
        for break_it in broken_versions(graph, untouched):
            with break_it as node, suppress(RuntimeError, IndexError):
                assert changed_meaning(each, graph), f"a wrong {node} would go unnoticed"


def broken_versions(graph, untouched):
    """Ways to spoil the rewrite: each doubles, or inverts, one tensor that the pass hands on."""

    @contextmanager
    def spoiling(node):
        right = node.target
        spoil = (
            torch.logical_not if value(node).dtype == torch.bool else lambda t: (t * 2).nan_to_num()
        )
        node.target = lambda *args, **kwargs: spoil(right(*args, **kwargs))
        graph.recompile()
        yield node
        node.target = right

    added = [node for node in graph.graph.nodes if node not in untouched]
    return [spoiling(node) for node in added if not untouched.isdisjoint(node.users)]


@pytest.mark.parametrize(("name", "body"), DECLINES)
def test_declines(name, body):
    each = program(body, **INPUTS)
    graph = passes.trace(each.fn, *each.fresh()).graph
    before = str(graph)
    assert getattr(passes, name)(graph) == [] and str(graph) == before


@pytest.mark.parametrize(("name", "body"), {row[0]: row[:2] for row in FIRES}.values())
def test_leaves_a_graph_without_shapes_alone(name, body):
    each = program(body, **INPUTS)
    graph = passes.trace(each.fn, *each.fresh()).graph
    for node in graph.nodes:
        node.meta.clear()
    before = str(graph)
    assert getattr(passes, name)(graph) == [] and str(graph) == before


def test_every_pass_is_shown_to_fire_and_to_decline():
    tested_below = {"check_before_loop", "follow_float_arguments", "size_to_tensor"}
    names = {each.__name__ for each in EVERY_PASS} - tested_below
    assert names == {row[0] for row in FIRES} == {row[0] for row in DECLINES}


def test_an_empty_graph_has_nothing_to_rewrite():
    assert not any(each(fx.Graph()) for each in EVERY_PASS)


def test_a_function_is_not_a_graph():
    with pytest.raises(TypeError, match=r"kitlib\.passes\.trace"):
        passes.keep_split_cat(lambda x: x)


def test_recordings_nest_and_end():
    def rewrite():
        return passes.widen_reductions(passes.trace(lambda u: u.min(), INPUTS["u"]))

    with passes.recording() as outer:
        first = rewrite()
        with passes.recording() as inner:
            second = rewrite()
    rewrite()
    assert (outer, inner) == (first + second, second) and second


@pytest.mark.parametrize(
    ("body", "name", "expected"),
    [
        ("return torch.where(m, x, -x)", "m", True),
        ("return torch.where(~m[:, None], x, -x).masked_fill(m, 0)", "m", True),
        ("return x.index_put((u,), x[0])", "u", True),
        ("return torch.where(u.bool(), x, -x)", "u", True),
        ("return torch.where(j.bool(), x, -x), x.masked_fill(j != 0, 1)", "j", True),
        ("return torch.where(m, x, -x) * m", "m", False),
        ("return torch.where(m, m, ~m)", "m", False),
        ("return x * u.bool()", "u", False),
        ("return torch.where(u > 3, x, -x)", "u", False),
        ("return torch.where((~u).bool(), x, -x)", "u", False),
        ("return x[j]", "j", False),
        ("return m", "m", False),
        ("return x", "m", False),
        ("return torch.where(x.bool(), d, -d)", "x", False),
    ],
)
def test_is_only_mask(body, name, expected):
    each = program(body, **INPUTS)
    placeholders = passes.trace(each.fn, *each.fresh()).graph.find_nodes(op="placeholder")
    assert passes.is_only_mask(placeholders[list(INPUTS).index(name)]) is expected


@pytest.mark.parametrize("dynamic", [False, True])
def test_size_to_tensor_fires_only_on_a_dynamic_size(dynamic):
    each = program("return (i - 9) % x.shape[0]", **INPUTS)
    graph, inputs = passes.trace(each.fn, *each.fresh(), dynamic=dynamic), each.fresh()
    assert len(passes.size_to_tensor(graph)) == dynamic
    assert fault(each, graph(*inputs), inputs) is None
    assert passes.size_to_tensor(graph) == []


@pytest.mark.parametrize(
    ("body", "checks"),
    [
        ("x[i] = 1", 1),
        ("x[:, :16].index_put_((i,), torch.ones(16), accumulate=True)", 1),
        ("x[i] = 1; x[i] = 2", 2),
        ("x[:, :1][i // 2] = 1", 1),
        ("x.add_(x[i])", 1),
        ("x.add_(x.gather(0, i[:, None].expand(4, 32)))", 1),
        ("x[torch.arange(2)] = 1", 0),
        ("return x.index_put((i,), x)", 0),
    ],
)
def test_indices_are_checked_before_the_loop_only_where_an_input_is_written(body, checks):
    each = program(f"{body}; return i + 1", x=torch.rand(4, 32), i=INPUTS["i"])
    graph = passes.trace(each.fn, *each.fresh())
    assert len(passes.check_before_loop(graph)) == checks
    assert changed_meaning(each, graph) is None
    assert passes.check_before_loop(graph) == []


def test_a_check_comes_before_any_work():
    each = program("y = x + 1; x[i[1:]] = 1; return y", x=torch.rand(4, 32), i=INPUTS["i"])
    graph = passes.trace(each.fn, *each.fresh())
    passes.check_before_loop(graph)
    assert graph.code.index("checked_index") < graph.code.index("aten.add")
    assert changed_meaning(each, graph) is None


def test_only_a_float_that_has_changed_keeps_a_graph_out_of_the_cache():
    found = []

    def spy(graph, _):
        found.append(len(passes.follow_float_arguments(graph)))
        assert passes.follow_float_arguments(graph) == []
        return graph

    fn = torch.compile(lambda x, cap: x * cap, backend=spy)
    for cap in (1.5, 2.5):
        fn(INPUTS["x"], cap)
    assert found == [0, 1]
