// index_add's arithmetic on one row. 16-bit floats are summed as float32.
#pragma once

#include <c10/util/BFloat16.h>
#include <c10/util/Half.h>

#include <algorithm>

#include "../bits.h"

#ifdef __F16C__
#include <immintrin.h>
#endif

namespace kitlib {

// The CPU cannot guess where a random index leads, so ask for memory some turns early.
template <typename T>
C10_ALWAYS_INLINE void prefetch(const T* row, int64_t width) {
  const int64_t bytes = std::min<int64_t>(width * sizeof(T), 512);
  for (int64_t byte = 0; byte < bytes; byte += 64) __builtin_prefetch((const char*)row + byte);
}

#ifdef __F16C__
// No compiler vectorises float16's conversions by itself.
inline __m256 load_eight(const c10::Half* p) {
  return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i*)p));
}
#endif

template <typename Sum, typename T>
C10_ALWAYS_INLINE void add_row(Sum* sum, Rows<const T> source, int64_t which, Sum alpha) {
  const T* row = source[which];
  const int64_t width = source.width;
  if (source.step != 1) {
#pragma omp simd
    for (int64_t i = 0; i < width; ++i) sum[i] += alpha * Sum(row[i * source.step]);
    return;
  }
  int64_t done = 0;
#ifdef __F16C__
  if constexpr (std::is_same_v<T, c10::Half>) {
    for (; done + 8 <= width; done += 8) {
      _mm256_storeu_ps(sum + done, _mm256_loadu_ps(sum + done) + alpha * load_eight(row + done));
    }
  }
#endif
#pragma omp simd
  for (int64_t i = done; i < width; ++i) sum[i] += alpha * Sum(row[i]);
}

template <typename T>
void widen_row(float* to, const T* from, int64_t width) {
  int64_t done = 0;
#ifdef __F16C__
  if constexpr (std::is_same_v<T, c10::Half>) {
    for (; done + 8 <= width; done += 8) _mm256_storeu_ps(to + done, load_eight(from + done));
  }
#endif
#pragma omp simd
  for (int64_t i = done; i < width; ++i) to[i] = float(from[i]);
}

inline void round_row(c10::Half* to, const float* from, int64_t width) {
  int64_t i = 0;
#ifdef __F16C__
  for (; i + 8 <= width; i += 8) {
    const __m128i halves = _mm256_cvtps_ph(_mm256_loadu_ps(from + i), _MM_FROUND_TO_NEAREST_INT);
    _mm_storeu_si128((__m128i*)(to + i), halves);
  }
#endif
  for (; i < width; ++i) to[i] = from[i];
}

// To nearest, and ties to even. BFloat16's constructor does the same, but branches on NaN.
inline void round_row(c10::BFloat16* to, const float* from, int64_t width) {
#pragma omp simd
  for (int64_t i = 0; i < width; ++i) {
    const uint32_t bits = reinterpret_cast<const uint32_t*>(from)[i];
    const uint32_t rounded = bits + 0x7FFF + (bits >> 16 & 1);
    to[i].x = blend<uint32_t>(from[i] != from[i], 0x7FC00000, rounded) >> 16;
  }
}

} // namespace kitlib
