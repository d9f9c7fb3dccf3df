// For each tap, the inputs that it lands on times its weights, summed over the channels as a matrix
// product. The inputs are first turned so that a pixel's channels follow each other.
#include "ops/primitives/conv.h"

#include "base/shape.h"
#include "ops/reference/conv_sums.h"

namespace kingpost {
namespace {

constexpr int64_t window_block = 96;
/// The inputs that are turned at once, unless one image has more.
constexpr int64_t turned_elements = 1 << 21;

int64_t window_terms(const ConvGeometry& g) {
  int64_t terms = g.in_channels;
  for (const ConvAxis& axis : g.axes) terms *= std::min(axis.in, axis.taps);
  return terms;
}

/// An *image* is one group of one entry of the batch.
class WindowReference {
 public:
  WindowReference(const ConvGeometry& g, const ReferenceCall& call) : g_(g), call_(call) {}

  void run() {
    const int64_t images = g_.batch * g_.groups;
    const int64_t at_once = std::max<int64_t>(turned_elements / (in_pixels_ * depth_ + 1), 1);
    const int64_t blocks = ceil_div(out_pixels_, window_block);
    if (depth_ > 0) load_weights();
    for (first_image_ = 0; first_image_ < images; first_image_ += at_once) {
      const int64_t count = std::min(at_once, images - first_image_);
      if (depth_ > 0) load_images(count);
      for_each_range<Scratch>(call_.parallel, count * blocks, 1, [&](Range task, Scratch& scratch) {
        compute(task.begin / blocks, even_part(out_pixels_, blocks, task.begin % blocks), scratch);
      });
    }
  }

 private:
  struct Tap {
    PackedColumns weights;
    std::vector<LineNorms> norms;
  };
  struct Scratch {
    Lines lines;
    std::vector<double> rows, products;
    /// Each is an output's place in the block, and an input's among those that are turned.
    std::vector<std::pair<int64_t, int64_t>> contacts;
    std::vector<ConvSums> sums;
    EstimateBuffer result;
  };

  void load_weights() {
    const int64_t outputs = g_.out_channels;
    weights_.resize(g_.groups * taps_);
    for_each_range<Scratch>(call_.parallel, g_.groups, 1, [&](Range group, Scratch& s) {
      Tap* taps = &weights_[group.begin * taps_];
      s.rows.resize(taps_ * outputs * depth_);
      for (int64_t m = 0; m < outputs; ++m) {
        std::vector<LineSums> sums(taps_);
        const int64_t first = (group.begin * outputs + m) * depth_ * taps_;
        s.lines.load(call_.inputs[1], {first, taps_, depth_, 1, taps_}, sums.data());
        for (int64_t tap = 0; tap < taps_; ++tap) {
          std::copy_n(s.lines.rows().row(tap), depth_, &s.rows[(tap * outputs + m) * depth_]);
          taps[tap].norms.push_back(sums[tap].norms(depth_));
        }
      }
      for (int64_t tap = 0; tap < taps_; ++tap) {
        taps[tap].weights.pack({&s.rows[tap * outputs * depth_], depth_}, outputs, depth_);
      }
    });
  }

  void load_images(int64_t images) {
    pixels_.resize(images * in_pixels_ * depth_);
    pixel_norms_.resize(images * in_pixels_);
    const int64_t blocks = ceil_div(in_pixels_, 256);
    for_each_range<Lines>(call_.parallel, images * blocks, 1, [&](Range task, Lines& lines) {
      const int64_t image = task.begin / blocks;
      const Range part = even_part(in_pixels_, blocks, task.begin % blocks);
      std::vector<LineSums> sums(part.size());
      const int64_t first = (first_image_ + image) * depth_ * in_pixels_ + part.begin;
      lines.load(call_.inputs[0], {first, part.size(), depth_, 1, in_pixels_}, sums.data());
      for (int64_t i = 0; i < part.size(); ++i) {
        const int64_t pixel = image * in_pixels_ + part.begin + i;
        std::copy_n(lines.rows().row(i), depth_, &pixels_[pixel * depth_]);
        pixel_norms_[pixel] = sums[i].norms(depth_);
      }
    });
  }

