// A task's shader: its text, with the functions through which it reads and writes each tensor.
#pragma once

#include <set>
#include <vector>

#include "backends/webgpu/device.h"
#include "backends/webgpu/functions.h"
#include "backends/webgpu/wgsl.h"
#include "base/dtype.h"
#include "runtime/task.h"

namespace kingpost::webgpu {

/// Which indices a shader passes for a tensor.
enum class Reach : std::uint8_t {
  anywhere,
  fours,  ///< Only 4n to 4n + 3 together, which takes one load or store.
};

constexpr Reach fours_if(bool aligned) { return aligned ? Reach::fours : Reach::anywhere; }

constexpr const Sort& sort_of(DType dtype) { return is_integer(dtype) ? integers : reals; }

/// Whether runs of four along `axis` that start at a multiple of four are aligned in memory.
bool has_aligned_fours(const Dims& shape, const Dims& strides, int axis);

/// Where a binding's address comes from in each launch.
struct Slot {
  enum class Kind : std::uint8_t { operand, output, fault, spoilt };
  Kind kind = Kind::operand;
  int index = 0;
  int64_t bytes = 0;
  /// A tensor that is too large for one binding has several.
  int64_t offset = 0;
};

/// Indices are vec4u, and elements are held as `sort_of` their type. The task must outlive it.
class Shader : public Wgsl {
 public:
  Shader(const Device& device, const Task& task);

  /// Defines NAME_get4(offsets). An operand of -1 is left out, and reads as `absent`.
  void read(std::string_view name, int operand, Reach reach = Reach::anywhere, float absent = 0);
  /// Defines NAME_at(i), for positions in `shape`, to which the operand is broadcast. `reach`
  /// describes the positions.
  void read_as(std::string_view name, int operand, const Dims& shape, Reach reach);
  /// Defines NAME_put4(offsets, values, live), which takes `absent` and does nothing if the output
  /// is not stored.
  void write(std::string_view name, int output, Reach reach, const Sort& absent = reals);
  /// Defines NAME_put_at(i, values, live), for aligned fours of positions in the output's shape.
  void write_as(std::string_view name, int output);
  /// Defines NAME(i), the offsets of the positions i in `shape`.
  void offsets(std::string_view name, const Dims& shape, const Dims& strides, int64_t first = 0);
  /// Defines NAME(i, result), the expression at the positions i of its shape. An empty one
  /// is its `result`.
  void formula(std::string_view name, const Expression& expression, Reach reach);
  /// Defines NAME(i, live) likewise, for aligned fours. It stores what the expression keeps.
  void storing_formula(std::string_view name, const Expression& expression);
  /// Adds the files of shaders/scalar, unless it has them.
  void include_scalars();
  /// Defines `epilogue` and y_put4.
  void write_result(Reach reach);
  /// Defines report_faults(indices, are_bad) and run_is_spoilt().
  void report_faults();

  const std::vector<Slot>& slots() const { return slots_; }

 private:
  struct Unit {
    std::string type;
    int64_t bytes = 0;
    bool is_atomic = false;
  };

  /// Defines NAME_load and NAME_save, for a tensor as an array of `unit`.
  void bind(std::string_view name, const Unit& unit, const Slot& whole);
  void declare(std::string_view file, std::string_view name, DType dtype, const Slot& slot);
  /// The lines that name each term t0, t1 and so on.
  std::string terms_of(std::string_view name, const Expression& expression, Reach reach);
  std::string applied(const Expression& expression, const Expression::Term& term);

  const Device& device_;
  const Task& task_;
  std::vector<Slot> slots_;
  bool has_scalars_ = false;
  std::set<std::string> functions_;
};

}  // namespace kingpost::webgpu
