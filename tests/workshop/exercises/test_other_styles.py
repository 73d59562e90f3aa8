"""Right answers that look nothing like the model, for every exercise."""

import pytest

from kitlib.workshop.exercises.kinds import Predict, Status
from tests.workshop.exercises.answers import TASKS, judge_cell

ANSWERS = {}

ANSWERS["1.2"] = [
    """
def is_round_trip(cat):
    pieces, dim = cat.args
    splits = {piece.args[0] for piece in pieces}
    if len(splits) > 1:
        return False
    for position, piece in enumerate(pieces):
        if piece.args[1] != position:
            return False
    (split,) = splits
    rank = cat.meta["val"].ndim
    return len(pieces) == len(split.meta["val"]) and dim % rank == split.args[2] % rank
"""
]
ANSWERS["1.3"] = [
    # On dim 0, as the model answer once was.
    """
def test_split_cat(split_cat):
    x = torch.arange(16).reshape(4, 4)
    for order, dim in [([1, 0], 0), ([0], 0), ([0, 1], 1), ([0, 1], 0)]:
        result = split_cat(x, [2, 2], order, cat_dim=dim)
        assert result.tolist() == torch.cat([x.split(2)[i] for i in order], dim).tolist()
        assert result.data_ptr() != x.data_ptr()
""",
    """
def test_split_cat(split_cat):
    for order, dim in [((1, 0), -1), ((0,), -1), ((0, 1), 0), ((0, 1), -1)]:
        x = torch.randn(2, 4)
        expected = torch.cat([x.chunk(2, -1)[i] for i in order], dim)
        result = split_cat(x, sizes=(2, 2), order=order, split_dim=-1, cat_dim=dim)
        x.zero_()
        torch.testing.assert_close(result, expected)
""",
]
ANSWERS["1.4"] = [
    """
def extra_check(match):
    cat = match.output_node()
    split = cat.args[0][0].args[0]
    wanted = [(split, i) for i in range(len(split.args[1]))]
    return cat.args[1:] == split.args[2:] and [piece.args for piece in cat.args[0]] == wanted
"""
]
ANSWERS["2.2"] = [
    """
@triton.jit
def add_kernel(out_ptr, index_ptr, source_ptr, n, alpha, BLOCK: tl.constexpr):
    out_ptr += tl.program_id(axis=0)
    lanes = tl.arange(0, BLOCK)
    mine = tl.load(index_ptr + lanes, lanes < n, -1) == tl.program_id(0)
    tl.store(out_ptr, tl.load(out_ptr) + (alpha * tl.load(source_ptr + lanes, mine, 0)).sum(axis=0))
"""
]
ANSWERS["2.3"] = [
    # Bit for bit, on numbers that round.
    """
def test_index_add(index_add):
    x, source = torch.randn(4, 5), torch.randn(4, 3)
    for dtype in (torch.int32, torch.int64):
        index = torch.tensor([0, 2, 2], dtype=dtype)
        expected = torch.index_add(x, 1, index, source, alpha=3)
        assert torch.equal(index_add(x, 1, index, source, alpha=3), expected)
""",
    """
def test_index_add(index_add):
    x, source = torch.rand(2, 3, 2).double(), torch.rand(2, 9, 2).double()
    index, expected = torch.randint(3, (9,)).int(), x.clone()
    for i, slot in enumerate(index):
        expected[:, slot] -= 0.3 * source[:, i]
    torch.testing.assert_close(index_add(x, -2, index=index, source=source, alpha=-0.3), expected)
""",
]
ANSWERS["2.4"] = [
    """
def index_add_cpu(x, dim, index, source, alpha=1):
    moved = x.transpose(0, dim).clone()
    moved.index_put_((index.type(torch.long),), source.transpose(0, dim) * alpha, accumulate=True)
    return moved.transpose(0, dim)
"""
]
ANSWERS["2.5"] = [
    """
@triton.jit
def twice(values):
    return tl.add(values, values)

@triton.jit
def double_kernel(out_ptr, x_ptr, n, BLOCK: tl.constexpr):
    start = tl.program_id(0).to(tl.int64) * BLOCK
    for i in tl.static_range(BLOCK):
        if start + i < n:
            tl.store(out_ptr + start + i, twice(tl.load(x_ptr + start + i)))
"""
]
ANSWERS["2.6"] = [
    f"""
@triton.jit
def plus(a, b):
    return a + b

@triton.jit
def sum_kernel(out_ptr, x_ptr, n, BLOCK: tl.constexpr):
    offsets = tl.arange(0, BLOCK)
    x = tl.load(x_ptr + offsets, mask=offsets < n, other=0.0)
    tl.store(out_ptr, {total})
"""
    for total in (
        "x.sum()",
        "tl.reduce(x, 0, plus)",
        "x.reshape(2, BLOCK // 2).sum(1).sum(0)",
        "tl.where(offsets == BLOCK - 1, x.cumsum(0), float('-inf')).max()",
    )
]
ANSWERS["2.7"] = [
    """
@triton.jit
def count_kernel(out_ptr, index_ptr, n, BLOCK: tl.constexpr):
    slot, offsets = tl.program_id(0), tl.arange(0, BLOCK)
    inside = offsets < n
    tl.store(out_ptr + slot, (inside & (tl.load(index_ptr + offsets, inside) == slot)).sum())
"""
]
ANSWERS["3.2"] = [
    """%%cpp SCALE_KERNEL
void kernel(const uint8_t* a, const uint8_t* b, const float* x, float* out, int64_t n) {
  const int64_t whole = n - n % 8;
  for (int64_t j = whole; j < n; ++j) {
    out[j] = x[j];
    if (a[j]) out[j] = b[j] ? out[j] * b[j] : 0;
  }
  for (int64_t j = 0; j != whole; j += 8) {
    auto scaled = load_as_number(&b[j]) * load(&x[j]);
    store(&out[j], blend(load_as_mask(&a[j]), scaled, load(&x[j])));
  }
}"""
]
ANSWERS["3.3"] = [
    """
def test_pick(compiled_pick):
    for shape in [(3,), (16,), (5, 7), (1003,)]:
        a, b = torch.randint(256, (2, *shape), dtype=torch.uint8)
        x = torch.randn(shape)
        for other in (a, b):
            torch.testing.assert_close(compiled_pick(a, other, x), x.where(a > other, -x))
"""
]
ANSWERS["3.4"] = [
    """
def is_mask(node):
    waiting = [node]
    while waiting:
        value = waiting.pop()
        casts = [u for u in value.users if u.target == "to_dtype" and torch.bool in u.args]
        choices = [u for u in value.users if u.target == "where" and u.args[1] is value]
        if set(value.users) - {*casts, *choices} or any(u.args.count(value) > 1 for u in choices):
            return False
        waiting += casts
    return True
"""
]
ANSWERS["4.2"] = [
    """
def can_fill(index_put):
    x, (mask, *others), value, accumulate = index_put.args
    if accumulate or others or value.meta["val"].shape != ():
        return False
    mask = mask.meta["val"]
    return mask.dtype is torch.bool and tuple(mask.size()) == tuple(x.meta["val"].size())
"""
]
ANSWERS["4.3"] = [
    """
def test_assign(assign):
    x = torch.randn(3, 3)
    for mask in (x > 0, torch.tensor([True, False, False]), x > 99):
        for value in (torch.tensor(0.1), torch.randn(x[mask].shape)):
            assigned, added = x.clone(), x.clone()
            assigned[mask] = value
            added[mask] += value
            assert torch.equal(assign(x, mask, value), assigned)
            assert torch.equal(assign(x, mask, value, accumulate=True), added)
"""
]
ANSWERS["4.4"] = [
    """
def index_put(g, x, indices, value, accumulate):
    from torch.onnx import symbolic_helper

    (mask,) = symbolic_helper._unpack_list(indices)
    if lacking := list(range(mask.type().dim(), x.type().dim())):
        mask = g.op("Unsqueeze", mask, axes_i=lacking)
    if symbolic_helper._parse_arg(accumulate, "b"):
        return g.op("Where", mask, g.op("Add", value, x), x)
    return g.op("Where", g.op("Not", mask), x, value)
"""
]
ANSWERS["5.2"] = [
    """
def clamp_meta(x, lo, hi, out):
    if lo is None and hi is None:
        raise RuntimeError
    shape, dtype = x.shape, x.dtype
    for bound in filter(torch.is_tensor, (lo, hi)):
        shape = torch.broadcast_shapes(shape, bound.shape)
        dtype = torch.promote_types(dtype, bound.dtype)
    torch._check(out is None or torch.can_cast(dtype, out.dtype))
    return list(shape), getattr(out, "dtype", dtype)
"""
]
ANSWERS["5.3"] = [
    """
def test_clamp(clamp):
    import pytest

    x, lo, hi = torch.randn(50), torch.randn(2, 50).double(), torch.randn(50)
    lo[0, 0] = torch.nan
    expected = torch.minimum(torch.maximum(x, lo), hi)
    torch.testing.assert_close(clamp(x, hi=hi, lo=lo), expected, equal_nan=True, rtol=0, atol=0)
    with pytest.raises(RuntimeError, match="can't be cast to the desired output type"):
        clamp(x, hi=hi, out=torch.empty(50, dtype=torch.int32))
"""
]
ANSWERS["5.4"] = [
    # Every line of clamp's own entries is kept.
    """%%yaml CLAMP_YAML
- func: my_clamp.Tensor(Tensor self, Tensor min) -> Tensor
  variants: function, method
  structured_delegate: my_clamp.out
  tags: [core, pointwise]

- func: my_clamp_.Tensor(Tensor(a!) self, Tensor min) -> Tensor(a!)
  device_check: NoCheck   # TensorIterator
  variants: function, method
  structured_delegate: my_clamp.out
  tags: pointwise

- func: my_clamp.out(Tensor self, Tensor min, *, Tensor(a!) out) -> Tensor(a!)
  structured: True
  structured_inherits: TensorIteratorBase
  dispatch:
    CPU, CUDA, MPS: my_clamp_out
  tags: pointwise
"""
]
ANSWERS["5.5"] = [
    """%%cpp CLAMP_KERNEL
namespace at::meta {
TORCH_META_FUNC(my_clamp)(const Tensor& self, const Tensor& min) {
  build_borrowing_binary_op(maybe_get_output(), self, min);
}
}

namespace at::native {
TORCH_IMPL_FUNC(my_clamp_out)(const Tensor& self, const Tensor& min, const Tensor& out) {
  AT_DISPATCH_ALL_TYPES(common_dtype(), "my_clamp", [&] {
    cpu_kernel(*this, [](scalar_t x, scalar_t lo) -> scalar_t {
      if (x != x) return x;
      if (lo != lo) return lo;
      return std::max(x, lo);
    });
  });
}
}"""
]
NAMES = {
    "1.5": ['"`post_grad.is_valid_splitwithsizes_cat(match)`"'],
    "1.6": ['"get_item_args, in is_valid_splitwithsizes_cat"'],
    "2.9": ['"torch._refs.index_select"', '"index_select in torch/_refs/__init__.py, line 4377"'],
    "3.6": ['"_get_vec_load_line"', '"torch/_inductor/codegen/cpp.py:2784 _get_vec_load_line()"'],
    "4.6": ['"symbolic_helper._is_bool"'],
    "5.7": ['"type_casts.<locals>.inner"', '"inner, in type_casts"'],
    "2.8": ['"at::native::index_add_cuda_out"', '"CUDA: index_add_cuda_out"'],
    "3.5": ['" torch._inductor.codegen.cpp.CppVecKernel.load() "', '"cppveckernel::load"'],
    "4.5": ['"aten::index_put_"', '"symbolic_opset11.py:index_put"'],
    "5.6": ["torch.ops.aten.clamp.Tensor", '"functional"', '"the functional variant"'],
}
ANSWERS |= {number: [f"suspect = {name}" for name in names] for number, names in NAMES.items()}
COMPILED = ("1.4", "3.4", "5.5")


def test_every_exercise_has_one():
    assert set(ANSWERS) == {
        task.number for task in TASKS if task.marked and not isinstance(task, Predict)
    }


@pytest.mark.parametrize(
    ("number", "cell"),
    [
        pytest.param(
            number, cell, id=f"{number}-{i}", marks=[pytest.mark.long] * (number in COMPILED)
        )
        for number, cells in ANSWERS.items()
        for i, cell in enumerate(cells)
    ],
)
def test_it_passes(number, cell):
    more = ["\n" + ANSWERS["5.4"][0].partition("\n")[2]] if number == "5.5" else []
    feedback = judge_cell(number, cell, *more)
    assert feedback.status is Status.PASSED, feedback.message
