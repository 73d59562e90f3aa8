"""What the Triton kernels share: blocks, strides, numbers and 16-bit floats."""

import functools
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from kitlib.kernels import triton_runtime
from kitlib.kernels.operands import Number

# Triton loads 128 bits at a time only if it knows the number of elements to be a multiple of 16.
BLOCK = 1024  # Eight elements for each of a program's 128 threads.
_INTERPRETER_BLOCK = 65536
_INTEGERS = {2: torch.int16, 4: torch.int32, 8: torch.int64}
# The last block hangs over the end, and the numbers of those elements must fit too.
MOST_FOR_INT32 = 2**31 - _INTERPRETER_BLOCK

# A grid, the arguments that follow a kernel's operands, and its keywords.
Launch = tuple[tuple[int], tuple[Any, ...], dict[str, Any]]


def block_size(out: Tensor) -> int:
    """Elements per program. The interpreter pays by the program, so long tensors get fewer."""
    if out.is_cpu and out.numel() > _INTERPRETER_BLOCK:
        return _INTERPRETER_BLOCK
    return 2 * BLOCK if out.element_size() == 1 else BLOCK  # At least 128 bits for each thread.


def index_type(elements: int) -> Any:
    """The dtype that numbers so many elements. A GPU divides int64 several times more slowly."""
    return tl.int32 if elements <= MOST_FOR_INT32 else tl.int64


def blocks_over(out: Tensor, *sizes: Any) -> list[Launch]:
    """The launch, if any, that has one program for each block of the elements of `out`."""
    n, block = out.numel(), block_size(out)
    if n == 0:
        return []
    return [((triton.cdiv(n, block),), (*sizes, n), {"BLOCK": block, "INDEX": index_type(n)})]


def launch_over(out: Tensor, kernel: Any, *args: Any, **more: Any) -> None:
    """Run `kernel(*args, n, BLOCK, INDEX)` over the elements of `out`."""
    for grid, sizes, options in blocks_over(out):
        triton_runtime.launch(kernel, grid, *args, *sizes, **options, **more)


def on_device_of(out: Tensor, tensor: Tensor) -> Tensor:
    """A tensor where the result is. Only a 0-dim CPU tensor can be elsewhere."""
    if tensor.is_cpu and not out.is_cpu:  # It is filled in there, since a copy would wait.
        return torch.full((), tensor.item(), dtype=tensor.dtype, device=out.device)
    return tensor


def as_operand(value: Tensor | Number, dtype: torch.dtype) -> Tensor | int:
    """What `fetch` takes for a value: a tensor of this dtype, or the bits of one number.

    A number goes to a GPU as an argument of the launch, where a tensor would need a launch of its
    own. It goes as bits because Triton would make every Python float a float32.
    """
    if not isinstance(value, Tensor):
        return _bits_of_number(value, repr(value), dtype)
    if value.dtype != dtype:
        value = value.to(dtype)
    if value.dim() == 0 and value.is_cpu:
        return as_operand(value.item(), dtype)
    return value


@functools.lru_cache(256)
def _bits_of_number(number: Number, spelling: str, dtype: torch.dtype) -> int:
    """Raises as eager does if `dtype` cannot hold it. By `spelling` the cache tells -0.0 from 0."""
    # Two elements, because PyTorch's shortcut for one leaves out the check for 16-bit floats.
    held = torch.empty(2, dtype=dtype, device="cpu").fill_(number)
    if dtype.is_floating_point:
        held = held.view(_INTEGERS[dtype.itemsize])
    return int(held.tolist()[0])


@triton.jit
def block_of_indices(BLOCK: tl.constexpr, INDEX: tl.constexpr):
    """This program's element numbers, in the dtype that `index_type` chose."""
    return tl.program_id(0).to(INDEX) * BLOCK + tl.arange(0, BLOCK)


@triton.jit
def locate(i, shape, strides):
    """The offset of element number `i`, given a shape and strides from `walk`.

    It divides in the dtype of `i`. The offset is int64, since a small view can span a huge tensor.
    """
    offset = 0
    for dim in tl.static_range(len(shape) - 1):
        offset += (i % shape[dim]).to(tl.int64) * strides[dim]
        i //= shape[dim]
    return offset + i.to(tl.int64) * strides[len(shape) - 1]


@triton.jit
def fetch(place, inside, like_ptr):
    """`tl.load`, for an operand that may be a number of the dtype that `like_ptr` points to.

    The number's bits stand in for its pointer. Its offsets are all 0, so `place` holds those bits.
    """
    if place.dtype.is_ptr():  # This is decided when the kernel is compiled.
        return tl.load(place, mask=inside)
    else:
        return from_bits(place, like_ptr)


@triton.jit
def from_bits(bits, like_ptr):
    """The number that `as_operand` gave these bits for."""
    if like_ptr.dtype.element_ty.is_int():
        number = bits.to(like_ptr.dtype.element_ty)
    elif like_ptr.dtype.element_ty == tl.float64:
        number = bits.to(tl.int64).to(tl.float64, bitcast=True)
    elif like_ptr.dtype.element_ty == tl.float32:
        number = bits.to(tl.int32).to(tl.float32, bitcast=True)
    else:
        number = bits.to(tl.int16).to(like_ptr.dtype.element_ty, bitcast=True)
    return number


@triton.jit
def widen(x):
    """16-bit floats as float32. By bits, because the interpreter has no bfloat16 arithmetic."""
    if x.dtype == tl.bfloat16:
        x = (x.to(tl.uint16, bitcast=True).to(tl.uint32) << 16).to(tl.float32, bitcast=True)
    elif x.dtype == tl.float16:
        x = x.to(tl.float32)
    return x


@triton.jit
def narrow(x, ptr):
    """The inverse of `widen`, for storing at `ptr`. It rounds to nearest, and ties to even."""
    if ptr.dtype.element_ty == tl.bfloat16:
        bits = x.to(tl.uint32, bitcast=True)
        rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
        x = tl.where(x != x, 0x7FC0, rounded).to(tl.uint16).to(tl.bfloat16, bitcast=True)
    return x.to(ptr.dtype.element_ty)