  void find_contacts(int64_t image, Range outputs, int64_t tap, Scratch& s) const {
    const auto& [z, y, x] = g_.axes;
    const auto landing = [](const ConvAxis& axis, int64_t o, int64_t t) {
      const int64_t i = o * axis.stride + t * axis.dilation - axis.pad_begin;
      return i < axis.in ? i : -1;
    };
    s.contacts.clear();
    for (int64_t line = outputs.begin / x.out; line * x.out < outputs.end; ++line) {
      const int64_t in_z = landing(z, line / y.out, tap / x.taps / y.taps);
      const int64_t in_y = landing(y, line % y.out, tap / x.taps % y.taps);
      if (in_z < 0 || in_y < 0) continue;
      const int64_t start = line * x.out - outputs.begin;
      const int64_t x_tap = tap % x.taps;
      for (int64_t o = std::max<int64_t>(-start, 0); o < std::min(x.out, outputs.size() - start);
           ++o) {
        const int64_t in_x = landing(x, o, x_tap);
        if (in_x < 0) continue;
        s.contacts.emplace_back(start + o, ((image * z.in + in_z) * y.in + in_y) * x.in + in_x);
      }
    }
  }

  void compute(int64_t image, Range outputs, Scratch& s) const {
    const int64_t width = g_.out_channels;
    const int64_t group = (first_image_ + image) % g_.groups;
    s.sums.assign(outputs.size() * width, {});
    for (int64_t index = 0; index < taps_ && depth_ > 0; ++index) {
      const Tap& tap = weights_[group * taps_ + index];
      find_contacts(image, outputs, index, s);
      const int64_t count = std::ssize(s.contacts);
      s.rows.resize(count * depth_);
      s.products.assign(count * width, 0);
      for (int64_t i = 0; i < count; ++i) {
        std::copy_n(&pixels_[s.contacts[i].second * depth_], depth_, &s.rows[i * depth_]);
      }
      tap.weights.multiply_add({s.rows.data(), depth_}, count, {s.products.data(), width});
      for (int64_t i = 0; i < count; ++i) {
        const auto [output, input] = s.contacts[i];
        for (int64_t m = 0; m < width; ++m) {
          s.sums[output * width + m].add(s.products[i * width + m], dot_, tap.norms[m],
                                         pixel_norms_[input]);
        }
      }
    }
    for (int64_t m = 0; m < width; ++m) {
      const int64_t first = ((first_image_ + image) * width + m) * out_pixels_ + outputs.begin;
      write_conv_sums(call_, group * width + m, window_terms(g_), &s.sums[m], width,
                      {first, outputs.size()}, s.result);
    }
  }

  const ConvGeometry& g_;
  const ReferenceCall& call_;
  int64_t depth_ = g_.in_channels;
  int64_t in_pixels_ = g_.volume(&ConvAxis::in);
  int64_t out_pixels_ = g_.volume(&ConvAxis::out);
  int64_t taps_ = g_.volume(&ConvAxis::taps);
  DotEstimator dot_{depth_};
  std::vector<Tap> weights_;  ///< By group and tap.
  int64_t first_image_ = 0;
  std::vector<double> pixels_;
  std::vector<LineNorms> pixel_norms_;
};

}  // namespace

void ConvOp::reference(ReferenceCall& call) const {
  WindowReference(geometry_, call).run();
  call.terms = window_terms(geometry_);
}

double ConvOp::reference_scratch(int threads) const {
  const ConvGeometry& g = geometry_;
  const auto depth = static_cast<double>(g.in_channels);
  const auto width = static_cast<double>(g.out_channels + 16);
  const auto taps = static_cast<double>(g.groups) * static_cast<double>(g.volume(&ConvAxis::taps));
  const auto image = static_cast<double>(g.volume(&ConvAxis::in));
  const double pixels = std::min(static_cast<double>(g.batch * g.groups) * image,
                                 std::max(image, turned_elements / (depth + 1)));
  return taps * width * (16 * depth + 32) + pixels * (8 * depth + 32) +
         threads * (32 * width * window_block + 5000 * depth);
}

}  // namespace kingpost
