// Argument checks that several operators share. operands.py has their twins for Triton.
#pragma once

#include <ATen/core/Tensor.h>

namespace kitlib {

using at::ScalarType;
using at::Tensor;

inline void check_dtype(const char* op, ScalarType dtype) {
  TORCH_CHECK(!c10::isComplexType(dtype), op, ": complex numbers are not supported");
  const bool is_float =
      dtype == at::kHalf || dtype == at::kBFloat16 || dtype == at::kFloat || dtype == at::kDouble;
  const bool is_integer = dtype == at::kByte || dtype == at::kChar || dtype == at::kShort ||
      dtype == at::kInt || dtype == at::kLong;
  TORCH_CHECK(is_float || is_integer || dtype == at::kBool, op, ": ", dtype, " is not supported");
}

inline void check_mask(const char* op, const Tensor& mask) {
  const ScalarType dtype = mask.scalar_type();
  TORCH_CHECK(
      dtype == at::kBool || dtype == at::kByte, op, ": a mask must be bool or uint8, not ", dtype);
}

inline void check_source_dtype(const char* op, const Tensor& self, const Tensor& source) {
  check_dtype(op, self.scalar_type());
  check_dtype(op, source.scalar_type());
  TORCH_CHECK(
      self.scalar_type() == source.scalar_type(), op,
      ": input and source must have the same dtype, not ", self.scalar_type(), " and ",
      source.scalar_type());
}

} // namespace kitlib
