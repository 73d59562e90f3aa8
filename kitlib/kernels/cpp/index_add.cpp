// index_add(input, dim, index, source, alpha) on the CPU.
#include <ATen/Dispatch.h>
#include <ATen/OpMathType.h>
#include <ATen/TensorUtils.h>
#include <c10/core/WrapDimMinimal.h>
#include <c10/util/accumulate.h>

#include <atomic>

#include "checks.h"
#include "parallel.h"
#include "tuning/autograd.h"
#include "tuning/copy_bytes.h"

namespace kitlib {

// The input and the result are contiguous [slices, rows, width], and the source is
// [slices, n, width].
struct Problem {
  int64_t slices, rows, n, width;
  void* out;
  const void* x;
  const void* index;
  const void* source;
  int64_t slice_stride, row_stride, column_stride; // The source's.
};

// One thread's work at one time: a part of one slice, or several whole ones.
struct Job {
  Range slices, rows, columns;
};

// A matrix.
template <typename T>
struct Rows {
  T* data;
  int64_t stride;
  int64_t width;
  int64_t step = 1; // Along a row. Only the source can have another.

  T* operator[](int64_t row) const { return data + row * stride; }
};

// The index is read this many positions at a time, so that a list of them stays in the L1 cache.
constexpr int kBatch = 2048;

} // namespace kitlib

// The faster loops are written in the types above, so they come after them.
#include "tuning/index_add.h"

