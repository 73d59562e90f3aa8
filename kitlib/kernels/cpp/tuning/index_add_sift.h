// Finding the positions in an index that name one thread's rows.
#pragma once

#include <array>

#include "../parallel.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace kitlib {

#ifdef __AVX2__
// For each byte, the positions of its set bits, packed one to a byte.
constexpr auto kSetBits = [] {
  std::array<uint64_t, 256> table{};
  for (int byte = 0; byte < 256; ++byte) {
    for (int bit = 7; bit >= 0; --bit) {
      if (byte >> bit & 1) table[byte] = table[byte] << 8 | bit;
    }
  }
  return table;
}();

// One bit for each of eight indices: whether it is above `limit`.
inline int above(const int32_t* index, int64_t limit) {
  const __m256i limits = _mm256_set1_epi32(int32_t(std::min<int64_t>(limit, INT32_MAX)));
  const __m256i lanes = _mm256_cmpgt_epi32(_mm256_loadu_si256((const __m256i*)index), limits);
  return _mm256_movemask_ps(_mm256_castsi256_ps(lanes));
}

inline int above(const int64_t* index, int64_t limit) {
  const auto four = [limits = _mm256_set1_epi64x(limit)](const int64_t* p) {
    const __m256i lanes = _mm256_cmpgt_epi64(_mm256_loadu_si256((const __m256i*)p), limits);
    return _mm256_movemask_pd(_mm256_castsi256_pd(lanes));
  };
  return four(index) | four(index + 4) << 4;
}
#endif

// Lists the positions in the next batch whose index is in `owned`, and returns how many.
// With random indices an `if` would be mispredicted half of the time, so this has none.
template <typename Index>
C10_NOINLINE int find_owned(const Index* index, int64_t left, Range owned, int32_t* found) {
  const int n = std::min<int64_t>(left, kBatch);
  int count = 0, i = 0;
#ifdef __AVX2__
  for (; i + 8 <= n; i += 8) {
    const int hits = above(index + i, owned.begin - 1) & ~above(index + i, owned.end - 1);
    const __m256i lanes = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(kSetBits[hits]));
    _mm256_storeu_si256((__m256i*)(found + count), _mm256_add_epi32(lanes, _mm256_set1_epi32(i)));
    count += __builtin_popcount(hits);
  }
#endif
  for (; i < n; ++i) {
    found[count] = i;
    count += owned.contains(index[i]);
  }
  return count;
}

} // namespace kitlib
