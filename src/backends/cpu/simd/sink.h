// What the routines for `Windows` share: counting taps, and storing pixels through a `Finishing`.
#pragma once

#include "backends/cpu/simd/access.h"

namespace kingpost::cpu::KINGPOST_ISA {

/// Calls body(offset in a, offset in b) for each tap.
template <class Body>
KINGPOST_INLINE void for_taps(const Windows& w, Body body) {
  const auto& [z, y, x] = w.taps;
  for (int64_t i = 0; i < z.count; ++i) {
    for (int64_t j = 0; j < y.count; ++j) {
      int64_t a = i * z.a + j * y.a;
      int64_t b = i * z.b + j * y.b;
      for (int64_t left = x.count; left > 0; --left, a += x.a, b += x.b) body(a, b);
    }
  }
}

/// Row r is pixel(r), from channel `column` on. The last vector has `last` lanes.
template <int Rows, int Vectors, class Pixel>
KINGPOST_INLINE void store_pixels(Vector (&sums)[Rows][Vectors], const PixelSink& sink, Pixel pixel,
                                  int64_t column, int64_t last) {
  const Finishing& f = sink.finishing;
  const Vector low = splat(f.low);
  const Vector high = splat(f.high);
  const auto for_vectors_of = [&](auto r, const float* row, auto body) KINGPOST_LAMBDA {
    unroll<Vectors>([&](auto v) KINGPOST_LAMBDA {
      body(sums[r][v], row + column + v * lanes, v + 1 < Vectors ? lanes : last);
    });
  };
  const auto add = [&](const float* addend, int64_t pitch) KINGPOST_LAMBDA {
    if (addend == nullptr) return;
    unroll<Rows>([&](auto r) KINGPOST_LAMBDA {
      for_vectors_of(r, addend + pixel(r) * pitch,
                     [](Vector& sum, const float* at, int64_t count)
                         KINGPOST_LAMBDA { sum += load(at, count); });
    });
  };
  if (f.scale != nullptr) {
    unroll<Rows>([&](auto r) KINGPOST_LAMBDA {
      for_vectors_of(r, f.scale, [](Vector& sum, const float* at, int64_t count) KINGPOST_LAMBDA {
        sum *= load(at, count);
      });
    });
  }
  add(f.bias, 0);
  add(f.before, f.pitch);
  unroll<Rows * Vectors>([&](auto i) KINGPOST_LAMBDA {
    Vector& sum = sums[i / Vectors][i % Vectors];
    sum = min(high, max(low, sum));
  });
  add(f.after, f.pitch);
  float* const c = sink.c + column;
  const int64_t pitch = sink.pitch;
  unroll<Rows>([&](auto r) KINGPOST_LAMBDA {
    float* row = c + pixel(r) * pitch;
    unroll<Vectors>([&](auto v) KINGPOST_LAMBDA {
      store(sums[r][v], row + v * lanes, v + 1 < Vectors ? lanes : last);
    });
  });
}

}  // namespace kingpost::cpu::KINGPOST_ISA
