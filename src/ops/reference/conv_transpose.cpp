// The definition, taken literally: every input pixel times every tap, summed over the channels as
// a matrix product and added to the output where it lands. Each task owns some output channels.
#include "ops/primitives/conv_transpose.h"

#include <numeric>

#include "base/shape.h"
#include "ops/reference/conv_sums.h"

namespace kingpost {
namespace {

constexpr int64_t conv_pixel_block = 256;
/// A task takes enough taps to pay for reading the input again, unless its sums would be huge.
constexpr int64_t conv_row_block = 512;
constexpr int64_t conv_sum_block = 1 << 19;

struct ConvScratch {
  Lines weights, pixels;
  PackedColumns packed;
  std::vector<LineNorms> weight_norms, pixel_norms;
  std::vector<double> products;
  std::vector<ConvSums> sums;
  EstimateBuffer result;
};

/// The most products that any one output sums.
int64_t conv_terms(const ConvGeometry& g) {
  int64_t terms = g.in_channels;
  for (const ConvAxis& axis : g.axes) {
    const int64_t period = axis.stride / std::gcd(axis.stride, axis.dilation);
    terms *= std::min(axis.in, ceil_div(axis.taps, period));
  }
  return terms;
}

class ConvReference {
 public:
  ConvReference(const ConvGeometry& g, const ReferenceCall& call) : g_(g), call_(call) {
    for (const ConvAxis& axis : g.axes) {
      in_pixels_ *= axis.in;
      out_pixels_ *= axis.out;
      taps_ *= axis.taps;
    }
  }

  void run() const {
    const int64_t most =
        std::max<int64_t>(std::min(conv_row_block / taps_, conv_sum_block / out_pixels_), 1);
    const int64_t images = g_.batch * g_.groups;
    const int64_t parts = std::clamp(ceil_div(call_.parallel.threads(), images),
                                     ceil_div(g_.out_channels, most), g_.out_channels);
    for_each_range<ConvScratch>(call_.parallel, images * parts, 1, [&](Range task, auto& scratch) {
      const Range channels = even_part(g_.out_channels, parts, task.begin % parts);
      gather(task.begin / parts, channels, scratch);
      finish(task.begin / parts, channels, scratch);
    });
  }

 private:
  /// `image` counts the groups of every batch entry.
  void gather(int64_t image, Range channels, ConvScratch& s) const {
    const int64_t depth = g_.in_channels;
    const int64_t rows = channels.size() * taps_;
    const int64_t w_step = g_.out_channels * taps_;
    std::vector<LineSums> sums(rows);
    s.weights.load(
        call_.inputs[1],
        {image % g_.groups * depth * w_step + channels.begin * taps_, rows, depth, 1, w_step},
        sums.data());
    s.weight_norms = norms_of(sums, depth);
    s.sums.assign(channels.size() * out_pixels_, {});

    for (int64_t first = 0; first < in_pixels_ && depth > 0; first += conv_pixel_block) {
      const int64_t count = std::min(conv_pixel_block, in_pixels_ - first);
      sums.assign(count, {});
      s.pixels.load(call_.inputs[0],
                    {image * depth * in_pixels_ + first, count, depth, 1, in_pixels_}, sums.data());
      s.pixel_norms = norms_of(sums, depth);
      s.packed.pack(s.pixels);
      s.products.assign(rows * count, 0);
      s.packed.multiply_add(s.weights.rows(), rows, {s.products.data(), count});
      for (int64_t row = 0; row < rows; ++row) scatter(row, {first, first + count}, s);
    }
  }

  /// Adds the products of one channel's tap with some input pixels to the outputs they land on.
  void scatter(int64_t row, Range pixels, ConvScratch& s) const {
    const auto& [z, y, x] = g_.axes;
    const int64_t tap = row % taps_;
    const auto landing = [](const ConvAxis& axis, int64_t i, int64_t t) {
      return i * axis.stride + t * axis.dilation - axis.pad_begin;
    };
    const Range inside = landing_inputs(x, tap % x.taps);
    const int64_t x_shift = landing(x, 0, tap % x.taps);
    const LineNorms weight = s.weight_norms[row];
    const double* products = &s.products[row * pixels.size()];
    for (int64_t line = pixels.begin / x.in; line * x.in < pixels.end; ++line) {
      const int64_t out_z = landing(z, line / y.in, tap / x.taps / y.taps);
      const int64_t out_y = landing(y, line % y.in, tap / x.taps % y.taps);
      if (out_z < 0 || out_z >= z.out || out_y < 0 || out_y >= y.out) continue;
      ConvSums* out = &s.sums[row / taps_ * out_pixels_ + (out_z * y.out + out_y) * x.out];
      const int64_t start = line * x.in - pixels.begin;
      const int64_t end = std::min(inside.end, pixels.size() - start);
      for (int64_t i = std::max(inside.begin, -start); i < end; ++i) {
        out[i * x.stride + x_shift].add(products[start + i], dot_, weight,
                                        s.pixel_norms[start + i]);
      }
    }
  }

  void finish(int64_t image, Range channels, ConvScratch& s) const {
    for (int64_t m = channels.begin; m < channels.end; ++m) {
      write_conv_sums(call_, image % g_.groups * g_.out_channels + m, conv_terms(g_),
                      &s.sums[(m - channels.begin) * out_pixels_], 1,
                      {(image * g_.out_channels + m) * out_pixels_, out_pixels_}, s.result);
    }
  }

  const ConvGeometry& g_;
  const ReferenceCall& call_;
  DotEstimator dot_{g_.in_channels};
  int64_t in_pixels_ = 1;
  int64_t out_pixels_ = 1;
  int64_t taps_ = 1;
};

}  // namespace

void ConvTransposeOp::reference(ReferenceCall& call) const {
  ConvReference(geometry_, call).run();
  call.terms = conv_terms(geometry_);
}

double ConvTransposeOp::reference_scratch(int threads) const {
  const Dims& y = outputs()[0].shape;
  const Dims& w = input(1).shape;
  const auto pixels = static_cast<double>(element_count(slice(y, 2, y.rank())));
  const auto rows =
      std::max(static_cast<double>(element_count(slice(w, 2, w.rank()))), 1.0 * conv_row_block);
  const auto depth = static_cast<double>(geometry_.in_channels);
  const auto busy = static_cast<double>(std::min<int64_t>(threads, y[0] * y[1]));
  return busy * (40 * std::max(pixels, 1.0 * conv_sum_block) +
                 24 * depth * (rows + conv_pixel_block) + 8 * rows * conv_pixel_block);
}

}  // namespace kingpost
