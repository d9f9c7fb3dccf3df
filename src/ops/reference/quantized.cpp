// Each is the floating product of what its operands stand for. Where an error could tip a rounding,
// an honest kernel may take either code, and that element is left open by a step.
#include "ops/model_parts/quantized.h"

#include "base/dtype.h"
#include "base/shape.h"
#include "ops/reference/call.h"

namespace kingpost {
namespace {

/// A product estimates what it inherits from its lines' norms, as if every weight were typical. But
/// an open element is rare, and may meet the largest.
constexpr double rare_error_margin = 4;

/// An operand less its zeros, of which there is one for each run of `run` elements in turn.
class Centred {
 public:
  Centred(const ReferenceCall& call, int side, int64_t run)
      : type_{DType::f32, call.inputs[side].type.shape}, tensor_(element_count(type_.shape)) {
    const ReferenceOperand& given = call.inputs[side + 2];
    const int64_t count = given ? element_count(given.type.shape) : 1;
    EstimateBuffer zeros;
    zeros.make_room(count);
    if (given) given.read({0, count}, zeros);
    const auto centre = [&](Range range, EstimateBuffer& buffer) {
      call.inputs[side].read({range.begin, range.size()}, buffer);
      for (int64_t i = 0; i < range.size(); ++i) {
        const Estimate zero = zeros[count == 1 ? 0 : (range.begin + i) / run % count];
        buffer.values[i] -= zero.value;
        buffer.sigmas[i] = rare_error_margin * (buffer.sigmas[i] + zero.sigma);
      }
      tensor_.write_moved(range.begin, range.size(), buffer);
    };
    for_each_range<EstimateBuffer>(call.parallel, element_count(type_.shape), reference_chunk,
                                   centre);
  }

  ReferenceOperand operand() const {
    return ReferenceOperand{type_, nullptr, &tensor_}.unrounded();
  }
  bool is_exact() const {
    return std::all_of(tensor_.sigmas(), tensor_.sigmas() + element_count(type_.shape),
                       [](float sigma) { return sigma == 0; });
  }

 private:
  TensorType type_;
  ReferenceTensor tensor_;
};

void integer_reference(const Op& op, const Op& in_floats, int64_t run, ReferenceCall& call) {
  const Centred left(call, 0, 1);
  const Centred right(call, 1, run);
  ReferenceCall floats{call.parallel, {left.operand(), right.operand(), {}}, call.outputs};
  in_floats.reference(floats);
  if (!left.is_exact() || !right.is_exact()) return;
  const TensorType& type = op.outputs().front();
  const ReferenceTensor& sums = *call.outputs.front();
  for (int64_t i = 0; i < element_count(type.shape); ++i) {
    const double sum = sums.values()[i] =
        static_cast<double>(wrapped(truncated(sums.values()[i]), DType::i32));
    sums.sigmas()[i] = type.dtype == DType::f32 && std::abs(sum) > 0x1p24 ? least_sigma : 0;
  }
}

double with_operands(const Op& op, const Op& in_floats, int threads, int operands) {
  double bytes = in_floats.reference_scratch(threads);
  for (int i = 0; i < operands; ++i) {
    bytes +=
        static_cast<double>(element_count(op.input(i).shape)) * ReferenceTensor::bytes_per_element;
  }
  return bytes;
}

class DecodedWeights final : public Source {
 public:
  DecodedWeights(const CodedMatrix& matrix, const ReferenceCall& call)
      : Source({DType::f32, {matrix.rows, matrix.depth}}), matrix_(matrix), inputs_(call.inputs) {}

