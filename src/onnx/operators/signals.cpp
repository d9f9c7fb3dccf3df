// Fourier transforms, as products with a table, and their windows.
#include <cmath>
#include <numbers>

#include "onnx/known.h"
#include "onnx/operators/shapes.h"

namespace kingpost::onnx {
namespace {

struct Transform {
  int64_t length;
  /// How many of the frequencies or times are given, and wanted.
  int64_t given, wanted;
  bool is_inverse = false;
  /// Whether the input is half of a real signal's spectrum.
  bool gives_real = false;
};

/// The cosine and sine of k/n of a turn, which are exact at each quarter.
std::pair<double, double> turn(int64_t k, int64_t n) {
  const double angle = 2 * std::numbers::pi * static_cast<double>(k) / static_cast<double>(n);
  if (4 * k % n != 0) return {std::cos(angle), std::sin(angle)};
  return {std::round(std::cos(angle)), std::round(std::sin(angle))};
}

/// PyTorch exports a phase as atan(imaginary / real), with −π unless the imaginary part is above
/// zero. So a zero there becomes a tiny number, which gives atan2's +π, and never a NaN.
Value with_defined_phases(const NodeCall& call, const Value& spectrum) {
  const Value is_imaginary = equal(call.counting(2), 1);
  return where(logical_and(is_imaginary, equal(spectrum, 0)), 0x1p-100, spectrum);
}

/// x is [..., given, 1 or 2], for real or complex numbers.
Value transformed(const NodeCall& call, const Value& x, const Transform& kind) {
  const int64_t parts = size_of(x, -1);
  if (parts != 1 && parts != 2) reject("the last axis must be 1 or 2, not {}", parts);
  const int64_t out_parts = kind.gives_real ? 1 : 2;
  const Dims shape{kind.given * parts, checked_mul(kind.wanted, out_parts)};
  std::vector<double> table(table_size(shape));
  for (int64_t j = 0; j < kind.given; ++j) {
    double gain = kind.is_inverse ? 1 / static_cast<double>(kind.length) : 1;
    if (kind.gives_real && j != 0 && 2 * j != kind.length) gain *= 2;
    for (int64_t k = 0; k < kind.wanted; ++k) {
      const auto [cosine, sine] = turn(j * k % kind.length, kind.length);
      const double across = kind.is_inverse ? sine : -sine;
      const std::array<std::array<double, 2>, 2> factor{{{cosine, across}, {-across, cosine}}};
      for (int64_t p = 0; p < parts * out_parts; ++p) {
        table[(j * parts + p / out_parts) * shape[1] + k * out_parts + p % out_parts] =
            gain * factor.at(p / out_parts).at(p % out_parts);
      }
    }
  }
  const Dims batch = slice(shape_of(x), 0, rank_of(x) - 2);
  const Value y = matmul(reshape(x, {element_count(batch), shape[0]}),
                         call.constant(known_reals({DType::f32, shape}, table)));
  const Value result = reshape(y, joined(batch, {kind.wanted, out_parts}));
  return kind.is_inverse ? result : with_defined_phases(call, result);
}

Value dft(NodeCall& call) {
  require_rank(call[0], 2);
  const int axis = checked_axis(
      call.has(2) ? call.whole(2) : call.integer("axis", call.opset() < 20 ? 1 : -2), call.shape());
  if (axis == call.rank() - 1) reject("the last axis holds the parts of a number");
  const bool is_inverse = call.flag("inverse");
  const bool gives_real = is_inverse && call.flag("onesided");
  const int64_t size = call.shape()[axis];
  const int64_t length = require_positive("dft_length", call.has(1)  ? call.whole(1)
                                                        : gives_real ? 2 * (size - 1)
                                                                     : size);
  const int64_t half = length / 2 + 1;
  const Transform kind{length, std::min(size, gives_real ? half : length),
                       call.flag("onesided") && !is_inverse ? half : length, is_inverse,
                       gives_real};
  return moved(transformed(call, moved(part_of(call[0], axis, 0, kind.given), axis, -2), kind), -2,
               axis);
}

Value stft(NodeCall& call) {
  require_rank(call[0], 2, 3);
  const Value signal = call.rank() == 2 ? expand_dims(call[0], 2) : call[0];
  const int64_t step = require_positive("frame_step", call.whole(1));
  const int64_t length = call.has(3)   ? call.whole(3)
                         : call.has(2) ? size_of(call[2], 0)
                                       : size_of(signal, 1);
  Value frames = slice(sliding_window_view(signal, {length}, 1), {0}, {INT64_MAX}, {1}, {step});
  if (call.has(2)) frames = frames * call[2];
  return transformed(call, moved(frames, 3, 2),
                     {length, length, call.flag("onesided", true) ? length / 2 + 1 : length});
}

/// a − b·cos θ + c·cos 2θ
Translator cosine_window(std::string_view name, double a, double b, double c) {
  return {fmt::format("{}Window(size; output_datatype, periodic)", name), [=](NodeCall& call) {
            const Dims shape{call.whole(0)};
            const int64_t period =
                std::max<int64_t>(table_size(shape) - (call.flag("periodic", true) ? 0 : 1), 1);
            std::vector<double> window;
            for (int64_t i = 0; i < shape[0]; ++i) {
              window.push_back(a - b * turn(i, period).first + c * turn(2 * i, period).first);
            }
            return call.constant(
                known_reals({call.named_type("output_datatype", DType::f32), shape}, window));
          }};
}

}  // namespace

Translators signal_translators() {
  return {
      {"DFT(input, dft_length?, axis?; axis, inverse, onesided)", dft},
      {"STFT(signal, frame_step, window?, frame_length?; onesided)", stft},
      cosine_window("Hann", 0.5, 0.5, 0),
      cosine_window("Hamming", 25.0 / 46, 21.0 / 46, 0),
      cosine_window("Blackman", 0.42, 0.5, 0.08),
  };
}

}  // namespace kingpost::onnx
