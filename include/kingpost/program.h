#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kingpost/context.h"
#include "kingpost/graph.h"
#include "kingpost/tensor.h"

namespace kingpost {

class RunLists;

enum class Math : std::uint8_t {
  /// Each output has an error bound of its own, and a NaN reaches only what depends on it.
  exact,
  /// Also allows methods that multiply less, whose error is bounded only over a whole tensor.
  fast,
};

enum class Weights : std::uint8_t {
  stored,
  /// A product with a constant rounds both its factors to int8. docs/quantisation.md says how.
  int8,
};

struct CompileOptions {
  /// When false, no pass rewrites the graph, and each primitive is a step of its own.
  bool fuse = true;
  Math math = Math::exact;
  /// Passes to leave out, from `pass_names`.
  std::vector<std::string> without{};
  Weights weights = Weights::stored;
};

/// The passes that `compile` runs, in their order. docs/architecture.md says what each does.
std::vector<std::string> pass_names();

/// A compiled graph: a flat list of kernels, with its constants packed and its memory planned.
class Program {
 public:
  Program(Program&&) noexcept;
  Program& operator=(Program&&) noexcept;
  ~Program();

  /// Computes the outputs, and returns when they are written. Runs in one context take turns.
  ///
  /// Dense tensors are used in place, and the run allocates nothing. A tensor that is strided,
  /// not aligned to its element, or an output that overlaps an input, may go through a buffer that
  /// is allocated the first time it is needed. The first run at a new length of the varying inputs
  /// plans its kernels, which allocates too.
  void run(std::span<const ConstView> inputs, std::span<const View> outputs);
  void run(std::initializer_list<ConstView> inputs, std::initializer_list<View> outputs) {
    run(std::span(inputs), std::span(outputs));
  }

  /// The steps and the memory plan, for a person to read.
  std::string explain() const;

 private:
  friend class Access;
  explicit Program(std::unique_ptr<RunLists> steps);
  std::unique_ptr<RunLists> steps_;
};

Program compile(const Context& context, const Graph& graph, const CompileOptions& options = {});

}  // namespace kingpost
