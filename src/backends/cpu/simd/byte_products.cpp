// The register tile of bytes. Without VNNI, `add_dots` would saturate on two whole bytes, so the
// even and the odd ones are widened to 16 bits. Codes of 4 bits are small enough for it.
#include "backends/cpu/simd/bytes.h"
#include "backends/cpu/simd/parts.h"
#include "backends/cpu/simd/streams.h"

namespace kingpost::cpu::KINGPOST_ISA {
namespace {

constexpr int64_t word_bytes = 4 * byte_columns;
/// A tile of 4-bit codes holds two words of each column in registers.
constexpr int half_rows = 4;

/// Four bytes in each lane. With VNNI they stay together, as `even`.
template <bool Signed>
struct Word {
  KINGPOST_INLINE Word() = default;
  KINGPOST_INLINE explicit Word(Bits bytes) {
    if constexpr (lanes == 16) {
      even = bytes;
    } else if constexpr (Signed) {
      even = as<Bits>(as<Shorts>(as<WrappingShorts>(bytes) << 8) >> 8);
      odd = as<Bits>(as<Shorts>(bytes) >> 8);
    } else {
      even = bytes & 0x00ff00ffU;
      odd = as<Bits>(as<WrappingShorts>(bytes) >> 8);
    }
  }

  Bits even{}, odd{};
};

[[maybe_unused]] KINGPOST_INLINE Bits pair_products(Bits a, Bits b) {
#if defined(__AVX512F__)
  return as<Bits>(_mm512_madd_epi16(as<__m512i>(a), as<__m512i>(b)));
#elif defined(__AVX2__)
  return as<Bits>(_mm256_madd_epi16(as<__m256i>(a), as<__m256i>(b)));
#elif defined(__x86_64__)
  return as<Bits>(_mm_madd_epi16(as<__m128i>(a), as<__m128i>(b)));
#else
  // Neither product of an unsigned byte and a signed one is beyond 16 bits.
  return as<Bits>(vpaddlq_s16(vmulq_s16(as<int16x8_t>(a), as<int16x8_t>(b))));
#endif
}

/// Written for every instruction set, since only one of its branches compiles on each.
template <class Sums>
KINGPOST_INLINE void add_exactly(Sums& sums, Word<false> a, Word<true> b) {
  if constexpr (lanes == 16) {
    add_dots(sums, a.even, b.even);
  } else {
    auto total = as<Bits>(sums) + (pair_products(a.even, b.even) + pair_products(a.odd, b.odd));
    disguise(total);  // Or the additions are reordered, and the registers run out.
    sums = as<Sums>(total);
  }
}

template <class Sums>
KINGPOST_INLINE void add_halves(Sums& sums, Bits low, Bits high, Bits first, Bits second) {
  if constexpr (has_wide_dots) {
    add_dots(sums, low, first);
    add_dots(sums, high, second);
  } else {
    Dots dots{};
    add_dots(dots, low, first);
    add_dots(dots, high, second);
    sums += total_of(dots);
  }
}

KINGPOST_INLINE Bits vector_at(const std::uint8_t* from) { return load_bytes(from, vector_bytes); }

KINGPOST_INLINE Bits spread_word(const std::uint8_t* from) {
  std::uint32_t word = 0;
  std::memcpy(&word, from, sizeof word);
  return Bits{} + word;
}

/// In a register that the compiler cannot take for another's, which it would then copy in each
/// step.
KINGPOST_INLINE Ints own_copies(const std::int32_t& value) {
#if defined(__AVX2__)
  Ints copies{};
  asm volatile("vpbroadcastd %1, %0" : "=v"(copies) : "m"(value));
  return copies;
#else
  return Ints{} + value;
#endif
}

/// A whole tile has time to fetch the next panels. A short one waits for its own.
template <int Rows>
KINGPOST_INLINE void fetch_ahead(const std::uint8_t* b, BytesAhead& ahead) {
  if constexpr (Rows == byte_rows) {
    __builtin_prefetch(ahead.next, 0, 2);
    ahead.next += ahead.step;
    // Its own panel comes from L2 faster than the hardware would fetch it.
    unroll<word_bytes / 64>([&](auto line) KINGPOST_LAMBDA { prefetch(b, 768 + line * 64); });
  } else {
    unroll<ceil_div(word_bytes, 64)>([&](auto line)
                                         KINGPOST_LAMBDA { prefetch_across_pages(b + line * 64); });
  }
}

/// One word of the depth. a(r) points to the row's.
template <bool SignedA, int Rows, int Vectors, class Left>
KINGPOST_INLINE void step(Ints (&sums)[Rows][Vectors], Left a, const std::uint8_t* b) {
  Word<!SignedA> right[Vectors];
  unroll<Vectors>(
      [&](auto v) KINGPOST_LAMBDA { right[v] = Word<!SignedA>(vector_at(b + v * vector_bytes)); });
  unroll<Rows>([&](auto r) KINGPOST_LAMBDA {
    const Word<SignedA> left(spread_word(a(r)));
    unroll<Vectors>([&](auto v) KINGPOST_LAMBDA {
      if constexpr (SignedA) add_exactly(sums[r][v], right[v], left);
      if constexpr (!SignedA) add_exactly(sums[r][v], left, right[v]);
    });
  });
}

/// Two words.
template <int Rows, class Left>
KINGPOST_INLINE void step_of_halves(Ints (&sums)[Rows][panel_vectors], Left a,
                                    const std::uint8_t* b) {
  unroll<panel_vectors>([&](auto v) KINGPOST_LAMBDA {
    const Bits both = vector_at(b + v * vector_bytes);
    unroll<Rows>([&](auto r) KINGPOST_LAMBDA {
      add_halves(sums[r][v], both & 0x0f0f0f0fU, both >> 4 & 0x0f0f0f0fU, spread_word(a(r)),
                 spread_word(a(r) + 4));
    });
  });
}

template <int Rows, int Vectors>
__attribute__((noinline)) void integer_tile(const IntegerProduct& p, int64_t row) {
  const std::uint8_t* a[Rows];
  unroll<Rows>([&](auto r) KINGPOST_LAMBDA { a[r] = p.a + p.row_offsets[row + r]; });
  const std::uint8_t* b = p.b;
  BytesAhead ahead = *p.ahead;
  Ints sums[Rows][Vectors] = {};
  // One loop, so that the sums have no reason to move between registers.
  const int64_t* run = p.run_offsets;
  const std::uint8_t* const last = b + p.runs * p.run_words * word_bytes;
  int64_t k = *run;
  int64_t end = k + 4 * p.run_words;
  do {
    if (__builtin_expect(static_cast<int>(k == end), 0) != 0) {
      k = *++run;
      end = k + 4 * p.run_words;
    }
    fetch_ahead<Rows>(b, ahead);
    step<false>(
        sums, [&](int r) KINGPOST_LAMBDA { return a[r] + k; }, b);
    k += 4;
    b += word_bytes;
  } while (b != last);
  p.ahead->next = ahead.next;
  auto* c = reinterpret_cast<float*>(p.c + row * byte_columns);
  unroll<Rows * Vectors>([&](auto i) KINGPOST_LAMBDA {
    store(as<Vector>(sums[i / Vectors][i % Vectors]),
          c + i / Vectors * byte_columns + i % Vectors * lanes);
  });
}

void multiply_integers(const IntegerProduct& p) {
  for (int64_t row = 0; row < p.rows; row += byte_rows) {
    with_constant<byte_rows>(p.rows - row < byte_rows ? p.rows - row : byte_rows, [&](auto rows) {
      if (p.columns <= lanes) return integer_tile<rows, 1>(p, row);
      if (p.columns <= 2 * lanes) return integer_tile<rows, 2>(p, row);
      integer_tile<rows, panel_vectors>(p, row);
    });
  }
}

/// The sums of floats wait in L1, which leaves the registers to the integers.
template <int Rows, int CodeBits, bool HasZeros>
__attribute__((noinline)) void group_tile(const GroupProduct& p, int64_t row) {
  const int64_t groups = p.layout.groups;
  const int64_t length = 4 * p.layout.words;
  const int64_t pitch = groups * length;
  const int64_t other_bytes = p.layout.other_bytes() * byte_columns;
  const DType scale_type = p.layout.scale_type;
  const std::uint8_t* a = p.a + row * pitch;
  const std::uint8_t* b = p.b;
  BytesAhead ahead = *p.ahead;
  const GroupFacts* facts = p.facts + row * groups;
  for (const GroupFacts* const last = facts + groups; facts != last; ++facts) {
    const std::uint8_t* const scales = b + length * CodeBits / 8 * byte_columns;
    // Before the sums begin, since no branch may be taken while they are in registers.
    float factors[byte_columns];
    unroll<panel_vectors>([&](auto v) KINGPOST_LAMBDA {
      store(load(In{scales, scale_type}, v * lanes), factors + v * lanes);
    });
    const float* kept = factors;
    disguise(kept);
    Ints sums[Rows][panel_vectors];
    unroll<Rows * panel_vectors>([&](auto i) KINGPOST_LAMBDA {
      constexpr int r = i / panel_vectors;
      constexpr int v = i % panel_vectors;
      sums[r][v] = own_copies(facts[r * groups].start);
      if constexpr (HasZeros) {
        sums[r][v] *= as<Ints>(load_extended(scales + other_bytes - byte_columns + v * lanes));
      }
    });
    const auto left = [&](int r) KINGPOST_LAMBDA { return a + r * pitch; };
    do {
      fetch_ahead<Rows>(b, ahead);
      if constexpr (CodeBits == 4) step_of_halves(sums, left, b);
      if constexpr (CodeBits == 8) step<true>(sums, left, b);
      a += 32 / CodeBits;
      b += word_bytes;
    } while (b != scales);
    if constexpr (Rows != byte_rows) fetch_ahead<Rows>(b, ahead);
    int64_t c_pitch = p.c_pitch;
    disguise(c_pitch);
    float* c = p.c + row * c_pitch;
    unroll<Rows>([&](auto r) KINGPOST_LAMBDA {
      const Vector scale = splat(facts[r * groups].scale);
      unroll<panel_vectors>([&](auto v) KINGPOST_LAMBDA {
        const Vector sum = __builtin_convertvector(sums[r][v], Vector) * load(kept + v * lanes);
        store(load(c + v * lanes) + sum * scale, c + v * lanes);
      });
      c += c_pitch;
    });
    b += other_bytes;
  }
  p.ahead->next = ahead.next;
}

template <int MostRows, int CodeBits>
KINGPOST_INLINE void group_strips(const GroupProduct& p) {
  for (int64_t row = 0; row < p.rows; row += MostRows) {
    with_constant<MostRows>(p.rows - row < MostRows ? p.rows - row : MostRows, [&](auto rows) {
      if (p.layout.has_zeros) return group_tile<rows, CodeBits, true>(p, row);
      group_tile<rows, CodeBits, false>(p, row);
    });
  }
}

void multiply_groups(const GroupProduct& p) {
  if (p.layout.bits == 4) return group_strips<half_rows, 4>(p);
  group_strips<byte_rows, 8>(p);
}

void expand_halves(const GroupLayout& layout, const std::uint8_t* from, std::uint8_t* to) {
  const int64_t other_bytes = layout.other_bytes() * byte_columns;
  for (int64_t group = 0; group < layout.groups; ++group) {
    for (int64_t word = 0; word < layout.words; word += 2) {
      unroll<panel_vectors>([&](auto v) KINGPOST_LAMBDA {
        const Bits both = vector_at(from + v * vector_bytes);
        auto* place = reinterpret_cast<float*>(to + v * vector_bytes);
        store(as<Vector>(both & 0x0f0f0f0fU), place);
        store(as<Vector>(both >> 4 & 0x0f0f0f0fU), place + byte_columns);
      });
      from += word_bytes;
      to += 2 * word_bytes;
    }
    std::memcpy(to, from, other_bytes);
    from += other_bytes;
    to += other_bytes;
  }
}

}  // namespace

void add_byte_products(Routines& routines) {
  ByteRoutines& bytes = routines.bytes;
  bytes.tile_rows = byte_rows;
  bytes.panel_columns = byte_columns;
  bytes.rate = (lanes == 16 ? 8 : 3) * lanes;
  bytes.most_rows_for_halves = lanes == 16 ? 4 * half_rows : INT64_MAX;
  bytes.multiply_integers = multiply_integers;
  bytes.multiply_groups = multiply_groups;
  bytes.expand_halves = expand_halves;
}

}  // namespace kingpost::cpu::KINGPOST_ISA
