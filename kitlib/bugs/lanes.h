// Eight-lane vectors, as Inductor's AVX2 code had them, for any g++ or clang.
#pragma once
#include <cstdint>
#include <cstring>

using std::int64_t;
using std::uint8_t;

// + - * / work lane by lane.
typedef float Lanes __attribute__((vector_size(32)));
typedef std::int32_t LaneBits __attribute__((vector_size(32)));

inline Lanes load(const float* p) {
  Lanes lanes;
  std::memcpy(&lanes, p, sizeof lanes);
  return lanes;
}

inline void store(float* p, Lanes lanes) { std::memcpy(p, &lanes, sizeof lanes); }

// All 32 bits set where the byte is not zero. Read as a float, that is a NaN.
inline Lanes load_as_mask(const uint8_t* p) {
  LaneBits bits;
  for (int lane = 0; lane < 8; lane++) bits[lane] = p[lane] ? -1 : 0;
  return (Lanes)bits;
}

inline Lanes load_as_number(const uint8_t* p) {
  Lanes lanes;
  for (int lane = 0; lane < 8; lane++) lanes[lane] = p[lane];
  return lanes;
}

// The mask of a > b.
inline Lanes greater(Lanes a, Lanes b) { return (Lanes)(a > b); }

// Like AVX2's blend, this looks only at the top bit of each lane of the mask.
inline Lanes blend(Lanes mask, Lanes if_set, Lanes if_clear) {
  LaneBits set = (LaneBits)mask >> 31;
  return (Lanes)(((LaneBits)if_set & set) | ((LaneBits)if_clear & ~set));
}

void kernel(const uint8_t* a, const uint8_t* b, const float* x, float* out, int64_t n);
