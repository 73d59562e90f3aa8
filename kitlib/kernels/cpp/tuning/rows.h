// An elementwise loop is written once, as if for arrays, and compiled for each kind of row that it
// may meet. The compiler can then load whole vectors, and keep a repeated value in a register.
#pragma once

#include <array>

#include "../parallel.h"

namespace kitlib {

// A tensor or, if that is undefined, the address of one number.
struct Operand {
  Operand(const at::Tensor& tensor, const void* number = nullptr)
      : tensor(tensor), number(number) {}

  const at::Tensor& tensor;
  const void* number;
};

// The result, and three inputs that broadcast to it.
using FourOperands = std::array<Operand, 4>;

// Where an operand's share of a block lies. The steps are in bytes.
struct Place {
  char* data;
  int64_t step = 0;
  int64_t row_step = 0;

  char* row(int64_t which) const { return data + which * row_step; }
  bool has_gaps(int64_t element_size) const { return step != 0 && step != element_size; }
};

struct Block {
  std::array<Place, 4> places;
  int64_t width;
  int64_t rows;
};

// A row is a plain array, or one of these two.
template <typename T>
struct Repeated {
  T value;

  const T& operator[](int64_t) const { return value; }
};

template <typename T>
struct Stepped {
  char* data;
  int64_t step;

  T& operator[](int64_t i) const { return *reinterpret_cast<T*>(data + i * step); }
};

// These three each return a function from the number of a row to that row.
template <typename T>
auto array_rows(Place place) {
  return [place](int64_t r) { return reinterpret_cast<T*>(place.row(r)); };
}

template <typename T>
auto repeated_rows(Place place) {
  return [place](int64_t r) { return Repeated<T>{*reinterpret_cast<T*>(place.row(r))}; };
}

template <typename T>
auto stepped_rows(Place place) {
  return [place](int64_t r) { return Stepped<T>{place.row(r), place.step}; };
}

template <typename T>
void with_gapless_rows(Place place, const auto& use) {
  place.step == 0 ? use(repeated_rows<T>(place)) : use(array_rows<T>(place));
}

// It is flattened so that a short row costs no call.
template <typename T, typename A>
__attribute__((flatten)) void run_rows(const Block& block, const auto& loop) {
  const auto run = [&, n = block.width, rows = block.rows](auto out, auto a, auto b, auto c) {
    for (int64_t r = 0; r < rows; ++r) loop(out(r), a(r), b(r), c(r), n);
  };
  const Place out = block.places[0], a = block.places[1], b = block.places[2], c = block.places[3];
  constexpr int64_t size = sizeof(T);
  if (out.step != size || a.has_gaps(sizeof(A)) || b.has_gaps(size) || c.has_gaps(size)) {
    const auto with = [&](auto... rows) { run(stepped_rows<T>(out), stepped_rows<A>(a), rows...); };
    if (b.step == 0 && c.step == 0) return with(repeated_rows<T>(b), repeated_rows<T>(c));
    return with(stepped_rows<T>(b), stepped_rows<T>(c));
  }
  with_gapless_rows<A>(a, [&](auto a_rows) {
    with_gapless_rows<T>(b, [&](auto b_rows) {
      with_gapless_rows<T>(c, [&](auto c_rows) {
        run(array_rows<T>(out), a_rows, b_rows, c_rows);
      });
    });
  });
}

// Along a row, a transposed operand uses one element of each cache line, and the next rows use the
// rest. So such a block goes in tiles, whose lines are still in the cache when those rows come.
inline void run_in_tiles(const Block& block, c10::function_ref<void(Block)> run) {
  constexpr int64_t kLine = 64, kWidth = 128, kRows = 64;
  const auto is_transposed = [](Place p) { return p.step >= kLine && p.row_step < kLine; };
  if (block.rows == 1 || std::none_of(block.places.begin(), block.places.end(), is_transposed)) {
    return run(block);
  }
  for (int64_t row = 0; row < block.rows; row += kRows) {
    for (int64_t column = 0; column < block.width; column += kWidth) {
      Block tile = block;
      for (Place& place : tile.places) place.data = place.row(row) + column * place.step;
      tile.width = std::min(kWidth, block.width - column);
      tile.rows = std::min(kRows, block.rows - row);
      run(tile);
    }
  }
}

// In the commonest call each operand lies as a dense result does, or is one element. That needs no
// TensorIterator, which wins back a part of what a call through torch.ops costs.
inline bool run_as_one_row(const FourOperands& operands, c10::function_ref<void(Block)> run) {
  const at::Tensor& out = operands[0].tensor;
  if (out.numel() == 0 || !out.is_non_overlapping_and_dense()) return false;
  Block all{.places = {Place{(char*)out.mutable_data_ptr(), out.element_size()}}, .rows = 1};
  for (int k = 1; k < 4; ++k) {
    const auto& [tensor, number] = operands[k];
    if (!tensor.defined()) {
      all.places[k] = {(char*)number};
      continue;
    }
    const bool is_alike = tensor.sizes() == out.sizes() && tensor.strides() == out.strides();
    if (!tensor.is_cpu() || !(is_alike || tensor.dim() == 0)) return false;
    all.places[k] = {(char*)tensor.const_data_ptr(), is_alike ? tensor.element_size() : 0};
  }
  const int64_t n = out.numel(), threads = useful_threads(n);
  run_tasks(threads, [&](int64_t thread) {
    const Range lines = Range{0, at::divup(n, 64)}.part(thread, threads); // Vectors stay aligned.
    Block block = all;
    for (Place& place : block.places) place.data += 64 * lines.begin * place.step;
    block.width = std::min(64 * lines.end, n) - 64 * lines.begin;
    if (block.width > 0) run(block);
  });
  return true;
}

} // namespace kitlib
