// Loops that sum or take a maximum: softmax, norms and the scan.
#include "backends/cpu/simd/bytes.h"
#include "backends/cpu/simd/math.h"
#include "backends/cpu/simd/parts.h"

namespace kingpost::cpu::KINGPOST_ISA {
namespace {

/// Folds step(partial, index, count) over [0, total) in four chains, which hide its latency.
template <class Step, class Combine>
KINGPOST_INLINE Vector fold(int64_t total, Vector start, Step step, Combine combine) {
  Vector chains[4] = {start, start, start, start};
  int64_t done = 0;
  for (; done + 4 * lanes <= total; done += 4 * lanes) {
    unroll<4>([&](auto c)
                  KINGPOST_LAMBDA { chains[c] = step(chains[c], done + c * lanes, lanes); });
  }
  for_vectors(total - done, [&](int64_t i, int64_t count)
                                KINGPOST_LAMBDA { chains[0] = step(chains[0], done + i, count); });
  return combine(combine(chains[0], chains[1]), combine(chains[2], chains[3]));
}

template <class Step>
KINGPOST_INLINE float sum_over(int64_t total, Step step) {
  return sum_of_lanes(fold(total, Vector{}, step, [](Vector a, Vector b) { return a + b; }));
}

float maximum(In x, int64_t total) {
  Vector result{};
  with_known_type(
      [&](auto known) KINGPOST_LAMBDA {
        const auto step = [&](Vector so_far, int64_t i, int64_t count) KINGPOST_LAMBDA {
          return max(first_lanes(load(known(x), i, count), count, -infinity), so_far);
        };
        result = fold(total, splat(-infinity), step, [](Vector a, Vector b) { return max(a, b); });
      },
      x);
  return max_of_lanes(result);
}

float exponentials(In x, float shift, float* out, int64_t total) {
  Vector sum{};
  with_known_type(
      [&](auto known) KINGPOST_LAMBDA {
        for_vectors(total, [&](int64_t i, int64_t count) KINGPOST_LAMBDA {
          const Vector value = exp_bounded(load(known(x), i, count) - shift);
          store(value, out + i, count);
          sum += first_lanes(value, count);
        });
      },
      x);
  return sum_of_lanes(sum);
}

void softmax_columns(In x, Out out, int64_t rows, int64_t columns, int64_t pitch) {
  constexpr int64_t band = 256;  // Columns that go down together: enough to use whole cache lines.
  for (int64_t first = 0; first < columns; first += band) {
    const auto each = [&](auto body) KINGPOST_LAMBDA {
      for (int64_t row = 0; row < rows; ++row) {
        for_vectors(columns - first < band ? columns - first : band,
                    [&](int64_t j, int64_t count) KINGPOST_LAMBDA {
                      const int64_t index = row * pitch + first + j;
                      body(load(x, index, count), j / lanes, index, count);
                    });
      }
    };
    Vector most[band / lanes];
    Vector sum[band / lanes] = {};
    for (Vector& value : most) value = splat(-infinity);
    each([&](Vector value, int64_t v, int64_t, int64_t) { most[v] = max(value, most[v]); });
    each(
        [&](Vector value, int64_t v, int64_t, int64_t) { sum[v] += exp_bounded(value - most[v]); });
    each([&](Vector value, int64_t v, int64_t index, int64_t count) {
      store(exp_bounded(value - most[v]) / sum[v], out, index, count);
    });
  }
}

template <int Vectors>
KINGPOST_INLINE void softmax_panel(const SoftmaxBlock& block) {
  float* const end = block.scores + block.keys * tile_columns;
  const float scale = block.scale;
  Vector most[Vectors];
  Vector sum[Vectors] = {};
  unroll<Vectors>([&](auto v) KINGPOST_LAMBDA { most[v] = load(block.maximum + v * lanes); });
  for (const float* row = block.scores; row != end; row += tile_columns) {
    unroll<Vectors>([&](auto v) KINGPOST_LAMBDA { most[v] = max(load(row + v * lanes), most[v]); });
  }
  unroll<Vectors>([&](auto v) KINGPOST_LAMBDA {
    const Vector earlier = load(block.maximum + v * lanes);
    store(most[v], block.maximum + v * lanes);
    most[v] = most[v] == -infinity ? Vector{} : most[v];  // A query that has seen no key yet.
    store(exp_bounded((earlier - most[v]) * scale), block.rescale + v * lanes);
  });
  const auto weigh = [&](const float* row, int v) KINGPOST_LAMBDA {
    const Vector weight = exp_bounded((load(row + v * lanes) - most[v]) * scale);
    sum[v] += weight;
    return weight;
  };
  float* out = block.scores;
  if (lanes == 16 && block.pairs) {
    for (const float* row = block.scores; row < end; row += 2 * tile_columns, out += tile_columns) {
      unroll<Vectors>([&](auto v) KINGPOST_LAMBDA {
        // Ties round up. A NaN might be lost here, but stays in the sum.
        const Bits low = as<Bits>(weigh(row, v)) + 0x8000U;
        const Bits high =
            row + tile_columns < end ? as<Bits>(weigh(row + tile_columns, v)) + 0x8000U : Bits{};
        store(as<Vector>(low >> 16 | (high & 0xffff0000U)), out + v * lanes);
      });
    }
  } else {
    for (; out != end; out += tile_columns) {
      unroll<Vectors>([&](auto v) KINGPOST_LAMBDA { store(weigh(out, v), out + v * lanes); });
    }
  }
  unroll<Vectors>([&](auto v) KINGPOST_LAMBDA {
    float* total = block.sum + v * lanes;
    store(load(total) * load(block.rescale + v * lanes) + sum[v], total);
  });
}

void softmax_block(const SoftmaxBlock& block) {
  with_constant<tile_vectors>(ceil_div(block.queries, lanes),
                              [&](auto vectors) { softmax_panel<vectors>(block); });
}

/// The rows go together, which hides the latency of each one's maximum and sum.
template <int Rows>
KINGPOST_INLINE void softmax_strip(float* scores, int64_t pitch, const int64_t* limits,
                                   float scale) {
  int64_t end = 0;
  for (int r = 0; r < Rows; ++r) end = limits[r] > end ? limits[r] : end;
  const auto each = [&](auto body) KINGPOST_LAMBDA {
    for (int64_t j = 0; j < end; j += lanes) {
      unroll<Rows>([&](auto r) KINGPOST_LAMBDA { body(r, scores + r * pitch + j); });
    }
  };
  Vector most[Rows];
  Vector sum[Rows] = {};
  unroll<Rows>([&](auto r) KINGPOST_LAMBDA {
    most[r] = splat(-infinity);
    for (int64_t j = limits[r] / lanes * lanes; j < end; j += lanes) {
      float* place = scores + r * pitch + j;
      store(first_lanes(load(place), limits[r] - j, -infinity), place);
    }
  });
  each([&](auto r, float* place) KINGPOST_LAMBDA { most[r] = max(load(place), most[r]); });
  unroll<Rows>([&](auto r) KINGPOST_LAMBDA {
    most[r] = splat(max_of_lanes(most[r]));
    most[r] = most[r] == -infinity ? Vector{} : most[r];
  });
  each([&](auto r, float* place) KINGPOST_LAMBDA {
    const Vector weight = exp_bounded((load(place) - most[r]) * scale);
    store(weight, place);
    sum[r] += weight;
  });
  unroll<Rows>([&](auto r) KINGPOST_LAMBDA {
    const float total = sum_of_lanes(sum[r]);
    sum[r] = splat(total == 0 ? 0 : 1 / total);
  });
  each([&](auto r, float* place) KINGPOST_LAMBDA { store(load(place) * sum[r], place); });
}

void softmax_rows(const SoftmaxRows& job) {
  for (int64_t r = 0; r < job.rows; r += tile_rows) {
    with_constant<tile_rows>(job.rows - r < tile_rows ? job.rows - r : tile_rows, [&](auto rows) {
      softmax_strip<rows>(job.scores + r * job.pitch, job.pitch, job.limits + r, job.scale);
    });
  }
}

void hide_scores(const Region& mask, float* scores) {
  for (int64_t query = 0; query < mask.rows; query += lanes) {
    for (int64_t first = 0; first < mask.bytes; first += vector_bytes) {
      Vector words[lanes];
      load_turned(static_cast<const std::uint8_t*>(mask.data) + query * mask.pitch + first,
                  mask.pitch, mask.rows - query, mask.bytes - first, words);
      for (int64_t key = 0; key < vector_bytes && first + key < mask.bytes; ++key) {
        float* place = scores + (first + key) * tile_columns + query;
        const Bits allowed = as<Bits>(words[key / 4]) & 255U << (key % 4 * 8);
        store(allowed == 0 ? splat(-infinity) : load(place), place);
      }
    }
  }
}

/// The mean as a first guess plus a correction, so that a large offset costs no accuracy.
struct Mean {
  float guess = 0;
  float correction = 0;
};

template <bool Centred>
KINGPOST_INLINE void normalise_row(In x, In weight, In bias, float eps, Out out, int64_t total) {
  const auto size = static_cast<float>(total);
  Mean mean;
  const auto deviation = [&](int64_t i, int64_t count) KINGPOST_LAMBDA {
    const Vector value = load(x, i, count);
    return Centred ? first_lanes(value - mean.guess - mean.correction, count) : value;
  };
  if constexpr (Centred) {
    const int64_t sample = total < lanes ? total : lanes;
    mean.guess = sum_of_lanes(load(x, 0, sample)) / static_cast<float>(sample);
    mean.correction = sum_over(total, [&](Vector sum, int64_t i, int64_t count)
                                          KINGPOST_LAMBDA { return sum + deviation(i, count); }) /
                      size;
  }
  const float squares = sum_over(total, [&](Vector sum, int64_t i, int64_t count) KINGPOST_LAMBDA {
    const Vector value = deviation(i, count);
    return sum + value * value;
  });
  const float scale = 1 / __builtin_sqrtf(squares / size + eps);
  for_vectors(total, out, [&](int64_t i, int64_t count) KINGPOST_LAMBDA {
    prefetch(x.data, (total + i) * element_size(x.dtype));  // The next row.
    Vector value = deviation(i, count) * scale;
    if (weight) value *= load(weight, i, count);
    if (bias) value += load(bias, i, count);
    store(value, out, i, count);
  });
}

void normalise(In x, In weight, In bias, bool centred, float eps, Out out, int64_t total) {
  with_known_type(
      [&](auto known) KINGPOST_LAMBDA {
        if (centred) {
          return normalise_row<true>(known(x), known(weight), known(bias), eps, known(out), total);
        }
        normalise_row<false>(known(x), known(weight), {}, eps, known(out), total);
      },
      x, weight, bias, out);
}

// Each lane is a channel, so the sum over states needs no shuffle, and the exponentials of one step
// are independent of each other.
void scan(const ScanBlock& scan_block) {
  const ScanBlock s = scan_block;
  for (int64_t step = 0; step < s.steps; ++step) {
    unroll<3>([&](auto i) KINGPOST_LAMBDA { s.ahead[i].turn(); });
    const Vector delta = load(s.delta + step * lanes);
    const Vector drive = delta * load(s.u + step * lanes);
    const float* b = s.b + step * s.states;
    const float* c = s.c + step * s.states;
    const Vector rate = delta * 1.44269504F;
    const auto advance = [&](int64_t state, Vector sum) KINGPOST_LAMBDA {
      float* place = s.h + state * lanes;
      const Vector h = exp2(rate * load(s.a + state * lanes)) * load(place) + drive * b[state];
      store(h, place);
      return sum + h * c[state];
    };
    Vector sums[4] = {};
    int64_t state = 0;
    for (; state + 4 <= s.states; state += 4) {
      unroll<4>([&](auto i) KINGPOST_LAMBDA { sums[i] = advance(state + i, sums[i]); });
    }
    for (; state < s.states; ++state) sums[0] = advance(state, sums[0]);
    store(sums[0] + sums[1] + (sums[2] + sums[3]), s.out + step * lanes);
  }
}

}  // namespace

void add_reduce(Routines& routines) {
  routines.maximum = maximum;
  routines.exponentials = exponentials;
  routines.softmax_columns = softmax_columns;
  routines.softmax_block = softmax_block;
  routines.softmax_rows = softmax_rows;
  routines.hide_scores = hide_scores;
  routines.normalise = normalise;
  routines.scan = scan;
}

}  // namespace kingpost::cpu::KINGPOST_ISA
