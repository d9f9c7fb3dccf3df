// Plans for the kernels of device/pointwise.cu.
#include <array>
#include <cmath>

#include "backends/cuda/device/pointwise.h"
#include "backends/cuda/formula.h"
#include "backends/cuda/kernels.h"
#include "base/dtype.h"
#include "base/shape.h"
#include "ops/model_parts/adamw.h"
#include "ops/model_parts/dequantize.h"
#include "ops/model_parts/mxfp4.h"
#include "ops/model_parts/rope.h"

namespace kingpost::cuda {
namespace {

/// The two members of a tensor's pairs, before the rows are chosen.
struct PairedTensor {
  std::array<Place, 2> places;
  std::array<DType, 2> dtypes;
  std::array<Dims, 2> strides;
  /// From the start of its tensor to the second member.
  int64_t offset = 0;

  static PairedTensor within(Place place, DType dtype, Dims strides, const Dims& pairs, int axis,
                             bool neighbours) {
    const int64_t offset = strides[axis] * (neighbours ? 1 : pairs[axis]);
    if (neighbours) strides[axis] *= 2;
    return {{place, place}, {dtype, dtype}, {strides, strides}, offset};
  }

  RopeParams::Pairs view(const RowSplit& split) const {
    const Strided first = split.view(dtypes[0], strides[0]);
    return {first, split.view(dtypes[1], strides[1]), offset == 1 && first.step == 2};
  }

  void bind(RopeParams::Pairs& pairs, const Launch& launch) const {
    pairs.first.data = places[0].in(launch);
    pairs.second.data = pointer({places[1].in(launch), offset * element_size(dtypes[1])});
  }
};

class RopeKernel final : public GpuKernel {
 public:
  static Fit fit(const Task& task, const Gpu& /*gpu*/) { return fit_if(is_only<RopeOp>(task)); }

  RopeKernel(const Task& task, Gpu& gpu) {
    const RopeOp& op = *task.main<RopeOp>();
    const TensorType& type = task.output();
    const int axis = op.axis();
    Dims pairs = type.shape;
    pairs[axis] /= 2;
    x_ = PairedTensor::within(input_place(task, 0), type.dtype, task.input(0).strides, pairs, axis,
                              op.neighbours());
    out_ = PairedTensor::within(Place::output(), type.dtype, dense_strides(type.shape), pairs, axis,
                                op.neighbours());
    const std::vector<int>& inputs = task.calls.front().inputs;
    if (input_place(task, 2)) {
      const FormulaTensor cos = formula_input(task, inputs[1], pairs);
      const FormulaTensor sin = formula_input(task, inputs[2], pairs);
      table_ = {{cos.place, sin.place}, {cos.dtype, sin.dtype}, {cos.strides, sin.strides}};
    } else {
      const FormulaTensor both = formula_input(task, inputs[1], type.shape);
      table_ = PairedTensor::within(both.place, both.dtype, both.strides, pairs, axis, true);
    }
    const RowSplit split = RowSplit::longest(
        pairs, std::array{x_.strides[0], out_.strides[0], table_.strides[0], table_.strides[1]});
    rope_.params = {x_.view(split), table_.view(split), out_.view(split), split.rows(),
                    split.length()};
    rope_.plan(gpu, rope_entry(), split.grid());
  }

  std::string describe() const override {
    return "rows of " + std::to_string(rope_.params.length) + " pairs";
  }

  void enqueue(const Launch& launch) override {
    x_.bind(rope_.params.x, launch);
    table_.bind(rope_.params.table, launch);
    out_.bind(rope_.params.out, launch);
    rope_.launch();
  }

 private:
  PairedTensor x_{}, table_{}, out_{};
  Launcher<RopeParams> rope_;
};

class AdamwKernel final : public GpuKernel {
 public:
  static Fit fit(const Task& task, const Gpu& /*gpu*/) {
    return fit_if(is_only<AdamwOp>(task) && reads_dense(task));
  }

