// From floats to bytes: a product's activations on the way in, and its sums on the way out.
#include "backends/cpu/simd/bytes.h"
#include "backends/cpu/simd/parts.h"

namespace kingpost::cpu::KINGPOST_ISA {
namespace {

/// Adding it to a small number leaves the nearest integer in the low bits.
constexpr float rounder = 0x1.8p23F;
/// As `least_group_size`.
constexpr float least_size = 0x1p-100F;

KINGPOST_INLINE Vector to_floats(Ints whole) { return __builtin_convertvector(whole, Vector); }

KINGPOST_INLINE void round_group(const GroupRounding& g, In x, int64_t index) {
  // As integers, sizes keep their order, and NaN is above infinity.
  const auto larger = [](Vector a, Vector b) KINGPOST_LAMBDA {
    return as<Vector>(as<Ints>(a) > as<Ints>(b) ? as<Ints>(a) : as<Ints>(b));
  };
  const int64_t first = index * g.group;
  Vector sizes = splat(least_size);
  for_vectors(g.group, [&](int64_t i, int64_t count) KINGPOST_LAMBDA {
    sizes = larger(abs(load(x, first + i, count)), sizes);
  });
  const float size = reduce(sizes, larger);
  const float scale =
      size / 127 + (size - size);  // NOLINT(misc-redundant-expression): NaN if infinite.
  const float inverse = 127 / size;
  std::uint8_t* codes = g.codes + index * 4 * g.layout.words;
  float* const rest = g.rest;
  Vector sum{};
  for_vectors(g.group, [&](int64_t i, int64_t count) KINGPOST_LAMBDA {
    const Vector value = load(x, first + i, count);
    auto shifted = as<Bits>(value * inverse + rounder);
    disguise(shifted);
    const Vector code = as<Vector>(shifted) - rounder;
    store_lane_bytes(as<Ints>(shifted), codes + i, count);
    sum += code;
    if (rest != nullptr) store(value - code * scale, rest + first + i, count);
  });
  for (int64_t i = g.group; i < 4 * g.layout.words; ++i) codes[i] = 0;
  const float total = size < __builtin_inff() ? sum_of_lanes(sum) : 0;
  g.facts[index] = {scale, -g.zero * static_cast<std::int32_t>(total)};
}

void round_groups(const GroupRounding& given) {
  const GroupRounding g = given;
  with_type_of(g.x, [&](In x) KINGPOST_LAMBDA {
    for (int64_t index = 0; index < g.layout.groups; ++index) round_group(g, x, index);
  });
}

KINGPOST_INLINE Bits load_words(const std::int32_t* from) {
  return as<Bits>(load(reinterpret_cast<const float*>(from)));
}

/// A clip, with its numbers in registers.
struct Clipper {
  KINGPOST_INLINE explicit Clipper(const IntegerFinishing::Clip& clip)
      : low(splat(clip.low)), high(splat(clip.high)), shift(splat(clip.rounds ? rounder : 0)) {}

  /// The result, plus `shift`.
  KINGPOST_INLINE Vector shifted(Vector x) const { return min(high, max(low, x)) + shift; }

