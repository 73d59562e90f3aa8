// The loops that stand in for add_owned_rows, where its work for each row would cost too much.
// This file and those that it includes use the types that index_add.cpp defines before it.
#pragma once

#include "index_add_jobs.h"
#include "index_add_rows.h"
#include "index_add_sift.h"

namespace kitlib {

// For rows of one number. It skips an index that is out of range, and returns how many it added,
// so the index needs no pass of its own to be checked.
template <typename Sum, typename T, typename Index>
int64_t add_owned_numbers(
    Sum* sums, Range owned, const Index* index, int64_t n, Rows<const T> source, Sum alpha) {
  const bool fits_cache = owned.size() * sizeof(Sum) <= 1 << 19;
  int64_t added = 0;
  int32_t found[kBatch];
  for (; n > 0; n -= kBatch, index += kBatch, source.data = source[kBatch]) {
    const int64_t size = std::min<int64_t>(n, kBatch);
    if (std::memcmp(index, index + 1, (size - 1) * sizeof(Index)) == 0) {
      if (!owned.contains(*index)) continue;
      // One row. Were its sum kept in memory, each addition would wait for the last store.
      Sum sum = sums[*index - owned.begin];
      for (int64_t i = 0; i < size; ++i) sum += alpha * Sum(*source[i]);
      sums[*index - owned.begin] = sum;
      added += size;
      continue;
    }
    const int count = find_owned(index, size, owned, found);
    const auto sum_for = [&](int k) { return &sums[index[found[k]] - owned.begin]; };
    int k = 0;
    for (; !fits_cache && k + 24 < count; ++k) {
      __builtin_prefetch(sum_for(k + 24));
      *sum_for(k) += alpha * Sum(*source[found[k]]);
    }
    for (; k < count; ++k) *sum_for(k) += alpha * Sum(*source[found[k]]);
    added += count;
  }
  return added;
}

// Whole slices, which need no sifting. Slices of single numbers go four at a time: they
// share each load of the index, and do not wait for each other where it repeats.
template <typename Sum, typename T, typename Index>
void add_whole_slices(
    Rows<Sum> sums, int64_t sums_step, int64_t slices, const Index* index, int64_t n,
    Rows<const T> source, int64_t source_step, Sum alpha) {
  const auto advance = [&](int count) {
    slices -= count, sums.data += count * sums_step, source.data += count * source_step;
  };
  if (sums.stride > 1) {
    for (; slices > 0; advance(1)) {
      for (int64_t i = 0; i < n; ++i) add_row(sums[index[i]], source, i, alpha);
    }
  }
  for (; slices >= 4; advance(4)) {
    for (int64_t i = 0; i < n; ++i) {
      Sum* sum = sums.data + index[i];
      for (int k = 0; k < 4; ++k) sum[k * sums_step] += alpha * Sum(source[i][k * source_step]);
    }
  }
  for (; slices > 0; advance(1)) {
    for (int64_t i = 0; i < n; ++i) sums.data[index[i]] += alpha * Sum(*source[i]);
  }
}

// With a short index, converting every row to float32 and back would be most of the work.
inline bool names_few_rows(const Problem& p) {
  return 3 * p.n * (p.width + 8) < 2 * p.rows * p.width;
}

// So then only the rows that it names are. `out` holds the input's values already.
template <typename T, typename Index>
int64_t add_to_few_rows(
    const Problem& p, const Job& job, Rows<T> out, Rows<float> sums, Rows<const T> source,
    float alpha) {
  const auto* index = static_cast<const Index*>(p.index);
  c10::SmallVector<std::pair<int64_t, int64_t>, 64> additions; // A position, and its row.
  int32_t found[kBatch];
  for (int64_t start = 0; start < p.n; start += kBatch) {
    const int count = find_owned(index + start, p.n - start, job.rows, found);
    for (int k = 0; k < count; ++k) {
      additions.push_back({start + found[k], index[start + found[k]] - job.rows.begin});
    }
  }
  const auto add_slices = [&](auto width) {
    for (int64_t slice = 0; slice < job.slices.size(); ++slice) {
      for (const auto& [i, row] : additions) widen_row(sums[row], out[row], width);
      const Rows<const T> addends{source.data, source.stride, width, source.step};
      for (const auto& [i, row] : additions) add_row(sums[row], addends, i, alpha);
      for (const auto& [i, row] : additions) round_row(out[row], sums[row], width);
      out.data = out[p.rows], source.data += p.slice_stride;
    }
  };
  p.width == 1 ? add_slices(std::integral_constant<int64_t, 1>()) : add_slices(source.width);
  return additions.size();
}

} // namespace kitlib