  AdamwKernel(const Task& task, Gpu& gpu)
      : inputs_{input_place(task, 0), input_place(task, 1), input_place(task, 2),
                input_place(task, 3)} {
    const AdamwOptions& o = task.main<AdamwOp>()->options();
    const auto correction = [&](double beta) {
      return 1 - std::pow(beta, static_cast<double>(o.step));
    };
    AdamwParams& p = step_.params;
    p.theta = p.new_theta = line_of(task, inputs_[0]);
    p.gradient = line_of(task, inputs_[1]);
    p.m = p.new_m = line_of(task, inputs_[2]);
    p.v = p.new_v = line_of(task, inputs_[3]);
    p.count = element_count(task.output().shape);
    p.beta1 = static_cast<float>(o.beta1);
    p.rest1 = static_cast<float>(1 - o.beta1);
    p.beta2 = static_cast<float>(o.beta2);
    p.rest2 = static_cast<float>(1 - o.beta2);
    p.rate = static_cast<float>(o.lr / correction(o.beta1));
    p.root_scale = static_cast<float>(1 / std::sqrt(correction(o.beta2)));
    p.decay = static_cast<float>(1 - o.lr * o.weight_decay);
    p.eps = static_cast<float>(o.eps);
    step_.plan(gpu, adamw_entry(), grid_over(ceil_div(p.count, chunk_size)));
  }

  std::string describe() const override { return "one pass"; }

  void enqueue(const Launch& launch) override {
    AdamwParams& p = step_.params;
    p.theta.data = inputs_[0].in(launch);
    p.gradient.data = inputs_[1].in(launch);
    p.m.data = inputs_[2].in(launch);
    p.v.data = inputs_[3].in(launch);
    p.new_theta.data = Place::output(0).in(launch);
    p.new_m.data = Place::output(1).in(launch);
    p.new_v.data = Place::output(2).in(launch);
    step_.launch();
  }

 private:
  std::array<Place, 4> inputs_;
  Launcher<AdamwParams> step_;
};

/// Between floats and 4-bit codes.
class CodingKernel final : public GpuKernel {
 public:
  static Fit fit(const Task& task, const Gpu& /*gpu*/) {
    return fit_if((is_only<DequantizeOp>(task) || is_only<DequantizeMxfp4Op>(task) ||
                   is_only<QuantizeMxfp4Op>(task)) &&
                  reads_dense(task));
  }

  CodingKernel(const Task& task, Gpu& gpu) {
    const bool quantizes = is_only<QuantizeMxfp4Op>(task);
    values_ = quantizes ? input_place(task, 0) : Place::output();
    codes_ = quantizes ? Place::output(0) : input_place(task, 0);
    scales_ = quantizes ? Place::output(1) : input_place(task, 1);
    const TensorType& type = quantizes ? task.input(0).type : task.output();
    CodingParams& p = coding_.params;
    p.values.dtype = type.dtype;
    p.count = element_count(type.shape);
    p.group = mxfp4_block;
    Entry<CodingParams> entry = quantizes ? quantize_mxfp4_entry() : dequantize_mxfp4_entry();
    if (const auto* op = task.main<DequantizeOp>()) {
      entry = dequantize_u4_entry();
      p.scales.dtype = type.dtype;
      p.group = op->group();
    }
    coding_.plan(gpu, entry, grid_over(ceil_div(p.count, chunk_size)));
  }

  std::string describe() const override {
    return "groups of " + std::to_string(coding_.params.group);
  }

  void enqueue(const Launch& launch) override {
    coding_.params.values.data = values_.in(launch);
    coding_.params.codes = codes_.in(launch);
    coding_.params.scales.data = scales_.in(launch);
    coding_.launch();
  }

 private:
  Place values_, codes_, scales_;
  Launcher<CodingParams> coding_;
};

}  // namespace

KernelEntry rope_kernel() { return KernelEntry::of<RopeKernel>("rope", feature::gaps); }
KernelEntry adamw_kernel() { return KernelEntry::of<AdamwKernel>("adamw"); }
KernelEntry coding_kernel() { return KernelEntry::of<CodingKernel>("4-bit coding"); }

}  // namespace kingpost::cuda