  void read(int64_t first, int64_t count, void* out) const override {
    const int64_t per_byte = 8 / matrix_.bits;
    const auto covering = [&](int input, int64_t each, double usual) {
      std::vector<double> values(ceil_div(first + count, each) - first / each, usual);
      if (inputs_[input]) {
        inputs_[input].read({first / each, std::ssize(values)}, values.data(), nullptr);
      }
      return values;
    };
    const int64_t group = matrix_.group();
    const std::vector<double> bytes = covering(1, per_byte, 0);
    const std::vector<double> scales = covering(2, group, 0);
    const std::vector<double> zeros = covering(3, group, matrix_.usual_zero());
    auto* values = static_cast<float*>(out);
    for (int64_t i = first, g = 0; i < first + count; ++g) {
      for (const int64_t end = std::min((i / group + 1) * group, first + count); i < end; ++i) {
        const int code = per_byte == 1
                             ? static_cast<int>(bytes[i - first])
                             : static_cast<int>(bytes[i / 2 - first / 2]) >> i % 2 * 4 & 15;
        *values++ = static_cast<float>((code - zeros[g]) * scales[g]);
      }
    }
  }

 private:
  const CodedMatrix& matrix_;
  const std::vector<ReferenceOperand>& inputs_;
};

/// `doubt` is the share of the greatest by which an element may be off, beside its own sigma.
void round_group(EstimateBuffer& x, int64_t count, bool rounds, double doubt) {
  double size = least_group_size;
  double size_sigma = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (std::abs(x.values[i]) > size) size_sigma = x.sigmas[i];
    size = std::isfinite(x.values[i] + size) ? std::max(size, std::abs(x.values[i])) : NAN;
  }
  const double step = size / 127;
  for (int64_t i = 0; i < count; ++i) {
    if (!rounds) {
      x.set(i, {x.values[i] + 0 * size, x.sigmas[i] + f32_roundoff * size});
      continue;
    }
    const double steps = x.values[i] / step;
    const double code = std::nearbyint(steps);
    const double moved = x.sigmas[i] + size_sigma * std::abs(steps) / 127;
    const double reach = (allowed_sigmas * moved + doubt * size) / step;
    const double open = 0.5 - std::abs(steps - code) <= reach ? rare_error_margin : 0;
    x.set(i, {code * step, moved + step * (open / allowed_sigmas + f32_roundoff * std::abs(code))});
  }
}

}  // namespace

void MatmulIntegerOp::reference(ReferenceCall& call) const {
  integer_reference(*this, *in_floats_, 1, call);
}

double MatmulIntegerOp::reference_scratch(int threads) const {
  return with_operands(*this, *in_floats_, threads, 2);
}

void ConvIntegerOp::reference(ReferenceCall& call) const {
  const Dims& w = input(1).shape;
  integer_reference(*this, *in_floats_, element_count(slice(w, 1, w.rank())), call);
}

double ConvIntegerOp::reference_scratch(int threads) const {
  return with_operands(*this, *in_floats_, threads, 2);
}

void MatmulQuantizedOp::reference(ReferenceCall& call) const {
  // The runs that measure a deep graph's bound hand on no sigmas, and would seldom tip a rounding.
  const double doubt = (call.inputs[0].source != nullptr ? 4 : 64) * f32_roundoff;
  const int64_t group = weights_.group();
  const ReferenceTensor x(rows_ * weights_.depth);
  for_each_range<EstimateBuffer>(
      call.parallel, rows_ * weights_.depth, group, [&](Range range, EstimateBuffer& buffer) {
        call.inputs[0].read({range.begin, group}, buffer);
        round_group(buffer, group, rounds_x_, doubt);
        x.write({range.begin, group}, buffer.values.data(), buffer.sigmas.data());
      });
  const DecodedWeights w(weights_, call);
  ReferenceCall floats{
      call.parallel, {{in_floats_->input(0), nullptr, &x}, {w.type(), &w}}, call.outputs};
  in_floats_->reference(floats);
  call.terms = floats.terms;
}

double MatmulQuantizedOp::reference_scratch(int threads) const {
  return with_operands(*this, *in_floats_, threads, 1);
}

}  // namespace kingpost
