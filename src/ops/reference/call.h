// What an operator's reference reads and writes.
#pragma once

#include <algorithm>
#include <vector>

#include "base/memory.h"
#include "base/parallel.h"
#include "kingpost/source.h"
#include "ops/reference/estimate.h"

namespace kingpost {

/// Estimates that are being worked on, laid out so that loops over them vectorise.
struct EstimateBuffer {
  std::vector<double> values;
  std::vector<double> sigmas;

  void make_room(int64_t count) {
    if (count <= std::ssize(values)) return;
    values.resize(count);
    sigmas.resize(count);
  }
  Estimate operator[](int64_t i) const { return {values[i], sigmas[i]}; }
  void set(int64_t i, Estimate estimate) {
    values[i] = estimate.value;
    sigmas[i] = estimate.sigma;
  }
};

/// The elements first, first + step, ... of a tensor.
struct ElementRun {
  int64_t first = 0;
  int64_t count = 0;
  int64_t step = 1;
};

/// An infinity or NaN has no error, and neither has a finite limit that one of them led to.
inline float settled_sigma(double value, double sigma) {
  const double known = std::abs(value) < infinite ? sigma : 0;
  const double floored = known > least_sigma ? known : least_sigma;
  return static_cast<float>(std::min<double>(floored, std::numeric_limits<float>::max()));
}

/// A computed tensor. Its sigmas leave out the final rounding to its type, which is bounded and
/// so is added later. A sigma of zero marks an element that must be exact.
class ReferenceTensor {
 public:
  static constexpr int64_t bytes_per_element = sizeof(double) + sizeof(float);

  explicit ReferenceTensor(int64_t count);

  double* values() const { return values_.as<double>(); }
  float* sigmas() const { return sigmas_.as<float>(); }

  /// Stores the results of arithmetic, none of which is taken to be exact.
  void write(ElementRun run, const double* values, const double* sigmas) const;
  /// Stores elements that were only moved.
  void write_moved(int64_t first, int64_t count, const EstimateBuffer& buffer) const;

 private:
  AlignedMemory values_;
  AlignedMemory sigmas_;
};

/// An input of an operator: a source, or an earlier result.
struct ReferenceOperand {
  TensorType type{};
  const Source* source = nullptr;
  const ReferenceTensor* computed = nullptr;
  /// If this is a sum, its length. Whatever is added to it may have been the sum's first term.
  int64_t terms = 0;

  explicit operator bool() const { return source != nullptr || computed != nullptr; }

  /// `sigmas` may be null.
  void read(ElementRun run, double* values, double* sigmas) const;
  void read(ElementRun run, EstimateBuffer& buffer) const;
  /// An element of a tensor of integers.
  int64_t index_at(int64_t element) const {
    double value = 0;
    read({element, 1}, &value, nullptr);
    return static_cast<int64_t>(value);
  }

  /// The same elements with the rounding to their type still to come, for an operator that
  /// passes them on in that type.
  ReferenceOperand unrounded() const {
    ReferenceOperand operand = *this;
    operand.rounds = false;
    return operand;
  }
  bool rounds = true;
  /// The sigma of a source's element, as a share of its value.
  double source_error = 0;
  /// If set, the elements are decoded from MXFP4: see `decoded_mxfp4`.
  const ReferenceOperand* mxfp4_scales = nullptr;
};

struct ReferenceCall {
  Parallel& parallel;
  /// One for each of the operator's inputs, and empty for one that is left out.
  std::vector<ReferenceOperand> inputs{};
  /// Null for an output that nothing needs. At least one is needed.
  std::vector<const ReferenceTensor*> outputs{};
  /// The operator sets this to the `ReferenceOperand::terms` of its output.
  int64_t terms = 0;
};

/// Throws if f64 may have rounded this integer.
void require_exact_integer(double value);

/// Converts dense elements exactly.
void widen_to_f64(const void* elements, DType dtype, int64_t count, double* out);

/// Elements for one pass of a loop: few enough to stay in the first-level cache.
inline constexpr int64_t reference_chunk = 512;

/// Cuts [0, count) into ranges of `grain`, and calls body(range, scratch) on them in parallel.
/// Each thread has a `Scratch` of its own.
template <class Scratch, class Body>
void for_each_range(Parallel& parallel, int64_t count, int64_t grain, const Body& body) {
  std::vector<Scratch> scratch(parallel.threads());
  const int64_t ranges = ceil_div(count, grain);
  const int64_t shares = std::min<int64_t>(ranges, int64_t{64} * parallel.threads());
  parallel.for_each(shares, [&](int64_t share, int thread) {
    const Range mine = even_part(ranges, shares, share);
    for (int64_t i = mine.begin; i < mine.end; ++i) {
      body(Range{i * grain, std::min(count, (i + 1) * grain)}, scratch[thread]);
    }
  });
}

}  // namespace kingpost
