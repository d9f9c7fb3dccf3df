// Copying, converting, transposing and interleaving.
#include "backends/cpu/simd/access.h"
#include "backends/cpu/simd/parts.h"
#include "backends/cpu/simd/permute.h"

namespace kingpost::cpu::KINGPOST_ISA {
namespace {

KINGPOST_INLINE int64_t up_to_lanes(int64_t count) { return count < lanes ? count : lanes; }

/// Where the vector for `index` starts. The last one steps back, since whole vectors that overlap
/// are cheaper than parts of vectors.
KINGPOST_INLINE int64_t overlapping(int64_t index, int64_t total) {
  return index + lanes > total && total >= lanes ? total - lanes : index;
}

/// The high halves of a's lanes, and then of b's.
KINGPOST_INLINE Bits high_halves(Bits a, Bits b) {
  using Shorts = std::uint16_t __attribute__((vector_size(sizeof(Bits))));
  return [&]<int... Half>(std::integer_sequence<int, Half...>) KINGPOST_LAMBDA {
    return as<Bits>(__builtin_shufflevector(as<Shorts>(a), as<Shorts>(b), (2 * Half + 1)...));
  }
  (std::make_integer_sequence<int, 2 * lanes>());
}

/// Rounds two vectors at a time, and so writes whole ones. Returns how many elements it did.
KINGPOST_INLINE int64_t narrow_to_bf16(const float* from, Out to, int64_t total) {
  auto* out = static_cast<std::uint16_t*>(to.data);
  if (to.stream && !is_aligned(out, sizeof(Bits))) return 0;
  int64_t i = 0;
  for (; i + 2 * lanes <= total; i += 2 * lanes) {
    const Bits both =
        high_halves(round_to_bf16(load(from + i)), round_to_bf16(load(from + i + lanes)));
    if (to.stream) {
      stream(both, out + i);
    } else {
      std::memcpy(out + i, &both, sizeof both);
    }
  }
  return i;
}

void convert(In from, Out to, int64_t total) {
  if (from.dtype == DType::f32 && to.dtype == DType::bf16) {
    const int64_t done = narrow_to_bf16(static_cast<const float*>(from.data), to, total);
    from = from + done;
    to = to + done;
    total -= done;
  }
  if (from.dtype == to.dtype && !to.stream) {
    std::memmove(to.data, from.data, total * element_size(to.dtype));
    return;
  }
  with_type_of(from, [&](In source) KINGPOST_LAMBDA {
    with_type_of(to, [&](Out target) KINGPOST_LAMBDA {
      for_vectors(total, target, [&](int64_t i, int64_t count) KINGPOST_LAMBDA {
        store(load(source, i, count), target, i, count);
      });
    });
  });
}

void copy_rows(In from, int64_t from_pitch, int64_t rows, int64_t columns, float* to,
               int64_t to_pitch) {
  if (from_pitch == columns && to_pitch == columns) {
    columns *= rows;
    rows = 1;
  }
  with_type_of(from, [&](In source) KINGPOST_LAMBDA {
    for (int64_t row = 0; row < rows; ++row) {
      float* out = to + row * to_pitch;
      const int64_t start = row * from_pitch;
      const int64_t width = row + 1 < rows ? to_pitch : columns;
      if (columns < lanes) {
        for_vectors(width, [&](int64_t i, int64_t count) KINGPOST_LAMBDA {
          store(i == 0 ? load(source, start, columns) : Vector{}, out + i, count);
        });
        continue;
      }
      // The zeros go first, since their vectors overlap the row.
      for (int64_t end = width; end > columns; end -= lanes) store(Vector{}, out + end - lanes);
      for (int64_t i = 0; i + lanes < columns; i += lanes) store(load(source, start + i), out + i);
      store(load(source, start + columns - lanes), out + columns - lanes);
    }
  });
}

void take_even(const float* from, float* to, int64_t total) {
  for_vectors(total, [&](int64_t i, int64_t count) KINGPOST_LAMBDA {
    const int64_t reach = 2 * count - (i + count == total ? 1 : 0);
    Vector low = load(from + 2 * i, up_to_lanes(reach));
    Vector high = reach > lanes ? load(from + 2 * i + lanes, reach - lanes) : Vector{};
    unzip(low, high);
    store(low, to + i, count);
  });
}

void add_rows(const float* from, int64_t from_pitch, int64_t rows, int64_t columns, float* to,
              int64_t to_pitch) {
  // Down the columns, so that no load overlaps the store before it.
  for_vectors(columns, [&](int64_t i, int64_t count) KINGPOST_LAMBDA {
    for (int64_t row = 0; row < rows; ++row) {
      float* sum = to + row * to_pitch + i;
      store(load(sum) + first_lanes(load(from + row * from_pitch + i), count, -0.0F), sum);
    }
  });
}

/// Stores one run of `Width` lanes.
template <int Width, int Part>
KINGPOST_INLINE void store_part(Vector value, float* to) {
  [&]<int... Lane>(std::integer_sequence<int, Lane...>) KINGPOST_LAMBDA {
    const auto part = __builtin_shufflevector(value, value, (Part * Width + Lane)...);
    std::memcpy(to, &part, sizeof part);
  }
  (std::make_integer_sequence<int, Width>());
}

/// read(r, c, count) gives a row's words. In the first `inner_rows`, a whole vector may be read
/// from any of them.
template <int Width, class Read>
KINGPOST_INLINE void deal_rows_by(Read read, int64_t inner_rows, int64_t rows, int64_t columns,
                                  float* to, int64_t group_pitch) {
  // Rows go down together until they fill a cache line of each group, or two.
  constexpr int64_t together = Width < 16 ? 32 / Width : 2;
  const int64_t whole = columns / Width * Width;
  for (int64_t first = 0; first < rows; first += together) {
    const int64_t last = first + together < rows ? first + together : rows;
    float* group = to;
    int64_t c = 0;
    // Narrow groups take a line's worth at once. Rows a page apart would not stay in L1.
    if constexpr (Width < 16 && lanes % Width == 0) {
      for (; c + 16 <= whole; c += 16, group += 16 / Width * group_pitch) {
        for (int64_t r = first; r < last; ++r) {
          unroll<16 / lanes>([&](auto v) KINGPOST_LAMBDA {
            const Vector value = read(r, c + v * lanes, lanes);
            unroll<lanes / Width>([&](auto part) KINGPOST_LAMBDA {
              store_part<Width, part>(value,
                                      group + (v * lanes / Width + part) * group_pitch + r * Width);
            });
          });
        }
      }
    }
    for (; c < whole; c += Width, group += group_pitch) {
      for (int64_t r = first; r < last; ++r) {
        for (int64_t j = 0; j < Width; j += lanes) {
          constexpr int64_t count = Width < lanes ? Width : lanes;
          const Vector value = read(r, c + j, c + j + lanes <= columns ? lanes : count);
          std::memcpy(group + r * Width + j, &value, count * sizeof(float));
        }
      }
    }
    for (int64_t r = first; r < last; ++r) {
      for_vectors(columns - whole, [&](int64_t j, int64_t count) KINGPOST_LAMBDA {
        float* out = group + r * Width + j;
        if (lanes < 16 && r < inner_rows) {
          const Vector value = first_lanes(read(r, whole + j, lanes), count);
          std::memcpy(out, &value, (Width < lanes ? Width : lanes) * sizeof(float));
        } else {
          store(read(r, whole + j, count), out, count);
        }
      });
    }
  }
}

template <class Read>
KINGPOST_INLINE void deal(Read read, int64_t from_pitch, int64_t rows, int64_t columns,
                          int64_t width, float* to, int64_t group_pitch) {
  const int64_t inner_rows = from_pitch > 0 ? rows - ceil_div(lanes, from_pitch) : 0;
  if (width == tile_rows) {
    return deal_rows_by<tile_rows>(read, inner_rows, rows, columns, to, group_pitch);
  }
  deal_rows_by<tile_columns>(read, inner_rows, rows, columns, to, group_pitch);
}

KINGPOST_INLINE Vector load_going_down(In from, int64_t pitch, int64_t row, int64_t column,
                                       int64_t count) {
  constexpr int64_t rows_ahead = 8;
  prefetch(from.data, ((row + rows_ahead) * pitch + column) * element_size(from.dtype));
  return load(from, row * pitch + column, count);
}

void deal_rows(In from, int64_t from_pitch, int64_t rows, int64_t columns, int64_t width, float* to,
               int64_t group_pitch) {
  with_type_of(from, [&](In source) KINGPOST_LAMBDA {
    const auto read = [&](int64_t r, int64_t c, int64_t count) KINGPOST_LAMBDA {
      return load_going_down(source, from_pitch, r, c, count);
    };
    deal(read, from_pitch, rows, columns, width, to, group_pitch);
  });
}

void deal_pairs(In from, int64_t from_pitch, int64_t rows, int64_t columns, int64_t width,
                float* to, int64_t group_pitch) {
  const auto read = [&](int64_t r, int64_t c, int64_t count) KINGPOST_LAMBDA {
    const In source{from.data, DType::bf16};
    return as<Vector>(as<Bits>(load_going_down(source, from_pitch, 2 * r, c, count)) >> 16 |
                      as<Bits>(load_going_down(source, from_pitch, 2 * r + 1, c, count)));
  };
  deal(read, from_pitch, rows, columns, width, to, group_pitch);
}

/// Transposes up to a vector's width of rows and columns.
template <class Load>
KINGPOST_INLINE void transpose_piece(Load load_row, int64_t rows, int64_t columns, Out to,
                                     int64_t to_pitch) {
  Vector v[lanes];
  unroll<lanes>([&](auto r) KINGPOST_LAMBDA { v[r] = r < rows ? load_row(r) : Vector{}; });
  transpose_square(v);
  unroll<lanes>([&](auto c) KINGPOST_LAMBDA {
    if (c < columns) store(v[c], to, c * to_pitch, rows);
  });
}

__attribute__((noinline)) void transpose_edge(In from, int64_t from_pitch, int64_t rows,
                                              int64_t columns, Out to, int64_t to_pitch) {
  Vector v[lanes] = {};
  for (int64_t r = 0; r < rows; ++r) v[r] = load(from, r * from_pitch, columns);
  transpose_square(v);
  for (int64_t c = 0; c < columns; ++c) store(v[c], to, c * to_pitch, rows);
}

template <int Count>
KINGPOST_INLINE void interleave_piece(const float* const* phases, int64_t offset, Out out,
                                      int64_t index) {
  Vector v[Count];
  unroll<Count>([&](auto phase) KINGPOST_LAMBDA { v[phase] = load(phases[phase] + offset); });
  interleave_vectors<Count>(v);
  unroll<Count>([&](auto i) KINGPOST_LAMBDA { store(v[i], out, index + i * lanes); });
}

/// 16-bit elements go two rows at a time, as words. So whole vectors are written, and no bit
/// changes.
KINGPOST_INLINE void transpose_halves(In from, int64_t from_pitch, int64_t rows, int64_t columns,
                                      Out to, int64_t to_pitch) {
  for (int64_t c = 0; c < columns; c += lanes) {
    for (int64_t r = 0; r < rows; r += 2 * lanes) {
      const auto* source = static_cast<const std::uint16_t*>(from.data) + r * from_pitch + c;
      auto* target = static_cast<std::uint16_t*>(to.data) + c * to_pitch + r;
      Vector v[lanes];
      unroll<lanes>([&](auto i) KINGPOST_LAMBDA {
        v[i] = as<Vector>(extend(load_halves(source + 2 * i * from_pitch, lanes)) |
                          extend(load_halves(source + (2 * i + 1) * from_pitch, lanes)) << 16);
      });
      transpose_square(v);
      unroll<lanes>([&](auto i) KINGPOST_LAMBDA {
        std::memcpy(target + i * to_pitch, &v[i], sizeof(Vector));
      });
    }
  }
}

/// For a few rows and a dense result, as in a shuffle of channels or pixels.
template <int Rows>
__attribute__((noinline)) void transpose_few(const float* from, int64_t from_pitch, int64_t columns,
                                             Out to) {
  const float* rows[Rows];
  unroll<Rows>([&](auto r) KINGPOST_LAMBDA { rows[r] = from + r * from_pitch; });
  with_type_of(Out{to.data, to.dtype}, [&](Out out) KINGPOST_LAMBDA {
    for (int64_t across = 0; across < columns; across += lanes) {
      const int64_t c = overlapping(across, columns);
      interleave_piece<Rows>(rows, c, out, c * Rows);
    }
  });
}

void transpose(In from, int64_t from_pitch, int64_t rows, int64_t columns, Out to,
               int64_t to_pitch) {
  constexpr int few = 4;
  to.stream = false;
  if (from.dtype == DType::f32 && rows <= few && to_pitch == rows && columns >= lanes) {
    return with_constant<few>(rows, [&](auto count) KINGPOST_LAMBDA {
      transpose_few<count>(static_cast<const float*>(from.data), from_pitch, columns, to);
    });
  }
  int64_t done = 0;
  if (from.dtype == to.dtype && to.dtype != DType::f32 && rows % (2 * lanes) == 0) {
    done = columns / lanes * lanes;
    transpose_halves(from, from_pitch, rows, done, to, to_pitch);
  }
  with_known_type(
      [&](auto known) KINGPOST_LAMBDA {
        for (int64_t down = 0; down < rows; down += lanes) {
          for (int64_t across = done; across < columns; across += lanes) {
            const int64_t r = overlapping(down, rows);
            const int64_t c = overlapping(across, columns);
            const In source = known(from) + (r * from_pitch + c);
            const Out target = known(to) + (c * to_pitch + r);
            const auto piece = [&](int64_t count) KINGPOST_LAMBDA {
              transpose_piece([&](int64_t row)
                                  KINGPOST_LAMBDA { return load(source, row * from_pitch, count); },
                              lanes, count, target, to_pitch);
            };
            if (rows < lanes) {
              transpose_edge(source, from_pitch, rows, up_to_lanes(columns), target, to_pitch);
            } else if (columns < lanes) {
              piece(columns);
            } else {
              piece(lanes);
            }
          }
        }
      },
      from, to);
}

void pack_strip(In from, int64_t from_pitch, int64_t rows, int64_t columns, float* to) {
  with_type_of(from, [&](In source) KINGPOST_LAMBDA {
    const auto piece = [&](int64_t c, int64_t count) KINGPOST_LAMBDA {
      Vector v[tile_rows];
      unroll<tile_rows>([&](auto r) KINGPOST_LAMBDA {
        v[r] = r < rows ? load(source, r * from_pitch + c, count) : Vector{};
      });
      interleave_vectors<tile_rows>(v);
      unroll<tile_rows>([&](auto i) KINGPOST_LAMBDA {
        const int64_t left = count * tile_rows - i * lanes;
        if (left > 0) store(v[i], to + c * tile_rows + i * lanes, up_to_lanes(left));
      });
    };
    if (columns < lanes) return piece(0, columns);
    for (int64_t c = 0; c < columns; c += lanes) piece(overlapping(c, columns), lanes);
  });
}

/// What is left of a row after its whole pieces.
template <int Count>
KINGPOST_INLINE void interleave_rest(const float* const* phases, int64_t offset, Out out,
                                     int64_t index, int64_t rest) {
  Vector v[Count];
  unroll<Count>([&](auto phase) KINGPOST_LAMBDA { v[phase] = load(phases[phase] + offset); });
  interleave_vectors<Count>(v);
  unroll<Count>([&](auto i) KINGPOST_LAMBDA {
    const int64_t left = rest - i * lanes;
    if (left >= lanes) {
      store(v[i], out, index + i * lanes);
    } else if (left > 0) {
      store(v[i], out, index + i * lanes, left & (lanes - 1));
    }
  });
}

template <int Count>
__attribute__((noinline)) void interleave_few(const Interleaving& interleaving) {
  const Interleaving job = interleaving;
  const int64_t whole = job.length / (Count * lanes) * lanes;
  const int64_t rest = job.length - whole * Count;
  const float* phases[Count];
  for (int phase = 0; phase < Count; ++phase) phases[phase] = job.phases[phase];
  with_type_of(Out{job.out.data, job.out.dtype}, [&](Out out) KINGPOST_LAMBDA {
    for (int64_t row = 0; row < job.rows; ++row) {
      const int64_t from = row * job.phase_pitch;
      const int64_t to = row * job.out_pitch;
      for (int64_t i = 0; i < whole; i += lanes) {
        interleave_piece<Count>(phases, from + i, out, to + i * Count);
      }
      if (rest != 0) interleave_rest<Count>(phases, from + whole, out, to + whole * Count, rest);
    }
  });
}

/// Any number of phases, as a transpose.
void interleave_many(const Interleaving& job) {
  const int64_t whole = job.length / job.count;
  for (int64_t row = 0; row < job.rows; ++row) {
    const int64_t offset = row * job.phase_pitch;
    const Out out = Out{job.out.data, job.out.dtype} + row * job.out_pitch;
    for (int64_t i = 0; i < whole; i += lanes) {
      for (int64_t first = 0; first < job.count; first += lanes) {
        transpose_piece(
            [&](int64_t r) KINGPOST_LAMBDA { return load(job.phases[first + r] + offset + i); },
            up_to_lanes(job.count - first), whole - i, out + (i * job.count + first), job.count);
      }
    }
    for (int64_t j = whole * job.count; j < job.length; ++j) {
      store(splat(job.phases[j - whole * job.count][offset + whole]), out, j, 1);
    }
  }
}

void interleave(const Interleaving& job) {
  switch (job.count) {
    case 1: return interleave_few<1>(job);
    case 2: return interleave_few<2>(job);
    case 3: return interleave_few<3>(job);
    case 4: return interleave_few<4>(job);
    case 8: return interleave_few<8>(job);
    default: return interleave_many(job);
  }
}

void scatter(const Scattering& scattering) {
  const Scattering s = scattering;
  for_vectors(s.channels, [&](int64_t channel, int64_t count) KINGPOST_LAMBDA {
    for (int64_t pixel = 0; pixel < s.pixels; ++pixel) {
      const float* patch = s.patches + pixel * s.patch_pitch + channel;
      for (int64_t tap = s.taps.begin; tap < s.taps.end; ++tap, patch += s.channels) {
        float* sum = s.sums + s.places[pixel * s.place_pitch + tap] * s.channels + channel;
        store(load(sum, count) + load(patch, count), sum, count);
      }
    }
  });
}

bool all_finite(In values, int64_t total) {
  Bits seen{};
  for_vectors(total, [&](int64_t i, int64_t count) KINGPOST_LAMBDA {
    // Only the largest exponent carries into the sign bit.
    seen |= as<Bits>(abs(load(values, i, count))) + 0x00800000U;
  });
  std::uint32_t any = 0;
  for (int lane = 0; lane < lanes; ++lane) any |= seen[lane];
  return any >> 31 == 0;
}

float least_of_pairs(const Region& pairs) {
  using Elements = std::uint16_t __attribute__((vector_size(lanes * 4)));
  // Less 1, the bits of the sizes keep their order, and zero comes last.
  constexpr std::uint16_t infinite = 0x7f80;
  Elements least = Elements{} + std::uint16_t{infinite - 1};
  for (int64_t row = 0; row < pairs.rows; ++row) {
    const float* words = static_cast<const float*>(pairs.data) + row * pairs.pitch / 4;
    for_vectors(pairs.bytes / 4, [&](int64_t i, int64_t count) KINGPOST_LAMBDA {
      const Elements sizes = (as<Elements>(load(words + i, count)) & 0x7fff) - 1;
      least = sizes < least ? sizes : least;
    });
  }
  const Bits both = as<Bits>(least + 1);
  const Vector sizes = min(as<Vector>(both << 16), as<Vector>(both & 0xffff0000U));
  return reduce(sizes, [](Vector a, Vector b) KINGPOST_LAMBDA { return min(a, b); });
}

}  // namespace

void add_layout(Routines& routines) {
  routines.convert = convert;
  routines.copy_rows = copy_rows;
  routines.take_even = take_even;
  routines.add_rows = add_rows;
  routines.deal_rows = deal_rows;
  routines.deal_pairs = deal_pairs;
  routines.transpose = transpose;
  routines.pack_strip = pack_strip;
  routines.interleave = interleave;
  routines.scatter = scatter;
  routines.all_finite = all_finite;
  routines.least_of_pairs = least_of_pairs;
}

}  // namespace kingpost::cpu::KINGPOST_ISA
