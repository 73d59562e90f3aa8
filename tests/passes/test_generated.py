"""Generated programs against eager. KITLIB_FUZZ_FIRST and _SEEDS choose the slow run's seeds."""

import os

import pytest
import torch

from tests.passes import generators
from tests.passes.oracle import (
    compile_faults,
    eager_error,
    export_faults,
    exported,
    program,
    threads,
)

FIRST = int(os.environ.get("KITLIB_FUZZ_FIRST", 100))
SEEDS = int(os.environ.get("KITLIB_FUZZ_SEEDS", 2))
FAMILIES = ("split_cat", "indexed_write", "masks", "bool_index", "clamp", "pooling")
ROUTES = {
    "backend": compile_faults,
    "onnx-dynamo": lambda programs, **how: export_faults(programs, dynamo=True, **how),
    "onnx-torchscript": lambda programs, **how: export_faults(programs, dynamo=False, **how),
}


def drawn(family, seed, count, dynamic=False):
    return generators.generate(getattr(generators, family), seed, count, dynamic=dynamic)


def faults(families, route, seed, count, dynamic=False):
    """Inductor writes other code for one thread than for several, so the seed chooses that too."""
    programs = [each for family in families for each in drawn(family, seed, count, dynamic)]
    programs = [each for each in programs if not eager_error(each)]
    if route == "backend":
        programs = [each for each in programs if reaches_the_backend(each)]
    elif dynamic:
        programs = [each for each in programs if not has_a_huge_product(each)]
    assert programs
    with threads((2, 1, 4)[seed % 3]):
        return ROUTES[route](programs, dynamic=dynamic)


def reaches_the_backend(program):
    """False for the programs that docs/passes.md lists as failing before any pass can run."""
    reads_under_masks = "] *= 2" in program.text
    fills_a_view = torch.__version__ < "2.13" and "index_fill_" in program.text
    return not (reads_under_masks or fills_a_view)


def has_a_huge_product(program):
    """An exported product of a dynamic length raises past 2^53, as docs/passes.md says."""
    return ".prod(" in program.text and any(
        program.fn(m.double(), *rest).abs().max() > 2**53
        for m, *rest in [program.inputs, *program.other_inputs]
    )


@pytest.mark.parametrize("route", ROUTES)
def test_two_of_each_family(route):
    assert faults(FAMILIES, route, 0, 2) == {}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "route", "count", "dynamic"),
    [
        ("split_cat", "backend", 16, False),
        ("indexed_write", "backend", 8, False),
        ("masks", "backend", 20, False),
        ("clamp", "backend", 16, False),
        ("pooling", "backend", 12, False),
        ("bool_index", "onnx-dynamo", 12, False),
        ("bool_index", "onnx-torchscript", 16, False),
        ("bool_index", "onnx-dynamo", 6, True),
        ("bool_index", "onnx-torchscript", 6, True),
        ("indexed_write", "onnx-torchscript", 6, False),
        ("masks", "onnx-torchscript", 16, False),
        ("clamp", "onnx-dynamo", 16, False),
        ("clamp", "onnx-torchscript", 16, False),
    ],
)
def test_a_few(family, route, count, dynamic):
    assert faults([family], route, 0, count, dynamic) == {}


@pytest.mark.parametrize("count", [2, pytest.param(None, marks=pytest.mark.slow)])
def test_clamps_that_eager_rejects_are_rejected(count):
    rejected = [each for each in drawn("clamp", 0, 60) if eager_error(each)]
    assert rejected
    for each in rejected[:count]:
        torch._dynamo.reset()
        with pytest.raises(RuntimeError, match=r"overflow|cast|convert|representable"):
            torch.compile(each.fn, backend="kitlib")(*each.fresh())
        with pytest.raises(RuntimeError, match=r"overflow|cast|convert|representable"):
            exported(each.fn, each.fresh(), dynamo=True)


@pytest.mark.slow
@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("seed", range(FIRST, FIRST + SEEDS))
def test_many(seed, family, route):
    # Neither exporter can chunk a dynamic dim, with or without the kit.
    dynamic = seed % 2 == 1 and (family != "split_cat" or route == "backend")
    assert faults([family], route, seed, 12 if dynamic else 30, dynamic) == {}


@pytest.mark.parametrize("dynamo", [True, False])
def test_exports_that_longer_runs_have_found(dynamo):
    bodies = [
        "return i.clamp_min(inf), x.clamp(max=-inf), (x / 0).clamp(min=-inf)",
        "return (x.t() * 2).index_fill(1, i, 2), x.t().index_copy(1, i, x[:, :2])",
    ]
    x, i = torch.arange(1.0, 10).view(3, 3), torch.tensor([2, 0])
    assert export_faults([program(body, x=x, i=i) for body in bodies], dynamo=dynamo) == {}


@pytest.mark.parametrize("dynamo", [True, False])
def test_values_whose_dynamic_dim_of_size_1_broadcasts(dynamo):
    def inputs(n):
        data = generators.Data(n)
        x, v = data.values([n, n + 2, n + 2], torch.float16), data.values([1, 1], torch.float16)
        return {"x": x, "m": data.mask([n, n + 2]), "v": v}

    each = program("return x.index_put((m,), v, True)", **inputs(2))
    each.other_inputs = [tuple(inputs(3).values())]
    assert export_faults([each], dynamo=dynamo, dynamic="ones") == {}


def test_programs_that_longer_runs_have_found():
    x, u = torch.arange(5.0), torch.tensor([1, 0], dtype=torch.uint8)
    copied = program("return torch.cat(x.clone().chunk(1))", x=x)
    anys = "return (x > 3).byte().sum(0, dtype=torch.bool), (x > 9).byte().sum(dtype=torch.bool)"
    assert compile_faults([copied, program(anys, x=torch.arange(9.0))]) == {}
    bits = program("return (u != 0) & True, (u != 0) ^ True, u.min(), u.count_nonzero()", u=u)
    assert export_faults([bits], dynamo=False) == {}


def test_a_sum_in_a_narrow_dtype_wraps_as_in_eager():
    values = torch.arange(67) % 9
    programs = [
        program("return m.sum(dtype=m.dtype), m[:32].sum(-1, dtype=m.dtype)", m=m)
        for m in (-values.char(), values.byte() * 20, values.short() * 3000)
    ]
    assert compile_faults(programs) == {}