  Vector low, high, shift;
};

enum class Residual { no_second, none, floats, bytes };

template <Residual Kind, bool GivesBytes>
__attribute__((noinline)) void finish_as(const IntegerFinishing& given) {
  const IntegerFinishing f = given;
  const Clipper first(f.first);
  const Clipper second(f.second);
  const Clipper& last = Kind == Residual::no_second ? first : second;
  // A signed residual is read as an unsigned one that is greater by 128.
  const int flip = f.residual.dtype == DType::i8 ? 0x80 : 0;
  const float offset = f.offset - static_cast<float>(flip) * f.residual_factor;
  const auto zero = static_cast<std::int32_t>(GivesBytes ? f.last_offset : 0);
  const auto finish = [&](int64_t r, int64_t j, int64_t count) KINGPOST_LAMBDA {
    const Bits sum = load_words(f.sums + r * byte_columns + j) + load_words(f.starts + j);
    Vector x = first.shifted(to_floats(as<Ints>(sum)) * load(f.scales + j) + load(f.shifts + j));
    if constexpr (Kind != Residual::no_second) {
      x = (x - first.shift) * f.factor + offset;
      const int64_t place = r * f.residual_pitch + j;
      if constexpr (Kind == Residual::floats) {
        x += load(static_cast<const float*>(f.residual.data) + place, count) * f.residual_factor;
      } else if constexpr (Kind == Residual::bytes) {
        const Ints bytes =
            load_lane_bytes(static_cast<const char*>(f.residual.data) + place, false, count);
        x += to_floats(bytes ^ flip) * f.residual_factor;
      }
      x = second.shifted(x);
    }
    const int64_t place = r * f.out_pitch + j;
    if constexpr (GivesBytes) {
      store_lane_bytes(as<Ints>(x) + zero, static_cast<char*>(f.out.data) + place, count);
    } else {
      store((x - last.shift) * f.last_factor + f.last_offset,
            static_cast<float*>(f.out.data) + place, count);
    }
  };
  for (int64_t r = 0; r < f.rows; ++r) {
    if (f.columns == byte_columns) {
      unroll<panel_vectors>([&](auto v) KINGPOST_LAMBDA { finish(r, v * lanes, lanes); });
    } else {
      for_vectors(f.columns,
                  [&](int64_t j, int64_t count) KINGPOST_LAMBDA { finish(r, j, count); });
    }
  }
}

template <Residual Kind>
KINGPOST_INLINE void finish_with(const IntegerFinishing& f) {
  return f.out.dtype == DType::f32 ? finish_as<Kind, false>(f) : finish_as<Kind, true>(f);
}

void finish_integers(const IntegerFinishing& f) {
  for (int64_t r = 0; f.row_sums != nullptr && r < f.rows; ++r) {
    for (int64_t j = 0; j < f.columns; j += lanes) {
      std::int32_t* sums = f.sums + r * byte_columns + j;
      const Bits less = load_words(f.zeros + j) * static_cast<std::uint32_t>(f.row_sums[r]);
      store(as<Vector>(load_words(sums) - less), reinterpret_cast<float*>(sums));
    }
  }
  if (f.out.dtype != DType::i32) {
    if (!f.has_second) return finish_with<Residual::no_second>(f);
    if (!f.residual) return finish_with<Residual::none>(f);
    return f.residual.dtype == DType::f32 ? finish_with<Residual::floats>(f)
                                          : finish_with<Residual::bytes>(f);
  }
  for (int64_t r = 0; r < f.rows; ++r) {
    for_vectors(f.columns, [&](int64_t j, int64_t count) KINGPOST_LAMBDA {
      const Bits sum = load_words(f.sums + r * byte_columns + j) + load_words(f.starts + j);
      store(as<Vector>(sum), static_cast<float*>(f.out.data) + r * f.out_pitch + j, count);
    });
  }
}

void narrow_to_bytes(const float* from, std::uint8_t* to, int64_t total) {
  for_vectors(total, [&](int64_t i, int64_t count) KINGPOST_LAMBDA {
    // From 2^31 on the low byte is 0, until i64's greatest stands for all that is beyond it.
    const Vector x = load(from + i, count);
    const Ints whole = __builtin_convertvector(abs(x) < 0x1p31F ? x : Vector{}, Ints);
    store_lane_bytes(whole | (x >= 0x1p63F), to + i, count);
  });
}

}  // namespace

void add_byte_rounding(Routines& routines) {
  routines.bytes.round_groups = round_groups;
  routines.bytes.finish_integers = finish_integers;
  routines.narrow_to_bytes = narrow_to_bytes;
}

}  // namespace kingpost::cpu::KINGPOST_ISA
