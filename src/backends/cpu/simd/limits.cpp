// Loops that do nothing but multiply-add, read or copy, to find how fast the hardware can.
#include "backends/cpu/simd/access.h"
#include "backends/cpu/simd/parts.h"
#include "backends/cpu/simd/streams.h"

namespace kingpost::cpu::KINGPOST_ISA {
namespace {

/// Makes the compiler produce `value`, which nothing else needs.
KINGPOST_INLINE void keep(Vector value) {
  [[maybe_unused]] volatile float sink = sum_of_lanes(value);
}

template <bool Pairs>
int64_t spin(int64_t rounds) {
  constexpr int chains = registers - 4;
  volatile float unknown = 0.5F;
  const Vector factor = splat(unknown);
  const Vector term = splat(unknown);
  Vector values[chains];
  unroll<chains>([&](auto i) KINGPOST_LAMBDA { values[i] = splat(unknown); });
  for (int64_t round = 0; round < rounds; ++round) {
    unroll<chains>([&](auto i) KINGPOST_LAMBDA {
      if constexpr (Pairs) {
        add_pair_products(values[i], factor, term);
      } else {
        values[i] = values[i] * factor + term;
      }
    });
  }
  unroll<chains>([&](auto i) KINGPOST_LAMBDA { keep(values[i]); });
  return rounds * chains * lanes * (Pairs ? 4 : 2);
}

template <int Streams, bool AcrossPages = false>
KINGPOST_INLINE void read_streams(const float* data, int64_t count) {
  constexpr int vectors = 16 / Streams;  // From each stream, in one turn of the loop.
  const int64_t length = count / Streams;
  Bits seen[4] = {};
  for (int64_t i = 0; i < length; i += vectors * lanes) {
    unroll<Streams * vectors>([&](auto n) KINGPOST_LAMBDA {
      constexpr int64_t offset = n % vectors * lanes;
      const float* place = data + n / vectors * length + i + offset;
      if constexpr (Streams > 1 && offset % 16 == 0) prefetch(place, 512);
      if constexpr (AcrossPages && offset % 16 == 0) prefetch_across_pages(place);
      seen[n % 4] |= as<Bits>(load(place));
    });
  }
  keep(as<Vector>(seen[0] | seen[1] | seen[2] | seen[3]));
}

void read_pages(const float* data, int64_t count, int streams) {
  constexpr int64_t beyond_l2 = 1 << 20;
  if (streams == 1 && count > beyond_l2) return read_streams<1, true>(data, count);
  if (streams == 1) return read_streams<1>(data, count);
  read_streams<4>(data, count);
}

void copy_pages(const float* from, float* to, int64_t count, bool streaming) {
  for (int64_t i = 0; i < count; i += 4 * lanes) {
    unroll<4>([&](auto v) KINGPOST_LAMBDA {
      const Vector value = load(from + i + v * lanes);
      if (!streaming) return store(value, to + i + v * lanes);
      if constexpr (v * lanes % 16 == 0) prefetch(from + i + v * lanes, 2048);
      stream(value, to + i + v * lanes);
    });
  }
}

}  // namespace

void add_limits(Routines& routines) {
  routines.spin_multiply_adds = spin<false>;
  routines.spin_pairs = spin<true>;
  routines.read_pages = read_pages;
  routines.copy_pages = copy_pages;
}

}  // namespace kingpost::cpu::KINGPOST_ISA
