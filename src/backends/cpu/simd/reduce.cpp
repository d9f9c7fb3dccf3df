// Loops that sum or take a maximum: softmax and the scan.
#include "backends/cpu/simd/bytes.h"
#include "backends/cpu/simd/math.h"
#include "backends/cpu/simd/parts.h"
#include "backends/cpu/simd/sums.h"

namespace kingpost::cpu::KINGPOST_ISA {
namespace {

float maximum(In x, int64_t total) {
  Vector most[chain_count];
  unroll<chain_count>([&](auto c) KINGPOST_LAMBDA { most[c] = splat(-infinity); });
  with_type_of(x, [&](In known) KINGPOST_LAMBDA {
    for_chains({0, total}, [&](int c, int64_t i, int64_t count) KINGPOST_LAMBDA {
      most[c] = max(first_lanes(load(known, i, count), count, -infinity), most[c]);
    });
  });
  return max_of_lanes(max(max(most[0], most[1]), max(most[2], most[3])));
}

float exponentials(In x, float shift, float* out, int64_t total) {
  constexpr int64_t run_length = 2 * run_terms * lanes;
  float result = 0;
  with_type_of(x, [&](In known) KINGPOST_LAMBDA {
    const auto sum_run = [&](Range run) KINGPOST_LAMBDA {
      Vector sum{};
      for_vectors(run.size(), [&](int64_t i, int64_t count) KINGPOST_LAMBDA {
        const Vector value = exp_bounded(load(known, run.begin + i, count) - shift);
        store(value, out + run.begin + i, count);
        sum += first_lanes(value, count);
      });
      return sum_of_lanes(sum);
    };
    if (total <= run_length) {
      result = sum_run({0, total});
      return;
    }
    double all = 0;
    for_runs(total, run_length, [&](Range run) KINGPOST_LAMBDA { all += sum_run(run); });
    result = static_cast<float>(all);
  });
  return result;
}

void softmax_columns(In x, Out out, int64_t rows, int64_t columns, int64_t pitch) {
  constexpr int64_t band = 256;  // Columns that go down together: enough to use whole cache lines.
  for (int64_t first = 0; first < columns; first += band) {
    const int64_t width = columns - first < band ? columns - first : band;
    const auto each = [&](Range run, auto body) KINGPOST_LAMBDA {
      for (int64_t row = run.begin; row < run.end; ++row) {
        for_vectors(width, [&](int64_t j, int64_t count) KINGPOST_LAMBDA {
          const int64_t index = row * pitch + first + j;
          body(load(x, index, count), j / lanes, index, count);
        });
      }
    };
    Vector most[band / lanes];
    Vector sum[band / lanes] = {};
    WideVector totals[band / lanes];
    for (Vector& value : most) value = splat(-infinity);
    each({0, rows},
         [&](Vector value, int64_t v, int64_t, int64_t) { most[v] = max(value, most[v]); });
    for_runs(rows, 2 * run_terms, [&](Range run) KINGPOST_LAMBDA {
      each(run, [&](Vector value, int64_t v, int64_t, int64_t) {
        sum[v] += exp_bounded(value - most[v]);
      });
      for (int64_t v = 0; run.size() != rows && v * lanes < width; ++v) {
        if (run.begin == 0) totals[v] = WideVector{};
        totals[v] += __builtin_convertvector(sum[v], WideVector);
        sum[v] = run.end == rows ? __builtin_convertvector(totals[v], Vector) : Vector{};
      }
    });
    each({0, rows}, [&](Vector value, int64_t v, int64_t index, int64_t count) {
      store(exp_bounded(value - most[v]) / sum[v], out, index, count);
    });
  }
}

/// For `decay`.
KINGPOST_INLINE float rate_of(float scale) {
  return scale < 0x1p127F ? scale * 1.44269504F : scale;
}

template <int Vectors>
KINGPOST_INLINE void softmax_panel(const SoftmaxBlock& block) {
  float* const end = block.scores + block.keys * tile_columns;
  const float rate = rate_of(block.scale);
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
    store(decay(earlier - most[v], rate), block.rescale + v * lanes);
  });
  const auto weigh = [&](const float* row, int v) KINGPOST_LAMBDA {
    const Vector weight = decay(load(row + v * lanes) - most[v], rate);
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
KINGPOST_INLINE void softmax_strip(float* scores, int64_t pitch, const int64_t* limits, float rate,
                                   float* row_totals) {
  int64_t end = 0;
  for (int r = 0; r < Rows; ++r) end = limits[r] > end ? limits[r] : end;
  const auto each = [&](Range keys, auto body) KINGPOST_LAMBDA {
    for (int64_t j = keys.begin; j < keys.end; j += lanes) {
      unroll<Rows>([&](auto r) KINGPOST_LAMBDA { body(r, scores + r * pitch + j); });
    }
  };
  Vector most[Rows];
  unroll<Rows>([&](auto r) KINGPOST_LAMBDA {
    most[r] = splat(-infinity);
    for (int64_t j = limits[r] / lanes * lanes; j < end; j += lanes) {
      float* place = scores + r * pitch + j;
      store(first_lanes(load(place), limits[r] - j, -infinity), place);
    }
  });
  each({0, end},
       [&](auto r, float* place) KINGPOST_LAMBDA { most[r] = max(load(place), most[r]); });
  unroll<Rows>([&](auto r) KINGPOST_LAMBDA {
    most[r] = splat(max_of_lanes(most[r]));
    most[r] = most[r] == -infinity ? Vector{} : most[r];
  });
  // A row has few enough runs to add them in f32.
  float totals[Rows] = {};
  for_runs(end, 2 * run_terms * lanes, [&](Range run) KINGPOST_LAMBDA {
    Vector sum[Rows] = {};
    each(run, [&](auto r, float* place) KINGPOST_LAMBDA {
      const Vector weight = decay(load(place) - most[r], rate);
      store(weight, place);
      sum[r] += weight;
    });
    unroll<Rows>([&](auto r) KINGPOST_LAMBDA { totals[r] += sum_of_lanes(sum[r]); });
  });
  Vector share[Rows];
  unroll<Rows>([&](auto r) KINGPOST_LAMBDA {
    share[r] = splat(totals[r] == 0 ? 0 : 1 / totals[r]);
    row_totals[r] = totals[r];
  });
  each({0, end},
       [&](auto r, float* place) KINGPOST_LAMBDA { store(load(place) * share[r], place); });
}

void softmax_rows(const SoftmaxRows& job) {
  for (int64_t r = 0; r < job.rows; r += tile_rows) {
    with_constant<tile_rows>(job.rows - r < tile_rows ? job.rows - r : tile_rows, [&](auto rows) {
      softmax_strip<rows>(job.scores + r * job.pitch, job.pitch, job.limits + r, rate_of(job.scale),
                          job.totals + r);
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

KINGPOST_INLINE Vector masked_score(Vector score, float scale, Vector mask) {
  return mask == -infinity ? mask : score * scale + mask;
}

void mask_panel(In mask, int64_t pitch, int64_t queries, int64_t keys, float scale, float* scores) {
  with_type_of(mask, [&](In known) KINGPOST_LAMBDA {
    for (int64_t query = 0; query < queries; query += lanes) {
      const int64_t last = (queries - query < lanes ? queries - query : lanes) - 1;
      for_vectors(keys, [&](int64_t first, int64_t count) KINGPOST_LAMBDA {
        Vector square[lanes];
        unroll<lanes>([&](auto r) KINGPOST_LAMBDA {
          square[r] = load(known, (query + (r < last ? r : last)) * pitch + first, count);
        });
        transpose_square(square);
        unroll<lanes>([&](auto key) KINGPOST_LAMBDA {
          float* place = scores + (first + key) * tile_columns + query;
          if (key < count) store(masked_score(load(place), scale, square[key]), place);
        });
      });
    }
  });
}

void mask_row(In mask, int64_t keys, float scale, float* scores) {
  const auto apply = [&](auto added) KINGPOST_LAMBDA {
    for_vectors(keys, [&](int64_t key, int64_t count) KINGPOST_LAMBDA {
      store(masked_score(load(scores + key, count), scale, added(key, count)), scores + key, count);
    });
  };
  if (mask.dtype != DType::boolean) {
    return with_type_of(mask, [&](In known) KINGPOST_LAMBDA {
      apply([&](int64_t key, int64_t count) KINGPOST_LAMBDA { return load(known, key, count); });
    });
  }
  apply([&](int64_t key, int64_t count) KINGPOST_LAMBDA {
    const std::uint8_t* flags = static_cast<const std::uint8_t*>(mask.data) + key;
    std::uint8_t part[lanes] = {};
    if (count != lanes) copy_few<lanes, 1>(part, flags, count);
    return load_extended(count == lanes ? flags : part) == 0 ? splat(-infinity) : Vector{};
  });
}

// Each lane is a channel, so the sum over states needs no shuffle, and the exponentials of one step
// are independent of each other.
template <bool ManyStates>
void scan_steps(const ScanBlock& scan_block) {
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
    const auto sum_over = [&](Range states) KINGPOST_LAMBDA {
      Vector sums[4] = {};
      int64_t state = states.begin;
      for (; state + 4 <= states.end; state += 4) {
        unroll<4>([&](auto i) KINGPOST_LAMBDA { sums[i] = advance(state + i, sums[i]); });
      }
      for (; state < states.end; ++state) sums[0] = advance(state, sums[0]);
      return sums[0] + sums[1] + (sums[2] + sums[3]);
    };
    if constexpr (!ManyStates) {
      store(sum_over({0, s.states}), s.out + step * lanes);
      continue;
    }
    WideVector total{};
    for_runs(s.states, 4 * run_terms, [&](Range run) KINGPOST_LAMBDA {
      total += __builtin_convertvector(sum_over(run), WideVector);
    });
    store(__builtin_convertvector(total, Vector), s.out + step * lanes);
  }
}

void scan(const ScanBlock& block) {
  block.states <= 4 * run_terms ? scan_steps<false>(block) : scan_steps<true>(block);
}

}  // namespace

void add_reduce(Routines& routines) {
  routines.maximum = maximum;
  routines.exponentials = exponentials;
  routines.softmax_columns = softmax_columns;
  routines.softmax_block = softmax_block;
  routines.softmax_rows = softmax_rows;
  routines.hide_scores = hide_scores;
  routines.mask_panel = mask_panel;
  routines.mask_row = mask_row;
  routines.scan = scan;
}

}  // namespace kingpost::cpu::KINGPOST_ISA
