// The routines of a formula that is worked out in registers.
//
// Eight vectors, a *chunk*, go through all of its steps before the next are loaded. A step is a
// function that takes the chunk in registers, does one thing to it, and jumps to the next step. So
// nothing is compiled at run time, and yet a term costs about half a cycle for each vector, and the
// processor overlaps one chunk's arithmetic with the next one's loads.
#pragma once

#include <cstdint>

#include "backends/cpu/pointers.h"

namespace kingpost {
enum class Function : std::uint8_t;
enum class Reduction : std::uint8_t;
}  // namespace kingpost

namespace kingpost::cpu {

inline constexpr int chunk_vectors = 8;

/// Memory that steps read or write.
struct ChunkStream {
  enum class Role : std::uint8_t {
    temporary,  ///< One chunk of f32, in `spare`.
    number,     ///< An f32 for each row, which is spread over `spare`.
    input,
    output,
    /// These two are combined with, in f32. One has a vector for each row, and the other a row that
    /// is padded to whole chunks.
    row_total,
    column_totals,
  };

  char* data;
  int64_t pitch_bytes;
  Role role;
  DType dtype;
  bool streams;

  // The routine sets these. The chunk at an index is at `row` + (index & `moves`).
  char* row;
  int64_t moves;
  int64_t prefetch_bytes;
};

struct ChunkStep {
  /// A function of the routines' own type.
  using Code = void (*)();

  Code code = nullptr;
  /// The streams that it reads or writes. Those that a function reads are f32.
  int first = 0;
  int second = 0;
};

struct RegisterRoutines {
  ChunkStep::Code prefetch, load, store, finish;
  /// The chunk is each argument whose bit is set, and the streams are the others. Null if there is
  /// no such step, though there is one for each single bit.
  ChunkStep::Code (*map)(Function function, int from_chunk);
  /// Combines the chunk with totals, or stores it to an output.
  ChunkStep::Code (*reduce)(Reduction reduction);

  /// `spare` has a chunk for each stream.
  void (*run)(const ChunkStep* steps, ChunkStream* streams, int stream_count, float* spare,
              int64_t rows, int64_t columns);
};

}  // namespace kingpost::cpu
