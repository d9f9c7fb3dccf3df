// One loop for each scalar function in the table.
//
// A loop asks at each step how its arguments are stored, which keeps it to one copy for each
// function. The answers never change, so they are predicted, and a cheap function takes several
// vectors at a step to make them cost less still.
#include "backends/cpu/simd/parts.h"
#include "backends/cpu/simd/real.h"
#include "ops/scalar/table.h"

namespace kingpost::cpu::KINGPOST_ISA {
namespace {

/// One row of an argument.
struct Stream {
  const char* data;
  int64_t pitch_bytes;
  /// How far beyond a load to prefetch.
  int64_t ahead;
  /// Bool stands for one f32 that serves the whole row.
  DType dtype;
};

KINGPOST_INLINE Stream stream_of(const Grid& grid, int64_t rows, int64_t columns) {
  const int64_t size = element_size(grid.dtype);
  const bool has_gaps = rows > 1 && grid.pitch > columns;
  // The next block is most likely below a low one.
  const int64_t rows_ahead = rows > 16 ? 4 : rows;
  return {static_cast<const char*>(grid.data), grid.pitch * size,
          has_gaps ? rows_ahead * grid.pitch * size : prefetch_bytes,
          grid.step == 0 ? DType::boolean : grid.dtype};
}

template <int Count>
KINGPOST_INLINE void fetch(const Stream& from, int64_t index, int64_t count, Vector* to) {
  const auto fetch_as = [&](DType dtype) KINGPOST_LAMBDA {
    unroll<Count>([&](auto i) KINGPOST_LAMBDA {
      if (i * lanes * element_size(dtype) % 64 == 0) {
        prefetch(from.data, (index + i * lanes) * element_size(dtype) + from.ahead);
      }
      to[i] = load(In{from.data, dtype}, index + i * lanes, count);
    });
  };
  if (__builtin_expect(static_cast<int>(from.dtype == DType::f32), 1) != 0) {
    return fetch_as(DType::f32);
  }
  if (from.dtype == DType::bf16) return fetch_as(DType::bf16);
  if (from.dtype == DType::f16) return fetch_as(DType::f16);
  unroll<Count>([&](auto i)
                    KINGPOST_LAMBDA { to[i] = splat(*reinterpret_cast<const float*>(from.data)); });
}

template <int Count>
KINGPOST_INLINE void put(const Vector* from, Out to, int64_t index, int64_t count) {
  const auto put_as = [&](DType dtype, bool streams) KINGPOST_LAMBDA {
    unroll<Count>([&](auto i) KINGPOST_LAMBDA {
      store(from[i], Out{to.data, dtype, streams}, index + i * lanes, count);
    });
  };
  if (to.dtype == DType::f32) {
    return to.stream ? put_as(DType::f32, true) : put_as(DType::f32, false);
  }
  return to.dtype == DType::bf16 ? put_as(DType::bf16, to.stream) : put_as(DType::f16, false);
}

template <class F, int Count>
KINGPOST_INLINE void map_step(const Stream* from, Out to, int64_t index, int64_t count) {
  constexpr int last = scalar::arity<F> - 1;
  Vector x[last + 1][Count];
  unroll<last + 1>([&](auto a) KINGPOST_LAMBDA { fetch<Count>(from[a], index, count, x[a]); });
  unroll<Count>([&](auto i) KINGPOST_LAMBDA {
    x[0][i] = scalar::real_body<F, Real>(x[0][i], x[last < 1 ? 0 : 1][i], x[last][i]).v;
  });
  put<Count>(x[0], to, index, count);
}

/// Where all is bf16, a vector of words holds two of elements: the even ones and the odd ones. They
/// are parted and joined again without moving a lane. Returns how many elements it did.
template <class F>
KINGPOST_INLINE int64_t map_pairs(const Stream* from, Out to, int64_t columns) {
  constexpr int last = scalar::arity<F> - 1;
  int64_t index = 0;
  for (; index + 2 * lanes <= columns; index += 2 * lanes) {
    Vector x[last + 1][2];
    unroll<last + 1>([&](auto a) KINGPOST_LAMBDA {
      if (from[a].dtype == DType::boolean) {
        x[a][0] = x[a][1] = splat(*reinterpret_cast<const float*>(from[a].data));
        return;
      }
      prefetch(from[a].data, 2 * index + from[a].ahead);
      const Bits words = as<Bits>(load(reinterpret_cast<const float*>(from[a].data + 2 * index)));
      x[a][0] = as<Vector>(words << 16);
      x[a][1] = as<Vector>(words & 0xffff0000U);
    });
    const auto result = [&](int i) KINGPOST_LAMBDA {
      return round_to_bf16(
          scalar::real_body<F, Real>(x[0][i], x[last < 1 ? 0 : 1][i], x[last][i]).v);
    };
    const Bits words = result(0) >> 16 | (result(1) & 0xffff0000U);
    void* place = static_cast<std::uint16_t*>(to.data) + index;
    if (to.stream) {
      stream(words, place);
    } else {
      std::memcpy(place, &words, sizeof words);
    }
  }
  return index;
}

template <class F>
void map_block(const MapBlock& block) {
  constexpr int arity = scalar::arity<F>;
  constexpr int vectors = lanes > 4 && F::traits.cycles <= 2 ? 4 : 1;
  constexpr bool has_whole_steps = F::traits.cycles <= 12;
  const Grid& out = *block.out;
  int64_t rows = block.rows;
  int64_t columns = block.columns;
  bool is_flat = out.is_flat(columns);
  unroll<arity>([&](auto a)
                    KINGPOST_LAMBDA { is_flat = is_flat && block.arguments[a]->is_flat(columns); });
  if (is_flat) {
    columns *= rows;
    rows = 1;
  }
  Stream from[arity];
  unroll<arity>([&](auto a)
                    KINGPOST_LAMBDA { from[a] = stream_of(*block.arguments[a], rows, columns); });
  Out to{out.data, out.dtype, out.stream};
  if (rows > 1) to = to.in_runs_of(columns);
  const int shift = to.dtype == DType::f32 ? 2 : 1;
  const int64_t pitch = out.pitch << shift;
  bool is_bf16 = to.dtype == DType::bf16;
  unroll<arity>([&](auto a) KINGPOST_LAMBDA {
    is_bf16 = is_bf16 && (from[a].dtype == DType::bf16 || from[a].dtype == DType::boolean);
  });
  for (; rows > 0; --rows) {
    int64_t index = 0;
    if constexpr (lanes > 4 && F::traits.cycles <= 16) {
      if (is_bf16 && (!to.stream || is_aligned(to.data, sizeof(Bits)))) {
        index = map_pairs<F>(from, to, columns);
      }
    }
    // What streams is first brought to a vector's boundary.
    int64_t head =
        to.stream ? -(reinterpret_cast<std::intptr_t>(to.data) >> shift) & (lanes - 1) : 0;
    for (; index < columns; head = 0) {
      if constexpr (has_whole_steps) {
        for (; head == 0 && index + vectors * lanes <= columns; index += vectors * lanes) {
          map_step<F, vectors>(from, to, index, lanes);
        }
        if (index == columns) break;
      }
      const int64_t most = head != 0 ? head : lanes;
      const int64_t count = columns - index < most ? columns - index : most;
      map_step<F, 1>(from, to, index, count == lanes ? lanes : count & (lanes - 1));
      index += count;
    }
    unroll<arity>([&](auto a) KINGPOST_LAMBDA { from[a].data += from[a].pitch_bytes; });
    to.data = static_cast<char*>(to.data) + pitch;
  }
}

template <int... Index>
KINGPOST_INLINE void map_among(const MapBlock& block,
                               std::integer_sequence<int, Index...> /*all*/) {
  static constexpr void (*loops[])(const MapBlock&) = {map_block<scalar::FunctionAt<Index>>...};
  loops[static_cast<int>(block.function)](block);
}

void map(const MapBlock& block) {
  map_among(block, std::make_integer_sequence<int, scalar::function_count>());
}

}  // namespace

void add_functions(Routines& routines) { routines.map = map; }

}  // namespace kingpost::cpu::KINGPOST_ISA
