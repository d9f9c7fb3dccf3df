// A depthwise ConvTranspose with one tap and no stride or padding only scales each channel, so it
// runs at the speed of a copy.
#include "backends/cpu/conv/problem.h"
#include "backends/cpu/kernels.h"

namespace kingpost::cpu {
namespace {

class ConvScale final : public CpuKernel {
 public:
  static Fit fit(const Task& task, const Cpu& /*cpu*/) {
    if (!ConvProblem::matches(task)) return Fit::none;
    const ConvProblem p(task);
    const bool aligned = std::ranges::all_of(p.axes, [](const ConvAxis& axis) {
      return axis.taps == 1 && axis.stride == 1 && axis.pad_begin == 0 && axis.in == axis.out;
    });
    return aligned && p.in_channels == 1 ? Fit::good : Fit::none;
  }

  ConvScale(const Task& task, Cpu& cpu)
      : CpuKernel(cpu),
        p_(task),
        epilogue_(routines_, task),
        total_(p_.batch * p_.groups * p_.out_channels * p_.out_pixels),
        items_(cpu.items_for(static_cast<double>(total_) / 4, total_)),
        stream_(epilogue_.empty() && cpu.should_stream(bytes_moved(task))) {}

  std::string describe() const override { return stream_ ? "one streaming pass" : "one pass"; }

  void enqueue(const Launch& launch) override {
    const Out y = Out{p_.y(launch).data, p_.x.dtype, stream_}.in_runs_of(p_.out_pixels);
    for_each(items_, [&](int64_t item, int) {
      const Range range = even_part(total_, items_, item, cache_line);
      for (int64_t position = range.begin; position < range.end;) {
        const int64_t plane = position / p_.out_pixels;
        const int64_t pixel = position % p_.out_pixels;
        const int64_t count =
            std::min(range.end - position,
                     std::min(p_.out_pixels - pixel, epilogue_.empty() ? total_ : 4096));
        const int64_t channel = plane % (p_.groups * p_.out_channels);
        float weight = 0;
        float bias = 0;
        routines_.convert(p_.w.in(launch) + channel, {&weight}, 1);
        p_.read_bias(routines_, launch, channel, 1, &bias);
        const In x = p_.x.in(launch) + (plane / p_.out_channels * p_.in_pixels + pixel);
        routines_.affine(x, weight, bias, y + position, count);
        epilogue_.apply(launch, position, count);
        position += count;
      }
      finish_streaming();
    });
  }

 private:
  ConvProblem p_;
  InPlaceEpilogue epilogue_;
  int64_t total_;
  int64_t items_;
  bool stream_;
};

}  // namespace

KernelEntry conv_scale_kernel() {
  return KernelEntry::of<ConvScale>("conv_transpose.scale", feature::reshapes);
}

}  // namespace kingpost::cpu
