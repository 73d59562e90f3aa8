"""The interpreter stays inside one launch, and every kernel compiles for real GPUs."""

import importlib
import itertools
import os
import random
import re

import numpy
import pytest
import torch
from torch.overrides import TorchFunctionMode

from kitlib import kernels
from kitlib.kernels import triton_runtime
from kitlib.kernels.operands import DTYPES
from kitlib.kernels.triton_runtime import launch
from tests.kernels.reference import SAMPLES, call, registered, sample

triton = pytest.importorskip("triton")
tl = pytest.importorskip("triton.language")


@triton.jit
def double(x):
    return 2 * x


@triton.jit
def running_sum(out_ptr, x_ptr, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(out_ptr + i, double(tl.cumsum(tl.load(x_ptr + i))))


@pytest.mark.parametrize(
    ("kernel", "options"),
    [(running_sum, {"BLOCK": 4}), (triton.heuristics({"BLOCK": lambda _: 4})(running_sum), {})],
)
def test_a_users_own_kernel_runs_on_the_cpu(kernel, options):
    out = torch.empty(4)
    launch(kernel, lambda _: (1,), out, torch.ones(4), **options)
    assert out.tolist() == [2, 4, 6, 8]


def test_a_jitted_function_may_be_called_as_a_method():
    @triton.jit
    def total(out_ptr, x_ptr):
        tl.store(out_ptr, tl.load(x_ptr + tl.arange(0, 4)).sum())

    out = torch.zeros(1)
    launch(total, (1,), out, torch.ones(4))
    assert out.item() == 4


def test_triton_is_left_as_it_was_even_after_an_error():
    def state():
        owners = (tl, tl.core, tl.math, tl.tensor, triton.JITFunction, os.environ)
        return [dict(owner if owner is os.environ else vars(owner)) for owner in owners]

    x = torch.ones(4)
    before = state()
    kernels.masked_scatter(x, x > 0, x, backend="triton")
    with pytest.raises(triton.TritonError):
        launch(running_sum, (1,), x, x, BLOCK=3)
    assert state() == before


def test_launch_refuses_what_it_cannot_run():
    with pytest.raises(TypeError, match=r"triton\.jit"):
        launch(print, (1,), torch.ones(4))
    with pytest.raises(RuntimeError, match="one device"):
        launch(running_sum, (1,), torch.ones(4), torch.ones(4, device="meta"), BLOCK=4)


def compile_for(target, kernel, args, options):
    """Compile with the specialisations that a launch with these arguments would have."""
    from triton.compiler import ASTSource, make_backend
    from triton.runtime.jit import create_function_from_signature

    backend = make_backend(target)
    bind = create_function_from_signature(kernel.signature, kernel.params, backend)
    settings, *source = kernel._pack_args(backend, options, *bind(*args, **options))
    return triton.compile(ASTSource(kernel, *source), target=target, options=settings.__dict__)


def launches_of(function, monkeypatch):
    seen = []

    def record(kernel, grid, *args, **options):
        seen.append((kernel, args, options))
        launch(kernel, grid, *args, **options)

    monkeypatch.setattr(triton_runtime, "launch", record)
    function()
    assert seen
    return seen


def gpu(name):
    from triton.backends.compiler import GPUTarget

    return {"sm_90": GPUTarget("cuda", 90, 32), "gfx942": GPUTarget("hip", "gfx942", 64)}[name]


SLOW_DTYPES = [torch.float32, torch.float16, torch.float64, torch.uint8, torch.int64, torch.bool]


@pytest.mark.parametrize(
    "dtype", [torch.bfloat16, *(pytest.param(d, marks=pytest.mark.slow) for d in SLOW_DTYPES)]
)
@pytest.mark.parametrize(("name", "binary"), [("sm_90", "cubin"), ("gfx942", "hsaco")])
@pytest.mark.parametrize("overload", [name for name in SAMPLES if "." not in name])
def test_compiles_for_gpus_without_atomics(overload, name, binary, dtype, monkeypatch):
    args = [
        arg.to(dtype) if isinstance(arg, torch.Tensor) and arg.is_floating_point() else arg
        for arg in sample(overload)
    ]
    for launched in launches_of(lambda: call(overload, *args, backend="triton"), monkeypatch):
        compiled = compile_for(gpu(name), *launched)
        assert compiled.asm[binary]
        assert "tt.atomic" not in compiled.asm["ttir"]


def contiguous_sample(name, dtype, device="cpu"):
    x = torch.ones(64, 96, dtype=dtype, device=device)
    mask, index = x > 0, torch.arange(64, device=device)
    piece = 16 // x.element_size()  # The shortest that is 128 bits.
    return {
        "clamp": (x, x, x),
        "index_add": (x, 0, index, x, 1),
        "where": (mask, x, 0),
        "masked_fill": (x, mask, 1),
        "masked_scatter": (x, mask, x),
        "split_cat": (x, [piece, 3 * piece, 96 - 4 * piece], [2, 0, 1], 1),
    }[name]


@pytest.mark.parametrize(
    "dtype",
    [
        torch.float32,
        *(pytest.param(d, marks=pytest.mark.long) for d in (torch.uint8, torch.bfloat16)),
        pytest.param(torch.float64, marks=pytest.mark.slow),
    ],
)
@pytest.mark.parametrize("name", kernels.OPERATORS)
def test_contiguous_tensors_move_128_bits_at_a_time_on_a_gpu(name, dtype, monkeypatch):
    args = contiguous_sample(name, dtype)
    launched = launches_of(lambda: call(name, *args, backend="triton"), monkeypatch)[-1]
    ptx = compile_for(gpu("sm_90"), *launched).asm["ptx"]
    widths = {
        kind: {int(lanes or 1) * int(bits) for lanes, bits in re.findall(pattern, ptx)}
        for kind in ("ld", "st")
        for pattern in [rf"\b{kind}\.global(?:\.v(\d))?\.b(\d+)"]
    }
    assert widths["st"] == {128}
    assert 128 in widths["ld"]
    if name in ("clamp", "split_cat"):  # The others also load a mask, a number or an index.
        assert widths["ld"] == {128}
    if name not in ("index_add", "split_cat"):  # These two find an element's row by dividing.
        assert not re.search(r"\b(?:div|rem)\.[su]", ptx)


@pytest.fixture
def no_plans(monkeypatch):
    monkeypatch.setattr("kitlib.kernels.triton.plans._plans", {})


@pytest.mark.parametrize("overload", [name for name in SAMPLES if "." not in name])
def test_small_strided_tensors_need_no_64_bit_division(overload, monkeypatch):
    args = sample(overload, dtype=torch.float32)
    for launched in launches_of(lambda: call(overload, *args, backend="triton"), monkeypatch):
        assert not re.search(
            r"\b(?:div|rem)\.[su]64", compile_for(gpu("sm_90"), *launched).asm["ptx"]
        )


@pytest.mark.parametrize("overload", SAMPLES)
def test_the_int64_indices_of_huge_tensors_give_the_same(overload, no_plans, monkeypatch):
    monkeypatch.setattr("kitlib.kernels.triton.common.MOST_FOR_INT32", 0)
    args, results = sample(overload), []
    seen = launches_of(lambda: results.append(call(overload, *args, backend="triton")), monkeypatch)
    assert {options["INDEX"] for *_, options in seen} == {tl.int64}
    torch.testing.assert_close(results[0], call(overload, *args, backend="eager"))


def planned_launches(name, args, monkeypatch):
    """Those of a call on meta tensors, which stand in for a GPU's. Nothing runs."""
    seen = []
    monkeypatch.setattr(triton_runtime, "launch", lambda *args, **how: seen.append((args, how)))
    getattr(importlib.import_module(f"kitlib.kernels.triton.{name}"), name)(*args)
    return seen


@pytest.mark.parametrize("length", [2**31 - 2**16, 2**31 - 3, 2**31 + 5, 2**32 + 5])
def test_split_cat_of_a_row_near_2_to_the_31_stays_inside_it(length, monkeypatch):
    x = torch.empty(length, dtype=torch.int8, device="meta")
    (((kernel, grid, out, x, *sizes), options),) = planned_launches(
        "split_cat", (x, [1, length - 1], [1, 0], 0), monkeypatch
    )
    assert compile_for(gpu("sm_90"), kernel, (out, x, *sizes), options).asm["cubin"]
    # Only the last program runs, and its accesses are noted in place of being made.
    from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

    places = {}

    def load(_, pointers, mask, *args):
        places["loads"] = pointers.data[mask.data] - x.data_ptr()
        return TensorHandle(numpy.zeros(pointers.data.shape, numpy.int8), tl.int8)

    def store(_, pointers, values, mask, *args):
        places["stores"] = pointers.data[mask.data] - x.data_ptr()

    last = TensorHandle(numpy.array([grid[0] - 1], numpy.int32), tl.int32)
    monkeypatch.setattr(InterpreterBuilder, "create_get_program_id", lambda *_: last)
    monkeypatch.setattr(InterpreterBuilder, "create_masked_load", load)
    monkeypatch.setattr(InterpreterBuilder, "create_masked_store", store)
    x = torch.empty(1, dtype=torch.int8)
    launch(kernel, (1,), x, x, *sizes, **options)
    written = range((grid[0] - 1) * options["BLOCK"], length)
    assert places["stores"].tolist() == list(written)
    assert places["loads"].tolist() == [(at + 1) % length for at in written]


def test_split_cat_is_not_compiled_anew_for_each_list_of_sizes(monkeypatch):
    from triton.compiler import make_backend
    from triton.runtime.jit import create_function_from_signature

    from kitlib.kernels.triton.split_cat import _split_cat_kernel as kernel

    bind = create_function_from_signature(
        kernel.signature, kernel.params, make_backend(gpu("sm_90"))
    )
    draw, kinds, x = random.Random(0), set(), torch.empty(64, 96, device="meta")
    for _ in range(100):
        cuts = sorted(draw.choices(range(97), k=draw.randint(0, 20)))
        sizes = [end - start for start, end in itertools.pairwise([0, *cuts, 96])]
        order = draw.sample(range(len(sizes)), len(sizes))
        for (_, _, *args), how in planned_launches("split_cat", (x, sizes, order, 1), monkeypatch):
            kinds.add(str(bind(*args, **how)[1]))
    assert len(kinds) <= 3  # One for each GROUP of float32.


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_number_reaches_the_kernel_exactly_and_with_no_tensor(dtype, monkeypatch):
    if dtype.is_floating_point:
        numbers = [0.0, -0.0, 0.1, torch.finfo(dtype).min, torch.inf, torch.nan]
    else:
        numbers = (
            [0, 1] if dtype == torch.bool else [1, torch.iinfo(dtype).min, torch.iinfo(dtype).max]
        )
    x, mask, filled = torch.zeros(2, dtype=dtype), torch.tensor([True, False]), []

    def fill():
        filled.extend(kernels.masked_fill(x, mask, each, backend="triton") for each in numbers)

    seen = launches_of(fill, monkeypatch)
    assert str([t.tolist() for t in filled]) == str(
        [x.masked_fill(mask, n).tolist() for n in numbers]
    )
    assert all(isinstance(args[3], int) for _, args, _ in seen)


def test_a_plan_serves_only_calls_like_its_own():
    x = torch.arange(6).view(2, 3)
    for tensor in (x, x.t(), x.t().contiguous(), x.float(), x[:, :1].expand(2, 3), x + 1):
        for bound in (2, 2.5, True, torch.tensor(3), torch.tensor(3.5)):
            got, want = kernels.clamp(tensor, bound, backend="triton"), tensor.clamp(bound)
            torch.testing.assert_close(got, want)
    for dim in (0, 1):
        got = kernels.split_cat(x[:, :2], [1, 1], [1, 0], dim, backend="triton")
        assert torch.equal(got, x[:, :2].flip(dim))


class CopiesFromTheHost(TorchFunctionMode):
    """The meta device stands in for a GPU."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        from_host = function in (torch.tensor, torch.full) or any(
            getattr(a, "is_cpu", False) for a in args
        )
        if from_host and getattr(result, "is_meta", False) and function.__name__ in self.COPIES:
            self.seen.append(function.__name__)
        return result

    COPIES = ("tensor", "full", "to", "copy_")


@pytest.mark.parametrize("name", ["clamp", "where", "masked_fill", "split_cat"])
def test_a_launch_copies_nothing_to_the_gpu(name, monkeypatch):
    x, number = torch.ones(4, 6, device="meta"), torch.tensor(2.0)
    args = {
        "clamp": (x, number, None),
        "where": (x > 0, x, number),
        "masked_fill": (x, x > 0, number),
        "split_cat": (x, [2, 4], [1, 0], 1),
    }[name]
    with CopiesFromTheHost() as copies:
        launches = planned_launches(name, args, monkeypatch)
    assert (len(launches), copies.seen) == (1, [])


def test_the_operators_that_wait_for_the_gpu_are_kept_out_of_cuda_graphs():
    unsafe = {
        overload
        for overload in SAMPLES
        if torch.Tag.cudagraph_unsafe in registered(overload, "triton").tags
    }
    assert unsafe == {"index_add", "masked_scatter", "masked_fill.Tensor"}


def test_split_cat_of_more_pieces_than_one_launch_takes():
    x, order = torch.arange(240.0).view(2, 40, 3), [*range(39, -1, -1), 5]
    assert torch.equal(kernels.split_cat(x, 1, order, 1, backend="triton"), x[:, order])


def test_index_add_into_one_row_is_not_one_long_loop(monkeypatch):
    from kitlib.kernels.triton.index_add import LONGEST_RUN

    args = torch.zeros(1), 0, torch.zeros(5000, dtype=torch.int32), torch.ones(5000)
    seen = launches_of(lambda: kernels.index_add(*args, backend="triton"), monkeypatch)
    for kernel, passed, _ in seen:
        assert passed[kernel.arg_names.index("starts_ptr")].diff().max() <= LONGEST_RUN
