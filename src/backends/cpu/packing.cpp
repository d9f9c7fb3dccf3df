#include "backends/cpu/packing.h"

#include <array>
#include <cstring>

#include "base/error.h"

namespace kingpost::cpu {

namespace {

void transpose_group(const Routines& routines, In from, int64_t pitch, int64_t rows, int64_t depth,
                     int64_t width, float* out) {
  if (width == routines.tile_rows) return routines.pack_strip(from, pitch, rows, depth, out);
  routines.transpose(from, pitch, rows, depth, {out}, width);
}

/// Pairs are transposed as f32, which leaves their bits alone. That needs rows whole words apart.
void transpose_pairs(const Routines& routines, const Strided& matrix, int64_t rows, int64_t depth,
                     int64_t width, float* out) {
  if (matrix.outer_stride % 2 == 0) {
    return transpose_group(routines, {matrix.data.data}, matrix.outer_stride / 2, rows, depth,
                           width, out);
  }
  std::array<float, 4096> evened;
  const int64_t piece = std::ssize(evened) / width / 16 * 16;
  for (int64_t first = 0; first < depth; first += piece) {
    const int64_t words = std::min(piece, depth - first);
    for (int64_t r = 0; r < rows; ++r) {
      std::memcpy(&evened[r * piece], matrix.from(r, first).data.data, words * sizeof(float));
    }
    transpose_group(routines, {evened.data()}, piece, rows, words, width, out + first * width);
  }
}

void pack_words(const Routines& routines, const Strided& matrix, int64_t outer, int64_t depth,
                int64_t width, float* out, int64_t group_pitch) {
  if (matrix.outer_stride == 1) {
    const auto deal = matrix.pairs ? routines.deal_pairs : routines.deal_rows;
    return deal(matrix.data, matrix.depth_stride, depth, outer, width, out, group_pitch);
  }
  for (int64_t first = 0; first < outer; first += width, out += group_pitch) {
    const Strided group = matrix.from(first, 0);
    const int64_t rows = std::min(width, outer - first);
    if (matrix.pairs) {
      transpose_pairs(routines, group, rows, depth, width, out);
    } else {
      transpose_group(routines, group.data, matrix.outer_stride, rows, depth, width, out);
    }
  }
}

}  // namespace

void pack_groups(const Routines& routines, const Strided& matrix, int64_t outer, int64_t depth,
                 int64_t width, float* out, int64_t group_pitch) {
  const int64_t unit = width == routines.tile_rows ? width : routines.lanes;
  if (outer % unit != 0) std::fill_n(out + outer / width * group_pitch, width * depth, 0.0F);
  const int64_t whole = std::min(depth, matrix.length / matrix.word_elements());
  pack_words(routines, matrix, outer, whole, width, out, group_pitch);
  if (whole == depth) return;
  // Widened to f32, a lone bf16 is a pair whose first half is zero.
  Strided last = matrix.from(0, whole);
  last.pairs = false;
  pack_words(routines, last, outer, 1, width, out + whole * width, group_pitch);
}

float least_in_groups(const Routines& routines, const float* groups, int64_t outer, int64_t depth,
                      int64_t width, int64_t group_pitch) {
  const int64_t whole = outer / width;
  const float least = routines.least_of_pairs({groups, whole, 4 * width * depth, 4 * group_pitch});
  if (outer % width == 0) return least;
  return std::min(least, routines.least_of_pairs({groups + whole * group_pitch, depth,
                                                  4 * (outer % width), 4 * width}));
}

std::shared_ptr<const Buffer> pack_constant(Cpu& cpu, const SourcePtr& source,
                                            const Strided& layout, int64_t outer, int64_t depth,
                                            int64_t width) {
  const DType dtype = source->type().dtype;
  const DType word_type = layout.pairs ? DType::f32 : dtype;
  const int64_t word = layout.word_elements();
  const std::string key = fmt::format("groups of {} x {}: {} x {} at {}, {}", width, word, outer,
                                      depth, layout.outer_stride, layout.depth_stride);
  return cpu.constants.get(source, key, [&] {
    auto buffer = cpu.weight_buffer(round_up(outer, width) * depth * element_size(word_type));
    const Out packed{pointer(buffer->address()), word_type};

    // A piece is long in the direction in which the source is consecutive.
    const bool along_depth = layout.outer_stride != 1;
    const int64_t piece_outer = along_depth ? width : 64 * width;
    const int64_t piece_depth = along_depth ? 2048 : 32;
    const int64_t piece_floats = piece_outer * piece_depth;
    const int64_t depth_pieces = ceil_div(depth, piece_depth);
    const AlignedMemory staging(2 * piece_floats * 4 * cpu.threads());

    cpu.pool.for_each(ceil_div(outer, piece_outer) * depth_pieces, [&](int64_t item, int thread) {
      float* groups = staging.as<float>() + 2 * piece_floats * thread;
      const Out raw{groups + piece_floats, dtype};
      const int64_t i = item / depth_pieces * piece_outer;
      const int64_t k = item % depth_pieces * piece_depth;
      const int64_t across = std::min(piece_outer, outer - i);
      const int64_t deep = std::min(piece_depth, depth - k);
      const int64_t length = std::min(deep * word, layout.length - k * word);
      const int64_t run = along_depth ? length : across;
      const int64_t pitch = round_up(run, 2);
      for (int64_t line = 0; line < (along_depth ? across : length); ++line) {
        const int64_t first = i * layout.outer_stride + k * word * layout.depth_stride +
                              line * (along_depth ? layout.outer_stride : layout.depth_stride);
        source->read(first, run, (raw + line * pitch).data);
      }
      const Strided piece{raw.in(), along_depth ? pitch : 1, along_depth ? 1 : pitch, layout.pairs,
                          length};
      pack_groups(cpu.routines, piece, across, deep, width, groups, width * deep);
      for (int64_t j = 0; j < across; j += width) {
        cpu.routines.convert({groups + j * deep}, packed + ((i + j) * depth + k * width),
                             width * deep);
      }
    });
    return buffer;
  });
}

}  // namespace kingpost::cpu
