// The steps of a formula in registers: see register_routines.h. The calling convention passes eight
// vectors in registers, and each step's last act is to call the next, which compiles to a jump.
#include "backends/cpu/simd/combine.h"
#include "backends/cpu/simd/parts.h"
#include "backends/cpu/simd/real.h"
#include "ops/scalar/table.h"

namespace kingpost::cpu::KINGPOST_ISA {
namespace {

using Role = ChunkStream::Role;
using Chunk = Vector[chunk_vectors];

constexpr int64_t chunk_size = chunk_vectors * lanes;

/// `count` is how many of the chunk's elements mean anything.
using StepFunction = void (*)(const ChunkStep* step, const ChunkStream* streams, int64_t index,
                              int64_t count, Vector, Vector, Vector, Vector, Vector, Vector, Vector,
                              Vector);

/// Where a step is.
struct Site {
  const ChunkStream& first;
  const ChunkStream& second;
  int64_t index;
  int64_t count;

  KINGPOST_INLINE float* floats(const ChunkStream& stream) const {
    return reinterpret_cast<float*>(stream.row) + (index & stream.moves);
  }
};

template <class Action>
void step_of(const ChunkStep* step, const ChunkStream* streams, int64_t index, int64_t count,
             Vector a, Vector b, Vector c, Vector d, Vector e, Vector f, Vector g, Vector h) {
  Chunk x{a, b, c, d, e, f, g, h};
  Action::act({streams[step->first], streams[step->second], index, count}, x);
  reinterpret_cast<StepFunction>(step[1].code)(step + 1, streams, index, count, x[0], x[1], x[2],
                                               x[3], x[4], x[5], x[6], x[7]);
}

template <class Action>
ChunkStep::Code code_of() {
  return reinterpret_cast<ChunkStep::Code>(static_cast<StepFunction>(step_of<Action>));
}

void finish(const ChunkStep*, const ChunkStream*, int64_t, int64_t, Vector, Vector, Vector, Vector,
            Vector, Vector, Vector, Vector) {}  // NOLINT(readability-named-parameter)

struct Prefetch {
  static KINGPOST_INLINE void act(const Site& site, Chunk& /*x*/) {
    const ChunkStream& from = site.first;
    if (from.prefetch_bytes == 0) return;
    const char* start =
        from.row + (site.index << (from.dtype == DType::f32 ? 2 : 1)) + from.prefetch_bytes;
    // Across gaps the hardware does not help, and more lines can be on their way to L2 than to L1.
    if (from.prefetch_bytes > prefetch_bytes) {
      return unroll<chunk_size / 16>(
          [&](auto line) KINGPOST_LAMBDA { __builtin_prefetch(start + line * 64, 0, 2); });
    }
    unroll<chunk_size / 16>([&](auto line) KINGPOST_LAMBDA { prefetch(start, line * 64); });
  }
};

struct Load {
  static KINGPOST_INLINE void act(const Site& site, Chunk& x) {
    const ChunkStream& from = site.first;
    const auto load_as = [&](DType dtype) KINGPOST_LAMBDA {
      const In start = In{from.row, dtype} + (site.index & from.moves);
      unroll<chunk_vectors>([&](auto i) KINGPOST_LAMBDA { x[i] = load(start, i * lanes); });
    };
    if (from.dtype == DType::f32) return load_as(DType::f32);
    return from.dtype == DType::bf16 ? load_as(DType::bf16) : load_as(DType::f16);
  }
};

struct Store {
  static KINGPOST_INLINE void act(const Site& site, Chunk& x) {
    const ChunkStream& to = site.first;
    const auto store_as = [&](DType dtype, bool streams) KINGPOST_LAMBDA {
      const Out start = Out{to.row, dtype, streams} + (site.index & to.moves);
      unroll<chunk_vectors>([&](auto i) KINGPOST_LAMBDA { store(x[i], start, i * lanes); });
    };
    const bool streams = to.streams && site.count == chunk_size;
    if (to.dtype == DType::f32) {
      return streams ? store_as(DType::f32, true) : store_as(DType::f32, false);
    }
    return to.dtype == DType::bf16 ? store_as(DType::bf16, streams) : store_as(DType::f16, false);
  }
};

template <Reduction Kind>
struct Reduce {
  static KINGPOST_INLINE void act(const Site& site, Chunk& x) {
    const Combine<Kind> combine;
    float* to = site.floats(site.first);
    if (site.first.role != Role::row_total) {
      const bool replaces = site.first.role == Role::output;
      unroll<chunk_vectors>([&](auto i) KINGPOST_LAMBDA {
        store(replaces ? x[i] : combine(load(to + i * lanes), x[i]), to + i * lanes);
      });
      return;
    }
    Chunk own;
    unroll<chunk_vectors>([&](auto i) KINGPOST_LAMBDA { own[i] = x[i]; });
    if (site.count != chunk_size) {
      unroll<chunk_vectors>([&](auto i) KINGPOST_LAMBDA {
        own[i] = lane_numbers() < static_cast<std::int32_t>(site.count - i * lanes)
                     ? x[i]
                     : splat(combine.identity);
      });
    }
    unroll<4>([&](auto i) KINGPOST_LAMBDA { own[i] = combine(own[i], own[i + 4]); });
    store(combine(load(to), combine(combine(own[0], own[1]), combine(own[2], own[3]))), to);
  }
};

template <class F, int FromChunk>
struct Map {
  static KINGPOST_INLINE void act(const Site& site, Chunk& x) {
    const float* first = site.floats(site.first);
    const float* second = site.floats(site.second);
    const auto mapped = [&](Vector own, int64_t i) KINGPOST_LAMBDA {
      const auto argument = [&](int a) KINGPOST_LAMBDA {
        if (a >= scalar::arity<F> || (FromChunk >> a & 1) != 0) return own;
        const bool is_first = (~FromChunk & ((1 << a) - 1)) == 0;
        return load((is_first ? first : second) + i * lanes);
      };
      return scalar::real_body<F, Real>(argument(0), argument(1), argument(2)).v;
    };
    if constexpr (F::traits.cycles <= 6 && lanes > 4) {
      unroll<chunk_vectors>([&](auto i) KINGPOST_LAMBDA { x[i] = mapped(x[i], i); });
    } else {
      // Beside such a function, a trip through the stack costs little, and it saves much code.
      float held[chunk_size];
      unroll<chunk_vectors>([&](auto i) KINGPOST_LAMBDA { store(x[i], held + i * lanes); });
#pragma GCC unroll 1
      for (int64_t i = 0; i < chunk_vectors; ++i) {
        store(mapped(load(held + i * lanes), i), held + i * lanes);
      }
      unroll<chunk_vectors>([&](auto i) KINGPOST_LAMBDA { x[i] = load(held + i * lanes); });
    }
  }
};

ChunkStep::Code map_code(Function function, int from_chunk) {
  ChunkStep::Code code = nullptr;
  with_function(function, [&]<class F>(F /*function*/) KINGPOST_LAMBDA {
    unroll<scalar::arity<F>>([&](auto a) KINGPOST_LAMBDA {
      if (from_chunk == 1 << a) code = code_of<Map<F, 1 << a>>();
    });
    if constexpr (scalar::arity<F> == 2 && F::traits.cycles <= 2) {
      if (from_chunk == 3) code = code_of<Map<F, 3>>();
    }
  });
  return code;
}

ChunkStep::Code reduce_code(Reduction reduction) {
  ChunkStep::Code code = nullptr;
  with_constant<4>(static_cast<int>(reduction) + 1, [&](auto kind) KINGPOST_LAMBDA {
    code = code_of<Reduce<static_cast<Reduction>(kind - 1)>>();
  });
  return code;
}

KINGPOST_INLINE void run_chunk(const ChunkStep* steps, const ChunkStream* streams, int64_t index,
                               int64_t count) {
  const Vector none{};
  reinterpret_cast<StepFunction>(steps->code)(steps, streams, index, count, none, none, none, none,
                                              none, none, none, none);
}

/// Elements that are not a whole chunk go through `spare`, so that no step reads or writes beyond
/// them.
void run_remainder(const ChunkStep* steps, ChunkStream* streams, int stream_count, float* spare,
                   int64_t index, int64_t count) {
  for (int i = 0; i < stream_count; ++i) {
    ChunkStream& stream = streams[i];
    if (stream.role != Role::input && stream.role != Role::output) continue;
    const int64_t size = element_size(stream.dtype);
    float* chunk = spare + i * chunk_size;
    if (stream.role == Role::input) {
      unroll<chunk_vectors>([&](auto v) KINGPOST_LAMBDA { store(Vector{}, chunk + v * lanes); });
      std::memcpy(chunk, stream.data + index * size, count * size);
    }
    stream.row = reinterpret_cast<char*>(chunk);
    stream.moves = 0;
  }
  run_chunk(steps, streams, index, count);
  for (int i = 0; i < stream_count; ++i) {
    ChunkStream& stream = streams[i];
    const int64_t size = element_size(stream.dtype);
    if (stream.role == Role::output) {
      std::memcpy(stream.data + index * size, stream.row, count * size);
    }
    if (stream.role != Role::input && stream.role != Role::output) continue;
    stream.row = stream.data;
    stream.moves = -1;
  }
}

void run_steps(const ChunkStep* steps, ChunkStream* streams, int stream_count, float* spare,
               int64_t rows, int64_t columns) {
  const ChunkStream* streaming = nullptr;
  bool has_column_totals = false;
  for (int i = 0; i < stream_count; ++i) {
    ChunkStream& stream = streams[i];
    if (stream.streams) streaming = &stream;
    has_column_totals = has_column_totals || stream.role == Role::column_totals;
    const bool has_gaps = rows > 1 && stream.pitch_bytes > columns * element_size(stream.dtype);
    const bool is_passed_once =
        stream.role == Role::input && (rows == 1 || stream.pitch_bytes != 0);
    stream.prefetch_bytes = !is_passed_once ? 0
                            : has_gaps      ? stream.pitch_bytes * (columns < 512 ? 4 : 2)
                                            : prefetch_bytes;
    stream.moves = stream.role == Role::input || stream.role == Role::output ||
                           stream.role == Role::column_totals
                       ? -1
                       : 0;
    stream.row = reinterpret_cast<char*>(spare + i * chunk_size);
  }
  for (int64_t row = 0; row < rows; ++row) {
    for (int i = 0; i < stream_count; ++i) {
      ChunkStream& stream = streams[i];
      if (stream.role == Role::temporary) continue;
      if (row > 0) stream.data += stream.pitch_bytes;
      if (stream.role != Role::number) {
        stream.row = stream.data;
      } else if (row == 0 || stream.pitch_bytes != 0) {
        const Vector number = splat(*reinterpret_cast<const float*>(stream.data));
        unroll<chunk_vectors>(
            [&](auto v) KINGPOST_LAMBDA { store(number, spare + i * chunk_size + v * lanes); });
      }
    }
    // What streams is first brought to a vector's boundary.
    int64_t index = 0;
    if (streaming != nullptr && !has_column_totals && columns > 4 * chunk_size) {
      index = -(reinterpret_cast<std::intptr_t>(streaming->data) >>
                (streaming->dtype == DType::f32 ? 2 : 1)) &
              (lanes - 1);
    }
    if (index > 0) run_remainder(steps, streams, stream_count, spare, 0, index);
    for (; index + chunk_size <= columns; index += chunk_size) {
      run_chunk(steps, streams, index, chunk_size);
    }
    if (index < columns) run_remainder(steps, streams, stream_count, spare, index, columns - index);
  }
}

}  // namespace

void add_registers(Routines& routines) {
  routines.in_registers = {code_of<Prefetch>(),
                           code_of<Load>(),
                           code_of<Store>(),
                           reinterpret_cast<ChunkStep::Code>(finish),
                           map_code,
                           reduce_code,
                           run_steps};
}

}  // namespace kingpost::cpu::KINGPOST_ISA
