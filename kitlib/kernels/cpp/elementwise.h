// Runs the loop of clamp, where or masked_fill over operands of any shapes and strides.
//
// PyTorch's TensorIterator does the hard part. It broadcasts the operands, sorts and merges their
// dims, and shares the elements between threads, as blocks of rows.
#pragma once

#include <ATen/TensorIterator.h>

#include "tuning/rows.h"

namespace kitlib {

inline void for_each_block(const FourOperands& operands, c10::function_ref<void(Block)> run) {
  if (run_as_one_row(operands, run)) return;
  at::TensorIteratorConfig config;
  // The operator has made its checks and its result already.
  config.check_all_same_dtype(false).set_check_mem_overlap(false).resize_outputs(false);
  config.add_output(operands[0].tensor);
  for (int k = 1; k < 4; ++k) {
    if (operands[k].tensor.defined()) config.add_const_input(operands[k].tensor);
  }
  at::TensorIterator iterator = config.build();
  const int tensors = iterator.ntensors();
  iterator.for_each([&](char** data, const int64_t* steps, int64_t width, int64_t rows) {
    Block block{.width = width, .rows = rows};
    for (int k = 0, next = 0; k < 4; ++k) {
      if (operands[k].tensor.defined()) {
        block.places[k] = {data[next], steps[next], steps[tensors + next]};
        ++next;
      } else {
        block.places[k] = {(char*)operands[k].number};
      }
    }
    run_in_tiles(block, run);
  });
}

// Calls loop(out, a, b, c, n) on rows of n elements, until all of the first operand is written.
// Each of the four can be indexed like an array: `a` holds elements of type A, and the others T.
template <typename T, typename A = T>
void for_each_row(const FourOperands& operands, const auto& loop) {
  for_each_block(operands, [&](Block block) { run_rows<T, A>(block, loop); });
}

// `operand` in the dtype of `out`. If `out` is spare it can hold that, which saves the scratch.
inline at::Tensor promoted(const at::Tensor& operand, const at::Tensor& out, bool out_is_spare) {
  if (!operand.defined() || operand.dtype() == out.dtype()) return operand;
  if (out_is_spare && operand.numel() == out.numel()) return out.copy_(operand);
  return operand.to(out.scalar_type());
}

} // namespace kitlib
