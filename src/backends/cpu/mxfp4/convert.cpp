// Quantising to MXFP4 and back, in one pass over the blocks.
#include "backends/cpu/kernels.h"
#include "backends/cpu/mxfp4/operand.h"
#include "base/error.h"
#include "base/shape.h"
#include "ops/model_parts/mxfp4.h"

namespace kingpost::cpu {
namespace {

class BlockPass : public CpuKernel {
 public:
  std::string describe() const override {
    return fmt::format("{} blocks in {} items", blocks_, items_);
  }

  void enqueue(const Launch& launch) final {
    for_each(items_, [&](int64_t item, int thread) {
      run(launch, thread, even_part(blocks_, items_, item, cache_line));
    });
  }

 protected:
  BlockPass(Cpu& cpu, const TensorType& floats, double cycles_each)
      : CpuKernel(cpu),
        blocks_(element_count(floats.shape) / mxfp4_block),
        items_(cpu.items_for(cycles_each * static_cast<double>(blocks_),
                             ceil_div(blocks_, cache_line))) {}

  virtual void run(const Launch& launch, int thread, Range blocks) const = 0;

  int64_t blocks_;

 private:
  int64_t items_;
};

class QuantizeMxfp4 final : public BlockPass {
 public:
  static Fit fit(const Task& task, const Cpu& /*cpu*/) {
    return fit_if_plain_and_dense<QuantizeMxfp4Op>(task);
  }

  QuantizeMxfp4(const Task& task, Cpu& cpu)
      : BlockPass(cpu, task.input(0).type, 30),
        x_(input_slot(task, 0)),
        stores_codes_(task.outputs[0].has_value()),
        stores_scales_(task.outputs[1].has_value()),
        unwanted_(thread_areas(piece * Mxfp4Rows::block_bytes / 4)) {}

 private:
  static constexpr int64_t piece = 256;

  void run(const Launch& launch, int thread, Range blocks) const override {
    auto* unwanted = unwanted_.at<std::uint8_t>(launch, thread);
    const auto output = [&](int index) { return pointer<std::uint8_t>(launch.outputs[index]); };
    for (int64_t first = blocks.begin; first < blocks.end; first += piece) {
      routines_.quantize_mxfp4(
          x_.in(launch) + first * mxfp4_block, std::min(piece, blocks.end - first),
          stores_codes_ ? output(0) + first * Mxfp4Rows::block_bytes : unwanted,
          stores_scales_ ? output(1) + first : unwanted);
    }
  }

  Slot x_;
  bool stores_codes_, stores_scales_;
  Area unwanted_;
};

class DequantizeMxfp4 final : public BlockPass {
 public:
  static Fit fit(const Task& task, const Cpu& /*cpu*/) {
    return fit_if_plain_and_dense<DequantizeMxfp4Op>(task);
  }

  DequantizeMxfp4(const Task& task, Cpu& cpu)
      : BlockPass(cpu, task.output(), 10),
        x_{input_slot(task, 0), input_slot(task, 1), 1, blocks_},
        dtype_(task.output().dtype),
        stream_(cpu.should_stream(bytes_moved(task))) {}

 private:
  void run(const Launch& launch, int /*thread*/, Range blocks) const override {
    const Out out{pointer(launch.outputs[0]), dtype_, stream_};
    routines_.dequantize_mxfp4(x_.in(launch).part({0, 1}, blocks),
                               out + blocks.begin * mxfp4_block);
    if (stream_) finish_streaming();
  }

  Mxfp4Slots x_;
  DType dtype_;
  bool stream_;
};

}  // namespace

KernelEntry quantize_mxfp4_kernel() { return KernelEntry::of<QuantizeMxfp4>("quantize_mxfp4"); }
KernelEntry dequantize_mxfp4_kernel() {
  return KernelEntry::of<DequantizeMxfp4>("dequantize_mxfp4");
}

}  // namespace kingpost::cpu
