// How a GPU runs the primitives that no tuned kernel takes: as a few passes over memory, in each of
// which every thread works alone. The plans are the same for all GPUs, and a back end supplies one
// kernel for each sort of pass.
//
// No thread loops for long. Long work is cut into parts, which a further pass combines. That keeps
// a device busy when lines are few, and keeps the error of a sum from growing with its length.
#pragma once

#include <variant>

#include "base/dtype.h"
#include "ops/primitives/indexed.h"
#include "ops/primitives/reduce.h"
#include "runtime/kernel_table.h"

namespace kingpost::generic {

/// Stores the task's epilogue, which does not reduce.
struct Map {};

/// Combines the values of the task's epilogue, which itself does not reduce. Each line's elements
/// are dealt out among `parts` threads in turn. The output is dense.
struct Reduce {
  Reduction reduction{};
  /// If set, the values are [lines, length] and the output [lines, parts]. If not, they are
  /// [length, lines] and [parts, lines].
  bool lines_are_rows = true;
  /// The first of the epilogue's axes that belong to the second of those two.
  int split = 0;
  int64_t lines = 0;
  int64_t length = 0;
  int64_t parts = 1;
};

/// A thread scans `run` neighbouring elements of a line of operand 0. Operand 1, if there is one,
/// has the whole line's total at the end of each run. All are dense.
struct Scan {
  Reduction reduction{};
  AxisLines lines;
  int64_t run = 0;
  /// Whether the output has only each run's own total.
  bool gives_totals = false;

  int64_t runs() const { return ceil_div(lines.length, run); }
};

/// A step of a stable merge sort of the lines of operand 0. Operand 1 has the i64 places of the
/// first `held` elements of each sorted run, unless runs have one element. A thread takes one of
/// those, and finds its rank by a binary search in each of the `ways` runs that become one.
///
/// The outputs are the merged runs' elements and places. All are dense.
struct Merge {
  AxisLines lines;
  int64_t k = 0;
  bool largest = false;
  /// It is added to each negative integer before that is compared.
  int64_t wrap = 0;
  int64_t run = 1;
  int64_t ways = 1;

  int64_t held() const { return std::min(run, k); }
  /// The places that a line has in operand 1.
  int64_t slots() const { return ceil_div(lines.length, run) * held(); }
  /// The step whose runs this one gives.
  Merge next() const { return {lines, k, largest, wrap, run * ways, ways}; }
};

/// An operand's strides over the output's shape, and apart from those its stride along the axis.
struct LineStrides {
  Dims between;
  int64_t along = 0;
};

/// A thread takes one element of the dense output, from the operands x and indices.
struct Take {
  std::shared_ptr<const AlongIndicesOp> op;
  /// Of x, along the axis.
  int64_t length = 0;
  LineStrides x;
  Dims index_strides;
};

/// A thread takes one element of the dense output, and searches for its place among the indices.
/// The operands are x, the indices, the values, and the i64 places of the indices in order.
struct Put {
  std::shared_ptr<const PutOp> op;
  AxisLines lines;
  /// Of the indices in a line.
  int64_t count = 0;
  /// The fourth operand lies as the indices do.
  LineStrides indices, values;
};

/// Where a pass finds a tensor in the launch of the whole task.
struct Location {
  enum class Kind : std::uint8_t { none, operand, output, scratch };
  Kind kind = Kind::none;
  /// For scratch, the offset.
  int64_t index = 0;

  Address in(const Launch& launch) const;
};

struct Pass {
  std::variant<Map, Reduce, Scan, Merge, Take, Put> method;
  /// It has no calls.
  Task task{};
  std::vector<Location> operands{}, outputs{};

  /// Gives the operand's index.
  int read(const Operand& operand, Location location);
  void write(const std::optional<Output>& output, Location location);
};

/// A dense tensor that one pass leaves for the next.
struct Temporary {
  TensorType type{};
  Location location{};

  Operand operand() const;
};

struct PassPlan {
  /// Empty if the task is not for this plan.
  std::vector<Pass> passes;
  int64_t scratch_bytes = 0;

  Temporary make_temporary(const TensorType& type);
  std::string describe() const;
};

/// The type in which partial results of this one lose nothing.
constexpr DType working_type(DType dtype) { return is_integer(dtype) ? DType::i64 : DType::f32; }

// `busy_threads` is about how many keep the device busy.
PassPlan plan_reductions(const Task& task, int64_t busy_threads);
PassPlan plan_scan(const Task& task, int64_t busy_threads);
PassPlan plan_top_k(const Task& task, int64_t busy_threads);
PassPlan plan_take(const Task& task, int64_t busy_threads);
PassPlan plan_put(const Task& task, int64_t busy_threads);

}  // namespace kingpost::generic
