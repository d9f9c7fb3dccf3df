#include "backends/cpu/images/weights.h"

#include "base/error.h"
#include "ops/primitives/conv.h"

namespace kingpost::cpu {

std::optional<ImageTask> WeightedKernel::convolution_in(const Task& task) {
  if (task.main<ConvolutionOp>() == nullptr) return std::nullopt;
  const std::vector<int>& inputs = task.calls.front().inputs;
  return reads_dense(task, {{}, {inputs[1], inputs[2]}}) ? ImageTask::from(task) : std::nullopt;
}

WeightedKernel::WeightedKernel(const Task& task, Cpu& cpu)
    : BoxKernel(task, cpu),
      taps_(p_.volume(&ConvAxis::taps)),
      w_(input_slot(task, 1)),
      bias_(input_slot(task, 2)),
      only_packs_w_(w_.operand != p_.x.operand && p_.operand_strides[w_.operand].rank() == 0) {
  if (only_packs_w_) constant_ = task.input(1).constant;
}

void WeightedKernel::prepare(const Task& task, const Plan& plan, const Packing& packing) {
  BoxKernel::prepare(task, plan);
  packing_ = packing;
  packing_.raw_floats = round_up(packing.raw_floats, 16) + 16;
  biases_ = thread_areas(plan.piece[channel_axis] + routines_.lanes);
  if (constant_) return;
  packed_ = shared_area(packing.is_on_demand ? 0 : packing.floats);
  raw_ = shared_area(checked_mul(packing_.raw_floats, cpu_.threads()));
}

void WeightedKernel::Reader::operator()(int64_t first, int64_t count, float* out) const {
  if (live) return kernel.routines_.convert(live + first, {out}, count);
  if (kernel.w_.dtype == DType::f32) return kernel.constant_->read(first, count, out);
  kernel.constant_->read(first, count, out + count);
  kernel.routines_.convert({out + count, kernel.w_.dtype}, {out}, count);
}

void WeightedKernel::pack_all(const Reader& read, float* raw, float* packed) const {
  for_each_line(packing_.blocks, packing_.floats / std::max<int64_t>(packing_.blocks, 1),
                [&](int64_t block, int thread) {
                  pack(block, read, raw + thread * packing_.raw_floats, packed);
                });
}

void WeightedKernel::load() {
  BoxKernel::load();
  if (!constant_) return;
  const std::string layout = fmt::format("{} {} {} {} {} {}", packing_.name, p_.transposed,
                                         p_.groups, p_.in_channels, p_.out_channels, taps_);
  held_ = cpu_.constants.get(constant_, layout, [&] {
    auto buffer = cpu_.weight_buffer(packed_bytes());
    const AlignedMemory raw(packing_.raw_floats * 4 * cpu_.threads());
    pack_all({*this, {}}, raw.as<float>(), pointer<float>(buffer->address()));
    return buffer;
  });
}

void WeightedKernel::enqueue(const Launch& launch) {
  if (!constant_ && !packing_.is_on_demand) {
    pack_all(live_reader(launch), raw_.at(launch), packed_.at(launch));
  }
  BoxKernel::enqueue(launch);
}

const float* WeightedKernel::weights(const Launch& launch) const {
  return held_ ? pointer<float>(held_->address()) : packed_.at(launch);
}

const float* WeightedKernel::bias_of(const Worker& worker, Range channels) const {
  float* bias = biases_.at(worker.launch, worker.thread);
  const In values = bias_.in(worker.launch);
  if (values) routines_.convert(values + channels.begin, {bias}, channels.size());
  std::fill(bias + (values ? channels.size() : 0), bias + channels.size() + routines_.lanes, 0.0F);
  return bias;
}

void WeightedKernel::gather(const Reader& read, int64_t group, Range inputs, Range outputs,
                            int64_t width, float* raw, float* out) const {
  const int64_t tap_floats = inputs.size() * width;
  if (outputs.size() < width) std::fill_n(out, taps_ * tap_floats, 0.0F);
  if (p_.transposed) {
    for (int64_t c = inputs.begin; c < inputs.end; ++c) {
      read(((group * p_.in_channels + c) * p_.out_channels + outputs.begin) * taps_,
           outputs.size() * taps_, raw);
      routines_.transpose({raw}, taps_, outputs.size(), taps_, {out + (c - inputs.begin) * width},
                          tap_floats);
    }
    return;
  }
  const int64_t length = inputs.size() * taps_;
  const int64_t stride = p_.in_channels * taps_;
  const int64_t first = (group * p_.out_channels + outputs.begin) * stride + inputs.begin * taps_;
  for (int64_t m = 0; m < outputs.size() && !read.live; ++m) {
    read(first + m * stride, length, raw + m * length);
  }
  float* turned = taps_ == 1 ? out : raw + width * length;
  routines_.transpose(read.live ? read.live + first : In{raw}, read.live ? stride : length,
                      outputs.size(), length, {turned}, width);
  if (taps_ == 1) return;
  for (int64_t i = 0; i < length; ++i) {
    std::copy_n(turned + i * width, outputs.size(),
                out + i % taps_ * tap_floats + i / taps_ * width);
  }
}

ChannelBlocks::ChannelBlocks(int64_t all, const Routines& routines) : channels(all) {
  const int64_t vectors = ceil_div(all, routines.lanes);
  const int64_t most = routines.windows.block_columns / routines.lanes;
  // The widest that leaves no block of one vector, whose tile would wait for its loads.
  int64_t each = std::min(most, vectors);
  while (each > 2 && (vectors % each == 1 ||
                      (vectors % each != 0 && vectors % (each - 1) == 0 && vectors < 4 * each))) {
    --each;
  }
  width = each * routines.lanes;
  count = ceil_div(all, width);
}

}  // namespace kingpost::cpu
