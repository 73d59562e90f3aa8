// Runs a loop written for plain arrays over tensors of any strides, on PyTorch's threads.
#pragma once

#include <ATen/TensorIterator.h>

#include <algorithm>
#include <tuple>
#include <utility>

namespace kitlib {

// One operand of one row. A strided or broadcast operand is gathered, a block at a time, into a
// buffer that stays in the L1 cache. So each kernel has one loop, and that loop is vectorised.
template <typename T>
class Staged {
 public:
  static constexpr int64_t kBlock = 256;

  Staged() {} // Not defaulted: std::tuple would then zero the buffer.

  void start_row(char* data, int64_t byte_stride) {
    data_ = reinterpret_cast<T*>(data);
    stride_ = byte_stride / int64_t{sizeof(T)};
  }

  const T* read(int64_t start, int64_t n) {
    if (stride_ == 1) return data_ + start;
    if (stride_ != 0) {
      for (int64_t i = 0; i < n; ++i) buffer_[i] = data_[(start + i) * stride_];
    } else if (start == 0) { // A broadcast value serves the whole row.
      std::fill_n(buffer_, n, *data_);
    }
    return buffer_;
  }

  T* destination(int64_t start) { return stride_ == 1 ? data_ + start : buffer_; }

  void write_back(int64_t start, int64_t n) {
    if (stride_ == 1) return;
    for (int64_t i = 0; i < n; ++i) data_[(start + i) * stride_] = buffer_[i];
  }

 private:
  T* data_;
  int64_t stride_;
  alignas(64) T buffer_[kBlock];
};

// Calls loop(out, inputs..., n) until every element of `iter` is done.
template <typename Out, typename... In, typename Loop>
void for_each_block(at::TensorIteratorBase& iter, const Loop& loop) {
  constexpr size_t kOperands = 1 + sizeof...(In);
  const auto tile = [&]<size_t... I>(
      char** data, const int64_t* strides, int64_t width, int64_t rows, std::index_sequence<I...>) {
    const int64_t* row_strides = strides + kOperands;
    Staged<Out> out;
    std::tuple<Staged<In>...> in;
    for (int64_t row = 0; row < rows; ++row) {
      out.start_row(data[0] + row * row_strides[0], strides[0]);
      (std::get<I>(in).start_row(data[I + 1] + row * row_strides[I + 1], strides[I + 1]), ...);
      for (int64_t start = 0; start < width; start += out.kBlock) {
        const int64_t n = std::min(out.kBlock, width - start);
        loop(out.destination(start), std::get<I>(in).read(start, n)..., n);
        out.write_back(start, n);
      }
    }
  };
  iter.for_each([&](char** data, const int64_t* strides, int64_t width, int64_t rows) {
    tile(data, strides, width, rows, std::index_sequence_for<In...>{});
  });
}

} // namespace kitlib
