"""Infinity, empty selections, huge products and bad indices: the model does as eager, or raises."""

import pytest
import torch

from tests.passes.oracle import eager_error, export_faults, exported, program, together

both_exporters = pytest.mark.parametrize("dynamo", [True, False])
# An export with dynamo=True takes seconds.
both_in_ci = pytest.mark.parametrize("dynamo", [pytest.param(True, marks=pytest.mark.long), False])
X = torch.tensor([[6.0, 9], [1, 7], [8, 2]])
RUNTIME_ERROR = r"ONNXRuntimeError"


@both_exporters
def test_infinity_passes_a_one_sided_clamp(dynamo):
    bodies = [
        "return x.clamp(min=0.0), x.clamp(max=2), x.clamp_min(-1), torch.clip(x, None, 0.5)",
        "return x.half().clamp_max(2), x.double().clamp(min=0.1), x.bfloat16().clamp(1).float()",
        "return x.relu().clamp(min=2), (x + 1).clamp_(max=0), x.clamp(min=inf), x.clamp(max=-inf)",
        "return x.clamp(max=2).clamp(min=3), x.clamp(max=-1).relu(), F.hardtanh(x).clamp(2, 3)",
        "return x.clamp(max=2).clamp(min=0).clamp(4, 3), (x > 0).int().clamp(max=0).clamp(min=2)",
        "return x.clamp(max=x.shape[0]), (x > 0).long().clamp(min=0.5), x.clamp(min=x[-1])",
    ]
    x = torch.tensor([torch.inf, -torch.inf, torch.nan, 1.0])
    programs = [program(body, x=x) for body in bodies]
    assert export_faults(programs, dynamo=dynamo, dynamic=True) == {}


@both_exporters
def test_an_empty_selection_reduces_as_in_eager(dynamo):
    bodies = [
        "s = x[x > 5]; return (s > 7).any(), (s > 7).all(), s.any(), s.byte().any(), s.sum()",
        "s = x[x[:, 0] > 5] > 7; return s.any(0), s.any(-1), s.any(0, True), s.all(0), s.sum(0)",
        "s = x[x[:, 0] > 5]; return s.mean(), s.mean(0), s.half().mean(-1), s.amax(1), s.prod(0)",
        "s = x[x > 5]; return s.var(), s.std(), s.long().prod(), s.count_nonzero()",
        "return (x[:0] > 1).any(), (x[:0] > 1).any(0), (x[:0] > 1).all()",
    ]
    programs = [program(body, x=X) for body in bodies]
    for each in programs:
        each.other_inputs = [(X * 0,), (X - 1,)]
    assert export_faults(programs, dynamo=dynamo) == {}


@both_in_ci
def test_any_of_an_input_that_turns_out_empty(dynamo):
    each = program("return m.any(), m.any(0)", m=X > 5)
    each.other_inputs = [(X[:0] > 5,)]
    assert export_faults([each], dynamo=dynamo, dynamic=True) == {}


@both_in_ci
def test_a_read_or_a_scatter_by_an_empty_index(dynamo):
    bodies = ["return x[e, e]", "return x[0].scatter_add(0, e, x[1]), x[0].scatter(0, e, x[1])"]
    for body in bodies:
        assert export_faults([program(body, x=X, e=torch.arange(0))], dynamo=dynamo) == {}


@both_in_ci
def test_a_product_of_integers_is_exact(dynamo):
    u = torch.arange(201, 243, 2, dtype=torch.uint8).view(3, 7)
    body = (
        "return u.prod(), u.prod(1), u.prod(0, True), u.prod(dtype=torch.uint8), u.int().prod(-1)"
    )
    assert export_faults([program(body, u=u)], dynamo=dynamo) == {}


def assert_each_raises(dynamo, bodies, good, bad_inputs):
    """One model has all the bodies. It raises whenever just one of them is given bad inputs."""
    programs = [program(body, **good) for body in bodies]
    fine = [tuple(t.clone() for t in good.values()) for _ in programs]
    model = exported(together(programs), sum(fine, ()), dynamo=dynamo)
    wanted = [each.fn(*each.fresh()) for each in programs]
    torch.testing.assert_close(model(*sum(fine, ())), wanted)
    for at, body in enumerate(bodies):
        for bad in bad_inputs:
            assert eager_error(program(body, **dict(zip(good, bad, strict=True))))
            with pytest.raises(Exception, match=RUNTIME_ERROR):
                model(*sum([*fine[:at], bad, *fine[at + 1 :]], ()))


@both_in_ci
def test_the_maximum_of_an_empty_selection_raises(dynamo):
    bodies = [
        "return x[x > 5].max()",
        "return x[x[:, 0] > 5].amin(0)",
        "return x[x > 5].byte().min(0).values",
    ]
    assert_each_raises(dynamo, bodies, {"x": X}, [(X * 0,)])


@both_in_ci
def test_surplus_values_under_a_mask_raise(dynamo):
    bodies = [
        "y = x.clone(); y[m] = x[:2]; return y",
        "y = x.t().clone(); y[:, m] = x[0]; return y",
        "return x.index_put((m,), x[:2], True)",
        "y = x.clone(); y[m, torch.tensor([0])] = x[0]; return y",
    ]
    m = torch.tensor([True, False, True])
    bad = [(X, ~m), (X, m & False), (X, m | True)]
    assert_each_raises(dynamo, bodies, {"x": X, "m": m}, bad)


@both_in_ci
def test_a_negative_index_raises_where_eager_takes_none(dynamo):
    bodies = [
        "return x.index_select(0, i)",
        "return x.index_select(1, i.int())",
        "return x.gather(0, i[:, None].expand(2, 2))",
        "return x[:, 0].scatter(0, i, x[0])",
        "return x[:, 0].scatter_add(0, i, x[0])",
    ]
    i = torch.tensor([0, 1])
    assert_each_raises(dynamo, bodies, {"x": X, "i": i}, [(X, i - 1)])


@both_in_ci
def test_a_column_out_of_range_does_not_read_another_row(dynamo):
    bodies = ["return x[torch.tensor([1, 1]), i]", "return x[i * 0 + 1, i.abs().clamp(min=0)]"]
    i = torch.tensor([0, -1])
    bad = [(X, i + 2), (X, i - 2)]
    assert_each_raises(dynamo, bodies, {"x": X, "i": i}, bad)


@both_in_ci
def test_a_product_of_a_dynamic_length_raises_in_place_of_rounding(dynamo):
    u = torch.full((7,), 255, dtype=torch.uint8)
    model = exported(lambda u: u[u > 0].prod(), (u // 50,), dynamo=dynamo)
    assert model(u // 50)[0] == 5**7
    with pytest.raises(Exception, match=RUNTIME_ERROR):
        model(u)
