// The references of reductions, scans and sorting.
#include "ops/primitives/reduce.h"

#include <numeric>

#include "base/dtype.h"
#include "base/shape.h"
#include "ops/arguments.h"
#include "ops/reference/reductions.h"
#include "ops/reference/walk.h"

namespace kingpost {
namespace {

struct LineScratch {
  /// The same elements, with and without the rounding to their type.
  EstimateBuffer stored, computed;
  EstimateBuffer results;
  std::vector<int64_t> order;
};

/// Calls body(line, scratch) with each line of x read, where x has `shape`.
template <class Body>
void for_each_line_of(ReferenceCall& call, const Dims& shape, const Dims& along, int64_t lines,
                      const Body& body) {
  const ReferenceOperand& x = call.inputs[0];
  const int64_t length = element_count(shape) / lines;
  const Walk walk = Walk::by_lines(shape, dense_strides(shape), along);
  const int64_t grain = ceil_div(reference_chunk, length + 1);
  for_each_range<LineScratch>(call.parallel, lines, grain, [&](Range range, LineScratch& scratch) {
    for (int64_t line = range.begin; line < range.end; ++line) {
      walk.read(x, {line * length, (line + 1) * length}, scratch.stored);
      if (x.computed != nullptr) {
        walk.read(x.unrounded(), {line * length, (line + 1) * length}, scratch.computed);
      } else {
        scratch.computed = scratch.stored;
      }
      body(line, scratch);
    }
  });
}

/// A sum or product, term by term.
class RunningTotal {
 public:
  RunningTotal(Reduction reduction, DType dtype)
      : multiplies_(reduction == Reduction::prod),
        is_whole_(is_integer(dtype)),
        total_{identity_of(reduction)} {}

  /// The errors with which terms were computed may all lean one way. Their roundings do not.
  void add(Estimate stored, Estimate computed) {
    if (++terms_ > error_terms_ && error_terms_ < longest_norm_run) {
      error_terms_ = std::min(terms_ + terms_ / 4, longest_norm_run);
      error_ = SumError(error_terms_);
    }
    leaning_ += computed.sigma;
    if (multiplies_) {
      total_ = total_ * stored;
    } else {
      total_.value += stored.value;
      squares_ += stored.value * stored.value;
      roundings_ += std::max(stored.sigma * stored.sigma - computed.sigma * computed.sigma, 0.0);
    }
    if (is_whole_) require_exact_integer(total_.value);
  }

  Estimate estimate() const {
    const double value = total_.value;
    if (is_whole_) return {value, leaning_ > 0 && multiplies_ ? unbounded_sigma : leaning_};
    const double sigma =
        multiplies_ ? total_.sigma : error_.sigma(value, squares_, roundings_) + leaning_;
    return {value, settled_sigma(value, sigma)};
  }

