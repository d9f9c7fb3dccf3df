// Each window of each plane, taken literally.
#include "ops/primitives/pool.h"

#include "base/shape.h"
#include "ops/reference/call.h"

namespace kingpost {
namespace {

struct PoolScratch {
  EstimateBuffer plane, row;
};

/// Calls visit(element) on the window at a position.
template <class Visit>
void visit_window(const ConvGeometry& g, const EstimateBuffer& plane,
                  const std::array<int64_t, 3>& at, Visit visit) {
  std::array<Range, 3> taps;
  for (int i = 0; i < 3; ++i) taps[i] = g.axes[i].taps_within(at[i], {0, g.axes[i].in});
  const auto place = [&](int i, int64_t outer, int64_t tap) {
    const ConvAxis& axis = g.axes[i];
    return outer * axis.in + at[i] * axis.stride + tap * axis.dilation - axis.pad_begin;
  };
  for (int64_t z = taps[0].begin; z < taps[0].end; ++z) {
    for (int64_t y = taps[1].begin; y < taps[1].end; ++y) {
      const int64_t line = place(1, place(0, 0, z), y);
      for (int64_t x = taps[2].begin; x < taps[2].end; ++x) visit(plane[place(2, line, x)]);
    }
  }
}

/// Any element that its error could lift to the top may pass that error on.
Estimate window_maximum(const ConvGeometry& g, const EstimateBuffer& plane,
                        const std::array<int64_t, 3>& at) {
  Estimate top{-infinite, 0};
  visit_window(g, plane, at, [&](Estimate x) {
    if (x.value > top.value || std::isnan(x.value)) top = x;
  });
  const double lowest = top.value - allowed_sigmas * top.sigma;
  visit_window(g, plane, at, [&](Estimate x) {
    if (x.value + allowed_sigmas * x.sigma >= lowest) top.sigma = std::max(top.sigma, x.sigma);
  });
  return top;
}

Estimate window_average(const PoolOp& op, const EstimateBuffer& plane,
                        const std::array<int64_t, 3>& at) {
  double divisor = 1;
  for (int i = 0; i < 3; ++i) {
    divisor *=
        static_cast<double>(op.geometry().axes[i].taps_within(at[i], op.counted()[i]).size());
  }
  Estimate total;
  double sizes = 0;
  double terms = 0;
  visit_window(op.geometry(), plane, at, [&](Estimate x) {
    total = {total.value + x.value, total.sigma + x.sigma};
    sizes += std::abs(x.value);
    ++terms;
  });
  // Each partial sum is at most the sum of the sizes, and their roundings are independent.
  total.sigma += f32_roundoff / 2 * std::sqrt(terms) * sizes;
  return total / Estimate{divisor, 0};
}

}  // namespace

void PoolOp::reference(ReferenceCall& call) const {
  const ConvGeometry& g = geometry_;
  const int64_t in_pixels = g.volume(&ConvAxis::in);
  const int64_t height = g.axes[1].out;
  const int64_t width = g.axes[2].out;
  const int64_t lines = g.axes[0].out * height;
  const ReferenceOperand x = averages() ? call.inputs[0] : call.inputs[0].unrounded();
  for_each_range<PoolScratch>(call.parallel, g.batch * g.groups, 1, [&](Range plane, auto& s) {
    x.read({plane.begin * in_pixels, in_pixels}, s.plane);
    s.row.make_room(width);
    for (int64_t line = 0; line < lines; ++line) {
      for (int64_t i = 0; i < width; ++i) {
        const std::array at{line / height, line % height, i};
        s.row.set(i,
                  averages() ? window_average(*this, s.plane, at) : window_maximum(g, s.plane, at));
      }
      const int64_t first = (plane.begin * lines + line) * width;
      if (averages()) {
        call.outputs[0]->write({first, width}, s.row.values.data(), s.row.sigmas.data());
      } else {
        call.outputs[0]->write_moved(first, width, s.row);
      }
    }
  });
}

double PoolOp::reference_scratch(int threads) const {
  return 16.0 * threads * static_cast<double>(geometry_.volume(&ConvAxis::in));
}

}  // namespace kingpost
