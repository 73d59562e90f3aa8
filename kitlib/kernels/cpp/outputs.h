// Allocating results.
#pragma once

#include <ATen/EmptyTensor.h>
#include <ATen/ExpandUtils.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_strided.h>

#include <functional>
#include <initializer_list>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace kitlib {

// A large result is fresh memory, and its first write faults once per 4 KiB page, which takes
// longer than the kernel. Ask for 2 MiB pages instead, from the same size up as NumPy does.
inline at::Tensor with_huge_pages(at::Tensor fresh) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t kHugePage = 2 << 20;
  if (fresh.is_cpu() && fresh.nbytes() >= 2 * kHugePage) {
    const auto start = reinterpret_cast<uintptr_t>(fresh.const_data_ptr());
    const uintptr_t first = (start + kHugePage - 1) / kHugePage * kHugePage;
    const uintptr_t last = (start + fresh.nbytes()) / kHugePage * kHugePage;
    madvise(reinterpret_cast<void*>(first), last - first, MADV_HUGEPAGE); // Only a hint.
  }
#endif
  return fresh;
}

inline at::Tensor empty_contiguous(at::IntArrayRef shape, at::ScalarType dtype) {
  return with_huge_pages(at::Tensor(at::detail::empty_cpu(shape, dtype)));
}

// The rest works on symbolic sizes too, so that a meta function can use it under torch.compile.
// An undefined tensor stands for an operand that was left out.
using Operands = std::initializer_list<std::reference_wrapper<const at::Tensor>>;

inline at::SymDimVector broadcast_shape(Operands operands) {
  at::SymDimVector shape;
  for (const at::Tensor& operand : operands) {
    if (operand.defined()) shape = at::infer_size_symdimvector(shape, operand.sym_sizes());
  }
  return shape;
}

// Laid out like the first dense operand of the same shape, so channels-last stays channels-last.
// operands.empty_result must choose the same strides: compiled code relies on them.
inline at::Tensor empty_result(at::SymIntArrayRef shape, at::ScalarType dtype, Operands operands) {
  const auto options = operands.begin()->get().options().dtype(dtype);
  for (const at::Tensor& operand : operands) {
    if (!operand.defined() || operand.sym_sizes() != shape) continue;
    if (operand.is_contiguous_or_false()) break;
    if (operand.is_non_overlapping_and_dense()) {
      return with_huge_pages(at::empty_strided_symint(shape, operand.sym_strides(), options));
    }
  }
  return with_huge_pages(at::empty_symint(shape, options));
}

// A number as a 0-dim tensor.
template <typename T>
at::Tensor tensor_of(T number) {
  at::Tensor tensor = empty_contiguous({}, c10::CppTypeToScalarType<T>::value);
  *static_cast<T*>(tensor.mutable_data_ptr()) = number;
  return tensor;
}

} // namespace kitlib