 private:
  bool multiplies_, is_whole_;
  Estimate total_;
  double squares_ = 0, roundings_ = 0, leaning_ = 0;
  int64_t terms_ = 0, error_terms_ = 0;
  SumError error_{0};
};

/// The first NaN, or else the first of the greatest or least.
int64_t extreme_place(const EstimateBuffer& line, int64_t length, double sign) {
  int64_t best = 0;
  for (int64_t i = 0; i < length && !std::isnan(line.values[best]); ++i) {
    if (std::isnan(line.values[i]) || sign * line.values[i] > sign * line.values[best]) best = i;
  }
  return best;
}

/// Whether their errors could put two elements the other way round.
bool may_swap(Estimate a, Estimate b) {
  const double distance = allowed_sigmas * (a.sigma + b.sigma);
  return distance > 0 && std::abs(a.value - b.value) <= distance;
}

void write_one(const ReferenceTensor& tensor, int64_t position, Estimate estimate) {
  tensor.values()[position] = estimate.value;
  tensor.sigmas()[position] = static_cast<float>(estimate.sigma);
}

}  // namespace

void ReduceOp::reference(ReferenceCall& call) const {
  const int64_t length = line_length();
  const auto total = [&](const LineScratch& line) {
    RunningTotal running(reduction_, outputs()[0].dtype);
    for (int64_t i = 0; i < length; ++i) running.add(line.stored[i], line.computed[i]);
    return running.estimate();
  };
  const auto extreme = [&](const EstimateBuffer& line) {
    const Estimate best = line[extreme_place(line, length, reduction_ == Reduction::max ? 1 : -1)];
    double sigma = best.sigma;
    for (int64_t i = 0; i < length; ++i) {
      if (may_swap(best, line[i])) sigma = std::max(sigma, line.sigmas[i]);
    }
    return Estimate{best.value, sigma};
  };
  const bool is_total = reduction_ == Reduction::sum || reduction_ == Reduction::prod;
  for_each_line_of(call, input(0).shape, axes(), element_count(reduced_shape()),
                   [&](int64_t index, const LineScratch& line) {
                     write_one(*call.outputs[0], index,
                               is_total ? total(line) : extreme(line.computed));
                   });
}

void ArgReduceOp::reference(ReferenceCall& call) const {
  for_each_line_of(
      call, input(0).shape, axes(), element_count(reduced_shape()),
      [&](int64_t index, const LineScratch& scratch) {
        const EstimateBuffer& line = scratch.stored;
        const int64_t best = extreme_place(line, line_length(), name() == "argmax" ? 1 : -1);
        int64_t furthest = 0;
        for (int64_t i = 0; i < line_length(); ++i) {
          if (may_swap(line[best], line[i])) {
            furthest = std::max(furthest, std::abs(i - best));
          }
        }
        write_one(
            *call.outputs[0], index,
            {static_cast<double>(best), static_cast<double>(furthest) / (allowed_sigmas - 1)});
      });
}

void CumulativeOp::reference(ReferenceCall& call) const {
  const TensorType& type = outputs()[0];
  const Dims along = named_axes({axis_}, type.shape);
  const Walk walk = Walk::by_lines(type.shape, dense_strides(type.shape), along);
  const int64_t length = type.shape[axis_];
  for_each_line_of(
      call, type.shape, along, element_count(type.shape) / length,
      [&](int64_t index, LineScratch& line) {
        RunningTotal running(reduction(), type.dtype);
        line.results.make_room(length);
        for (int64_t i = 0; i < length; ++i) {
          running.add(line.stored[i], line.computed[i]);
          line.results.set(i, running.estimate());
        }
        walk.write_moved(*call.outputs[0], {index * length, (index + 1) * length}, line.results);
      });
}

void TopKOp::reference(ReferenceCall& call) const {
  const Dims& shape = outputs()[0].shape;
  const Dims along = named_axes({axis_}, shape);
  const Walk walk = Walk::by_lines(shape, dense_strides(shape), along);
  const int64_t length = input(0).shape[axis_];
  const auto sort_line = [&](int64_t index, LineScratch& line) {
    std::vector<int64_t>& order = line.order;
    order.resize(length);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, [&](int64_t a, int64_t b) {
      const double first = line.stored.values[largest_ ? b : a];
      const double second = line.stored.values[largest_ ? a : b];
      return first < second || (std::isnan(second) && !std::isnan(first));
    });
    // Any element's error may be that of whichever takes its rank.
    const double computed = largest_of(line.computed.sigmas.data(), length);
    const double stored = largest_of(line.stored.sigmas.data(), length);
    const auto ranked = [&](int64_t i) { return Estimate{line.stored.values[order[i]], stored}; };
    const auto write = [&](const ReferenceTensor* tensor, const auto& estimate) {
      line.results.make_room(k());
      for (int64_t i = 0; i < k(); ++i) line.results.set(i, estimate(i));
      if (tensor != nullptr) {
        walk.write_moved(*tensor, {index * k(), (index + 1) * k()}, line.results);
      }
    };
    write(call.outputs[0], [&](int64_t i) { return Estimate{ranked(i).value, computed}; });
    write(call.outputs[1], [&](int64_t i) {
      const bool is_uncertain = (i > 0 && may_swap(ranked(i - 1), ranked(i))) ||
                                (i + 1 < length && may_swap(ranked(i), ranked(i + 1)));
      return Estimate{static_cast<double>(order[i]),
                      is_uncertain ? static_cast<double>(length) / allowed_sigmas : 0};
    });
  };
  for_each_line_of(call, input(0).shape, along, element_count(shape) / k(), sort_line);
}

}  // namespace kingpost
