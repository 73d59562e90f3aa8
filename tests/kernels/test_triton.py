"""The interpreter stays inside one launch, and every kernel compiles for real GPUs."""

import os

import pytest
import torch

from kitlib import kernels
from kitlib.kernels import triton_runtime
from kitlib.kernels.triton_runtime import launch
from tests.kernels.reference import SAMPLES, call, sample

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


def test_contiguous_tensors_get_wide_loads_on_a_gpu(monkeypatch):
    x = torch.ones(4096)
    (launched,) = launches_of(lambda: kernels.clamp(x, x, backend="triton"), monkeypatch)
    assert "ld.global.v4" in compile_for(gpu("sm_90"), *launched).asm["ptx"]


def test_index_add_into_one_row_is_not_one_long_loop(monkeypatch):
    from kitlib.kernels.triton.index_add import LONGEST_RUN

    args = torch.zeros(1), 0, torch.zeros(5000, dtype=torch.int32), torch.ones(5000)
    seen = launches_of(lambda: kernels.index_add(*args, backend="triton"), monkeypatch)
    for kernel, passed, _ in seen:
        assert passed[kernel.arg_names.index("starts_ptr")].diff().max() <= LONGEST_RUN
