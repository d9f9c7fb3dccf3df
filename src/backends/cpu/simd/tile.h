// A tile of sums that stays in registers for the whole depth. Each step loads one row of b and
// broadcasts one value of a for each row.
//
// AVX2's whole tile leaves no register spare, so each row of its step is one piece of assembly. It
// can then be unrolled, which counts when another thread shares the core.
#pragma once

#include "backends/cpu/simd/access.h"

namespace kingpost::cpu::KINGPOST_ISA {

/// sums += *a * b. For a value that is used once, AVX-512 saves the broadcast's own instruction.
KINGPOST_INLINE void add_multiple(Vector& sums, const float* a, Vector b) {
#if defined(__AVX512F__)
  asm volatile("vfmadd231ps %2%{1to16%}, %1, %0" : "+v"(sums) : "v"(b), "m"(*a));
#else
  add_product(sums, splat(*a), b);
#endif
}

template <int Rows, int Vectors>
struct Tile {
  static constexpr bool in_assembly = lanes == 8 && Rows == 4 && Vectors == 3;
  static constexpr bool unrolls = lanes >= 8 && Rows >= tile_rows;

  Vector sums[Rows][Vectors];

  KINGPOST_INLINE void start() {
    unroll<Rows * Vectors>([this](auto i)
                               KINGPOST_LAMBDA { sums[i / Vectors][i % Vectors] = Vector{}; });
  }

  /// It comes last, or every term would be rounded to the precision of a large bias.
  KINGPOST_INLINE void add_bias(const float* row_bias) {
    unroll<Rows * Vectors>([=, this](auto i) KINGPOST_LAMBDA {
      sums[i / Vectors][i % Vectors] += row_bias[i / Vectors];
    });
  }

  /// a(r) points to the row's value. The vectors of b are `b_gap` apart.
  template <Pairs Pairing, class Left>
  KINGPOST_INLINE void step(Left a, const float* b, int64_t b_gap) {
    if constexpr (in_assembly) return step_in_assembly(a, b);
    // Whichever of the two is shorter is held in registers while the other goes by.
    unroll<Rows * Vectors>([=, this](auto i) KINGPOST_LAMBDA {
      constexpr int r = Vectors <= 4 ? i / Vectors : i % Rows;
      constexpr int v = Vectors <= 4 ? i % Vectors : i / Rows;
      if constexpr (Pairing == Pairs::native) {
        add_pair_products(sums[r][v], as<Vector>(Bits{} + as<std::uint32_t>(*a(r))),
                          load(b + v * b_gap));
      } else if constexpr (Pairing == Pairs::widened) {
        const Bits left = Bits{} + as<std::uint32_t>(*a(r));
        const Bits right = as<Bits>(load(b + v * b_gap));
        add_product(sums[r][v], as<Vector>(left & 0xffff0000U), as<Vector>(right & 0xffff0000U));
        add_product(sums[r][v], as<Vector>(left << 16), as<Vector>(right << 16));
      } else if constexpr (Vectors == 1) {
        add_multiple(sums[r][v], a(r), load(b));
      } else {
        add_product(sums[r][v], splat(*a(r)), load(b + v * b_gap));
      }
    });
  }

  template <class Left>
  KINGPOST_INLINE void step_in_assembly([[maybe_unused]] Left a, [[maybe_unused]] const float* b) {
#if defined(__AVX2__)
    const Vector b0 = load(b);
    const Vector b1 = load(b + lanes);
    const Vector b2 = load(b + 2 * lanes);
#pragma GCC unroll 4
    for (int r = 0; r < Rows; ++r) {
      asm volatile(
          "vbroadcastss %3, %%ymm15\n"
          "vfmadd231ps %4, %%ymm15, %0\n"
          "vfmadd231ps %5, %%ymm15, %1\n"
          "vfmadd231ps %6, %%ymm15, %2"
          : "+x"(sums[r][0]), "+x"(sums[r][1]), "+x"(sums[r][2])
          : "m"(*a(r)), "x"(b0), "x"(b1), "x"(b2)
          : "xmm15");
    }
#endif
  }

  /// Stores finish(sum, the row of earlier sums, column), with `last` lanes in the last vector.
  template <class Finish>
  KINGPOST_INLINE void store_rows(const Product& p, float* c, const float* earlier, int64_t last,
                                  Finish finish) {
    int64_t pitch = p.c_pitch;
    int64_t earlier_pitch = p.earlier_pitch;
    disguise(pitch);  // Or the address of every row would be kept through the loop.
    disguise(earlier_pitch);
    unroll<Rows * Vectors>([=, this](auto i) KINGPOST_LAMBDA {
      constexpr int r = i / Vectors;
      constexpr int v = i % Vectors;
      store(finish(sums[r][v], earlier + r * earlier_pitch, v * lanes), c + r * pitch + v * lanes,
            v + 1 < Vectors ? lanes : last);
    });
  }
};

}  // namespace kingpost::cpu::KINGPOST_ISA