namespace kitlib {
namespace {

void check_arguments(
    const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
    const at::Scalar& alpha) {
  check_source_dtype("index_add", self, source);
  TORCH_CHECK(!alpha.isComplex(), "index_add: complex numbers are not supported");
  TORCH_CHECK(
      index.scalar_type() == at::kInt || index.scalar_type() == at::kLong,
      "index_add: the index must be int32 or int64, not ", index.scalar_type());
  TORCH_CHECK_INDEX(index.dim() <= 1, "index_add: the index must be a vector, not ", index.sizes());
  at::DimVector wanted(self.sizes());
  if (self.dim() > 0) wanted[dim] = index.numel();
  TORCH_CHECK(
      source.sizes().equals(wanted) && (self.dim() > 0 || index.numel() == 1),
      "index_add: a source of shape ", source.sizes(), " does not fit ", index.numel(),
      " indices into dim ", dim, " of ", self.sizes());
}

void check_range(const Tensor& index, int64_t rows) {
  AT_DISPATCH_INDEX_TYPES(index.scalar_type(), "index_add", [&] {
    const index_t *first = index.const_data_ptr<index_t>(), *end = first + index.numel();
    const auto last = index_t(std::min<int64_t>(rows - 1, std::numeric_limits<index_t>::max()));
    const auto is_outside = [last](index_t row) { return (row | (last - row)) < 0; };
    index_t signs = 0; // With no early exit, the loop is vectorised.
    for (const index_t* row = first; row < end; ++row) signs |= *row | (last - *row);
    TORCH_CHECK_INDEX(
        signs >= 0, "index_add: index ", *std::find_if(first, end, is_outside),
        " is out of range for a dimension of size ", rows);
  });
}

// excerpt: begin
// Each thread owns a range of the result's rows. It reads the whole index, and adds
// only what lands in its own rows. So no two threads write to one place, and each row
// gets its additions in the order of the index: the same bits on every run, with any
// number of threads. Rows<T> is a matrix, and Sum is float32 for 16-bit floats.
template <typename Sum, typename T, typename Index>
void add_owned_rows(Rows<Sum> sums, Range owned, const Index* index, int64_t n,
                    Rows<const T> source, Sum alpha) {
  int32_t found[kBatch];
  for (int64_t start = 0; start < n; start += kBatch) {
    // List the positions, in this batch of the index, that name one of our rows.
    const int count = find_owned(index + start, n - start, owned, found);
    for (int k = 0; k < count; ++k) {
      // Ask for the source row that is needed eight turns from now.
      prefetch(source[start + found[std::min(k + 8, count - 1)]], source.width);
      const int64_t i = start + found[k];
      // An int32 index is widened here, before any multiplication.
      const int64_t row = int64_t(index[i]) - owned.begin;
      add_row(sums[row], source, i, alpha); // sums[row] += alpha * source[i]
    }
  }
}
// excerpt: end

// Copies a job's share of the input to the result, and adds to it there. Where the loop above would
// be slow, one from tuning/ does its work. Returns how many indices were in range, for a vector.
template <typename T, typename Index>
int64_t do_job(const Problem& p, const Job& job, float* scratch, at::opmath_type<T> alpha) {
  // float16 and bfloat16 are summed in float32 and rounded once: a bfloat16 sum of ones would
  // stop at 256.
  using Sum = at::opmath_type<T>;
  constexpr bool kWidens = !std::is_same_v<Sum, T>;
  auto* out = static_cast<T*>(p.out);
  const auto* x = static_cast<const T*>(p.x);
  const auto* index = static_cast<const Index*>(p.index);
  const int64_t width = job.columns.size(), column = job.columns.begin;
  const int64_t corner = job.slices.begin * p.slice_stride + column * p.column_stride;
  const Rows<const T> source{
      static_cast<const T*>(p.source) + corner, p.row_stride, width, p.column_stride};
  const Rows<T> result{
      out + (job.slices.begin * p.rows + job.rows.begin) * p.width + column, p.width, width};

  const bool few = names_few_rows(p);
  if ((!kWidens || few) && x != out) {
    for_each_stretch(p, job, [=](int64_t at, int64_t, int64_t n) {
      copy_bytes(out + at, x + at, n * sizeof(T));
    });
  }
  Rows<Sum> sums;
  if constexpr (kWidens) {
    sums = {scratch, width, width};
    if (few) return add_to_few_rows<T, Index>(p, job, result, sums, source, alpha);
    for_each_stretch(
        p, job, [=](int64_t at, int64_t to, int64_t n) { widen_row(scratch + to, x + at, n); });
  } else {
    sums = result;
  }

  int64_t added = 0;
  if (p.width == 1 && job.slices.size() == 1) {
    added = add_owned_numbers(sums.data, job.rows, index, p.n, source, alpha);
  } else if (job.rows.size() == p.rows) {
    add_whole_slices(
        sums, p.rows * sums.stride, job.slices.size(), index, p.n, source, p.slice_stride, alpha);
  } else {
    add_owned_rows(sums, job.rows, index, p.n, source, alpha);
  }
  if constexpr (kWidens) {
    for_each_stretch(p, job, [=](int64_t at, int64_t from, int64_t n) {
      round_row(out + at, scratch + from, n);
    });
  }
  return added;
}

Tensor index_add(
    const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
    const at::Scalar& alpha) {
  dim = c10::maybe_wrap_dim(dim, self.dim());
  check_arguments(self, dim, index, source, alpha);
  // Whatever its dims, the input is seen as [slices, rows, width]. A 0-dim tensor is one row.
  const at::DimVector shape = self.dim() > 0 ? at::DimVector(self.sizes()) : at::DimVector{1};
  const int64_t slices = c10::multiply_integers(shape.begin(), shape.begin() + dim);
  const int64_t width = c10::multiply_integers(shape.begin() + dim + 1, shape.end());
  const int64_t rows = shape[dim], n = index.numel();

  const Tensor flat_index = index.contiguous();
  const bool is_checked_while_adding = slices * width == 1 && rows > 0;
  if (!is_checked_while_adding) check_range(flat_index, rows);
  const Tensor out = empty_contiguous(self.sizes(), self.scalar_type());
  // With nothing to add, eager looks at alpha only if the input is a vector.
  if (source.numel() == 0 && self.dim() > 1) return out.copy_(self);

  // A strided input is laid out in the result itself, which needs no scratch.
  const Tensor& x = self.is_contiguous() ? self : out.copy_(self);
  // The source is used as it lies, if strides can be found that show it as [slices, n, width].
  const at::DimVector flat_shape{slices, n, width};
  const auto found = at::detail::computeStride(source.sizes(), source.strides(), flat_shape);
  const Tensor addends = found ? source : source.contiguous();
  const at::DimVector strides = found ? *found : at::DimVector{n * width, width, 1};
  const Problem problem{
      slices, rows, n, width, out.mutable_data_ptr(), x.const_data_ptr(),
      flat_index.const_data_ptr(), addends.const_data_ptr(), strides[0], strides[1],
      width == 1 ? 1 : strides[2]};

  std::atomic<int64_t> added = 0;
  const ScalarType dtype = self.scalar_type();
  AT_DISPATCH_ALL_TYPES_AND3(at::kHalf, at::kBFloat16, at::kBool, dtype, "index_add", [&] {
    // Sums wrap around, so int8 can share the code of uint8.
    using T = std::conditional_t<std::is_same_v<scalar_t, int8_t>, uint8_t, scalar_t>;
    const at::opmath_type<T> factor = alpha.to<scalar_t>();
    if (rows == 0) return;
    const auto work = index.scalar_type() == at::kInt ? do_job<T, int32_t> : do_job<T, int64_t>;
    run_jobs(problem, sizeof(T), sizeof(factor) > sizeof(T), [&](const Job& job, float* scratch) {
      const int64_t count = work(problem, job, scratch, factor);
      if (is_checked_while_adding) added += count;
    });
  });
  if (is_checked_while_adding && added < n) check_range(flat_index, rows);
  return out;
}

} // namespace

TORCH_LIBRARY_IMPL(kitlib, CPU, m) {
  m.impl("index_add", index_add);
}

TORCH_LIBRARY_IMPL(kitlib, AutogradCPU, m) {
  m.impl("index_add", autograd_only_if_needed());
}

} // namespace kitlib
