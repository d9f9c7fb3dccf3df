#pragma once

#include <vector>

#include "backends/cpu/routines.h"
#include "runtime/expression.h"

namespace kingpost::cpu {

/// Terms of floats as the steps of register_routines.h. It is a `BlockProgram`'s fast way, and has
/// that program's terms, sources and sinks.
class RegisterProgram {
 public:
  using Term = Expression::Term;

  /// `uses` counts each term's readers, and is 0 for one that is not needed.
  RegisterProgram(const Routines& routines, const std::vector<Term>& terms,
                  const std::vector<int>& uses, const std::vector<int>& sources,
                  const std::vector<int>& sinks);

  /// Whether rows of this length are mostly whole chunks.
  bool suits(int64_t columns) const { return columns % chunk_ == 0 || columns > 3 * chunk_; }

  /// One for each sink, with room for a block and a chunk.
  struct Buffers {
    char* data;
    int64_t pitch_bytes;
  };

  /// `values` has the sources' grids by term, each of floats with a step of 1, or of f32 with 0.
  /// Returns false, having done nothing, if the block's rows do not suit it.
  bool run(const Grid* const* values, const Grid* sinks, Buffers buffers, int64_t rows,
           int64_t columns) const;

 private:
  /// What one of the steps' streams is.
  struct Binding {
    enum class Kind : std::uint8_t { source, literal, temporary, sink, total };
    Kind kind = Kind::temporary;
    /// A source's term, or a sink's place.
    int index = 0;
    DType dtype = DType::f32;
    float number = 0;
    Reduction reduction{};
  };

  class Compiler;

  static constexpr int most_streams = 48;

  const Routines& routines_;
  int64_t chunk_;
  std::vector<Binding> bindings_;
  std::vector<ChunkStep> steps_;
};

}  // namespace kingpost::cpu
