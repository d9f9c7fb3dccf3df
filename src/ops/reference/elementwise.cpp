#include "ops/primitives/elementwise.h"

#include <array>

#include "base/dtype.h"
#include "base/shape.h"
#include "ops/reference/derived_estimates.h"
#include "ops/reference/vectorised.h"
#include "ops/reference/walk.h"

namespace kingpost {
namespace {

using ArgumentBuffers = std::array<EstimateBuffer, most_arguments>;
using Point = std::array<double, most_arguments>;
using ExactFunction = double (*)(const Point&);

/// A jump that an error may reach is then within the bound, and not just on it.
constexpr double jump_margin = 1.01;

template <class F>
double exact_at(const Point& x) {
  if constexpr (scalar::arity<F> == 1) return F::exact(x[0]);
  if constexpr (scalar::arity<F> == 2) return F::exact(x[0], x[1]);
  if constexpr (scalar::arity<F> == 3) return F::exact(x[0], x[1], x[2]);
}

/// How far the function is from `value` when one argument has moved by `distance`, or as far
/// towards that as the function is defined.
double change_at(ExactFunction exact, Point x, int argument, double distance, double value) {
  const double start = x[argument];
  const auto change = [&](double by) {
    x[argument] = start + by;
    return std::abs(exact(x) - value);
  };
  const double whole_way = change(distance);
  if (!std::isnan(whole_way)) return whole_way;
  double defined = 0;
  for (int halving = 0; halving < 64; ++halving) {
    const double middle = (defined + distance) / 2;
    (std::isnan(change(middle)) ? distance : defined) = middle;
  }
  return change(defined);
}

/// Each argument in turn goes to either end of its error. Where that is far, it stops on the way
/// too, since the function may have come back.
double inherited_sigma(ExactFunction exact, const Point& x, const Point& sigmas, double value,
                       bool is_whole) {
  constexpr std::array stops{1.0, -1.0, 0.62, -0.62, 0.27, -0.27};
  double total = 0;
  for (int i = 0; i < most_arguments; ++i) {
    if (sigmas[i] > 0x1p32 * (1 + std::abs(x[i]))) return unbounded_sigma;
    const double distance = allowed_sigmas * sigmas[i];
    double furthest = 0;
    for (const double stop : std::span(stops).first(distance > 0.01 ? 6 : distance > 0 ? 2 : 0)) {
      const double size = std::abs(stop) * distance;
      const double by = std::copysign(is_whole ? std::ceil(size) : size, stop);
      furthest = std::fmax(furthest, change_at(exact, x, i, by, value));
    }
    total += furthest;
  }
  return total * jump_margin / allowed_sigmas;
}

bool is_representable(double value, DType dtype) {
  std::array<char, sizeof(int64_t)> stored{};
  const auto narrow = static_cast<float>(value);
  double back = 0;
  from_floats(&narrow, 1, dtype, stored.data());
  to_doubles(stored.data(), dtype, 1, &back);
  return back == value;
}

/// The estimate as a tensor of that type holds it.
Estimate stored_estimate(Estimate x, DType dtype, bool is_whole) {
  if (is_float(dtype)) {
    const bool is_exact = x.sigma == 0 && is_representable(x.value, dtype);
    return {x.value, is_exact ? 0 : settled_sigma(x.value, x.sigma)};
  }
  const double distance = allowed_sigmas * x.sigma;
  const double one_step = jump_margin / allowed_sigmas;
  if (dtype == DType::boolean) {
    return {x.value != 0 ? 1.0 : 0.0, distance > 0 && std::abs(x.value) <= distance ? one_step : 0};
  }
  // A division of integers by zero gives 0.
  if (is_whole && !std::isfinite(x.value)) return {};
  if (is_whole || dtype == DType::i64) require_exact_integer(std::isnan(x.value) ? 0 : x.value);
  const auto kept = [&](double value) {
    return static_cast<double>(wrapped(truncated(value), dtype));
  };
  const double steps = std::trunc(x.value + distance) - std::trunc(x.value - distance);
  const bool may_wrap =
      kept(x.value + distance) - kept(x.value - distance) != steps && distance > 0;
  return {kept(x.value), may_wrap ? unbounded_sigma : steps > 0 ? steps * one_step : 0};
}

/// The rule for any function: its traits give its own error, and trying it gives what it inherits.
void estimate_by_trying(const ElementwiseOp& op, ExactFunction exact, ArgumentBuffers& arguments,
                        int64_t count) {
  const FunctionTraits& traits = traits_of(op.function());
  const bool is_whole = !is_float(op.common_type());
  const DType dtype = op.outputs()[0].dtype;
  const int arity = arity_of(op.function());
  const bool is_remainder =
      op.function() == function_of<scalar::Fmod> || op.function() == function_of<scalar::Remainder>;
  const double per_ulp = is_whole ? 0 : 2 * f32_roundoff / allowed_sigmas;
  for (int64_t i = 0; i < count; ++i) {
    Point x{};
    Point sigmas{};
    for (int a = 0; a < arity; ++a) {
      x[a] = arguments[a].values[i];
      const double own = std::isfinite(x[a]) ? traits.argument_ulps * per_ulp * std::abs(x[a]) : 0;
      sigmas[a] = arguments[a].sigmas[i] + own;
    }
    Estimate y{exact(x)};
    if (traits.typing == Typing::comparison) {
      const double distance = allowed_sigmas * (sigmas[0] + sigmas[1]);
      y.sigma = distance > 0 && std::abs(x[0] - x[1]) <= distance ? 1 : 0;
    } else if (traits.typing == Typing::bitwise && dtype != DType::boolean) {
      y.sigma = sigmas[0] + sigmas[1] > 0 ? unbounded_sigma : 0;
    } else if (is_whole && is_remainder && sigmas[0] + sigmas[1] > 0) {
      // It may be the same wherever it is tried, and different in between.
      y.sigma = 2 * (std::abs(x[1]) / allowed_sigmas + sigmas[1]);
    } else if (std::isfinite(y.value)) {
      y.sigma =
          inherited_sigma(exact, x, sigmas, y.value, is_whole) +
          per_ulp * (traits.ulps * std::max(std::abs(y.value), least_sigma) + traits.absolute_ulps);
    }
    arguments[0].set(i, stored_estimate(y, dtype, is_whole));
  }
}

/// The relative error that a number picks up as the first of `terms` terms of a sum.
double first_term_error(int64_t terms) {
  return f32_roundoff / 2 * std::sqrt(static_cast<double>(terms));
}

template <class F>
constexpr bool is_sum = std::is_same_v<F, scalar::Add> || std::is_same_v<F, scalar::Sub> ||
                        std::is_same_v<F, scalar::Axpy>;

/// Replaces the first argument by the results. Returns false if F has no derived estimate.
template <class F>
bool estimate_as_derived(const ElementwiseOp& op, const ReferenceCall& call,
                         ArgumentBuffers& arguments, int64_t count) {
  EstimateBuffer& a = arguments[0];
  const EstimateBuffer& b = arguments[1];
  const auto for_all = [&](auto estimate) {
    vectorised([&] {
      for (int64_t i = 0; i < count; ++i) a.set(i, estimate(i));
    });
    return true;
  };
  if constexpr (is_sum<F>) {
    const double a_error = first_term_error(call.inputs.back().terms);
    const double b_error = first_term_error(call.inputs.front().terms);
    const Estimate alpha = maybe_stored({op.parameters().empty() ? 1 : op.parameters()[0]},
                                        precision_of(op.outputs()[0].dtype));
    return for_all([&](int64_t i) {
      const Estimate x = std::is_same_v<F, scalar::Axpy> ? alpha * a[i] : a[i];
      const Estimate y = b[i];
      return rounded(std::is_same_v<F, scalar::Sub> ? x.value - y.value : x.value + y.value,
                     x.sigma + y.sigma + a_error * std::abs(x.value) + b_error * std::abs(y.value));
    });
  } else if constexpr (std::is_same_v<F, scalar::Copy>) {
    // A conversion is never skipped, so what is surely too large for it becomes an infinity.
    const Precision precision = precision_of(op.outputs()[0].dtype);
    const double limit = precision.largest * (1 + precision.roundoff / 2);
    return for_all([&](int64_t i) {
      const bool overflows = std::abs(a.values[i]) - allowed_sigmas * a.sigmas[i] > limit;
      return Estimate{overflows ? a.values[i] * infinite : a.values[i], a.sigmas[i]};
    });
  } else if constexpr (requires { derived_estimate(F(), a[0]); }) {
    return for_all([&](int64_t i) { return derived_estimate(F(), a[i]); });
  } else if constexpr (requires { derived_estimate(F(), a[0], b[0]); }) {
    return for_all([&](int64_t i) { return derived_estimate(F(), a[i], b[i]); });
  } else {
    return false;
  }
}

/// An integer that meets floats is first rounded to f32, or even to the result's type.
void allow_conversion(EstimateBuffer& buffer, int64_t count, DType dtype) {
  for (int64_t i = 0; i < count; ++i) {
    if (is_representable(buffer.values[i], dtype)) continue;
    buffer.set(i, maybe_stored(buffer[i], precision_of(dtype)));
  }
}

}  // namespace

void ElementwiseOp::reference(ReferenceCall& call) const {
  const TensorType& type = outputs()[0];
  const bool is_copy = function_ == function_of<scalar::Copy>;
  const bool moves =
      function_ == function_of<scalar::Relu> || (is_copy && type.dtype == input(0).dtype);
  const bool is_real = is_float(common_type_) && is_float(type.dtype);
  std::vector<std::pair<ReferenceOperand, Walk>> operands;
  for (const ReferenceOperand& operand : call.inputs) {
    if (!operand) continue;
    operands.emplace_back(moves ? operand.unrounded() : operand,
                          Walk::broadcast(operand.type.shape, type.shape));
  }
  for_each_range<ArgumentBuffers>(
      call.parallel, element_count(type.shape), reference_chunk, [&](Range range, auto& buffers) {
        const int64_t count = range.size();
        auto buffer = buffers.begin();
        for (const auto& [operand, walk] : operands) {
          walk.read(operand, range, *buffer);
          if (is_float(common_type_) && is_integer(operand.type.dtype)) {
            allow_conversion(*buffer, count, common_type_);
          }
          ++buffer;
        }
        for (const double parameter : parameters_) {
          buffer->values.assign(count, parameter);
          buffer++->sigmas.assign(count, f32_roundoff / 4 * std::abs(parameter));
        }
        bool is_derived = false;
        ExactFunction exact = nullptr;
        with_function(function_, [&]<class F>(F /*function*/) {
          is_derived = is_real && estimate_as_derived<F>(*this, call, buffers, count);
          exact = exact_at<F>;
        });
        if (!is_derived) estimate_by_trying(*this, exact, buffers, count);
        const EstimateBuffer& y = buffers[0];
        if (is_derived && !moves) {
          call.outputs[0]->write({range.begin, count}, y.values.data(), y.sigmas.data());
        } else {
          call.outputs[0]->write_moved(range.begin, count, y);
        }
      });
  with_function(function_, [&]<class F>(F /*function*/) {
    if (is_sum<F> || is_copy) {
      call.terms = std::max(operands.front().first.terms, operands.back().first.terms);
    }
  });
}

}  // namespace kingpost
