#include "backends/cpu/images/box_kernel.h"

#include "base/error.h"

namespace kingpost::cpu {
namespace {

Dims pixel_steps(const Dims& sizes) {
  Dims steps = channels_last(sizes, 1);
  steps[channel_axis] = 0;
  return steps;
}

Destination side_by_side(float* sums, const Dims& sizes) {
  return {{sums, sizes[channel_axis]}, pixel_steps(sizes)};
}

int64_t box_count(const Dims& shape, const Dims& sizes) {
  return Cuts(whole_box(shape), sizes).count();
}

/// Whether some output has an element for each of the operator's, and not only for each line.
bool stores_image(const ImageTask& p) {
  return std::ranges::any_of(p.output_strides, [&](const Dims& strides) {
    for (int axis = 0; axis < strides.rank(); ++axis) {
      if (p.reduced_shape[axis] != p.shape[axis] && strides[axis] != 0) return true;
    }
    return false;
  });
}

}  // namespace

void pool_box(const Routines& routines, bool averages, const WindowList& windows, const Box& box,
              const Pixels& x, const Destination& to, void* room) {
  for (const WindowList::Kind& kind : windows.list(box, x, to.steps, room)) {
    Windows part = kind.windows;
    part.a += box.begin[channel_axis];
    part.columns = box.size(channel_axis);
    (averages ? routines.windows.sum : routines.windows.maximum)(part, to.sink);
  }
}

BoxKernel::BoxKernel(const Task& task, Cpu& cpu)
    : CpuKernel(cpu),
      p_(ImageTask::from(task).value()),
      whole_(whole_box(p_.final_shape())),
      held_(cpu.threads()) {}

Dims BoxKernel::box_sizes(const ImageTask& p, const Cpu& cpu, const Dims& piece,
                          int64_t channel_unit) {
  const Dims shape = p.final_shape();
  Dims box = piece;
  for (int axis = 0; axis < box.rank(); ++axis) {
    if (p.reduced_shape[axis] != p.shape[axis]) box[axis] = shape[axis];
  }
  for (int i = 0; i < 3 && p.pool != nullptr; ++i) {
    // Windows that overlap make a box compute some of its neighbour's inputs again.
    const ConvAxis& a = p.pool->geometry().axes[i];
    const int64_t least = 14 * std::max<int64_t>(a.extent() - a.stride, 0) / a.stride;
    const int64_t size = std::max(ceil_div(piece[spatial_axis + i], a.stride), least);
    box[spatial_axis + i] = ceil_div(a.out, std::max<int64_t>(a.out / size, 1));
  }
  if (p.only_maps()) return box;
  // Fewer channels, or else fewer images, leave a box in cache and give each thread one.
  const auto is_too_large = [&] {
    const int64_t count = box_count(shape, box);
    return real(element_count(box)) * 4 > real(cpu.caches.l2) / 2 ||
           (count % cpu.threads() != 0 && count < 4 * cpu.threads());
  };
  for (const auto& [axis, unit] :
       {std::pair<int, int64_t>{batch_axis, 1}, {channel_axis, channel_unit}}) {
    while (p.reduced_shape[axis] == p.shape[axis] && box[axis] > unit && is_too_large()) {
      box[axis] = std::max<int64_t>(box[axis] / unit / 2, 1) * unit;
    }
  }
  return box;
}

bool BoxKernel::can_follow(const ImageTask& p, const Cpu& cpu, int64_t channel_unit) {
  if (p.only_maps()) return true;
  constexpr double little_work = 1e6;
  const Dims box = box_sizes(p, cpu, sizes_with_pixels(p.shape, 64), channel_unit);
  // Each box goes over every pixel for its own few channels. Where those are computed side by
  // side, and a large image is stored anyway, that costs more than a step of its own.
  constexpr int64_t few_channels = 32;
  if (p.pool == nullptr && channel_unit > 1 && element_count(p.shape) * 4 > 2 * cpu.caches.l2 &&
      box[channel_axis] < std::min(few_channels, p.shape[channel_axis]) && stores_image(p)) {
    return false;
  }
  const int64_t count = box_count(p.final_shape(), box);
  const Dims sums = p.pool != nullptr ? most_inputs_of(p.pool->geometry(), box) : box;
  const double work =
      real(element_count(p.shape)) * real(p.in_channels) * real(p.volume(&ConvAxis::taps));
  return element_count(sums) <= cpu.caches.l2 &&
         (work < little_work || 10 * count >= 9 * round_up(count, cpu.threads()));
}

void BoxKernel::prepare(const Task& task, const Plan& plan) {
  plan_ = plan;
  box_ = box_sizes(p_, cpu_, plan.piece, plan.channel_unit);
  items_ =
      cpu_.items_for(plan.cycles_each * real(element_count(p_.shape)), box_count(whole_.end, box_));
  const Output& output = task.output();
  outlet_.slot.dtype = output.dtype;
  outlet_.slot.offset_bytes = output.offset * element_size(output.dtype);
  outlet_.strides = p_.output_strides.front();
  if (plan.plane_pitch == 0) {
    if (output.dtype == DType::f32) outlet_.pitch = pixel_pitch(whole_.end, outlet_.strides);
    in_tile_ = TileEpilogue::from(task, [&](const Operand& operand) {
      return pixel_pitch(p_.shape, p_.operand_strides[&operand - task.operands.data()]);
    });
  }
  // A residual's pixels are numbered as the output's are.
  const bool may_be_direct = outlet_.pitch && p_.pool == nullptr;
  if (in_tile_ && in_tile_->has_residual() && !may_be_direct) in_tile_.reset();
  if (!task.epilogue.empty() && !in_tile_) {
    epilogue_.emplace(task, p_, cpu_, sizes_of_sums(),
                      [this](const Dims& sizes) { return sum_strides(sizes); });
    epilogue_scratch_ = thread_areas(epilogue_->scratch_words());
  }
  is_direct_ = plan.stores_planes || (may_be_direct && !epilogue_);
  const bool is_large = bytes_moved(task) > cpu_.caches.l2 / 2;
  plan_.looks_ahead = plan.looks_ahead && choose(task, "prefetch", is_large ? 1 : 0, {0, 1}) != 0;
  lines_ = thread_areas(plan_.looks_ahead ? Lookahead::words_for(cpu_) : 0);

  const auto floats = [](const Dims& sizes) {
    return checked_mul(pixels_in(sizes), sizes[channel_axis]);
  };
  if (!plan.reads_in_place) staged_ = thread_areas(floats(most_inputs_of(p_, plan.piece)));
  const Dims sums = p_.pool != nullptr ? most_inputs_of(p_.pool->geometry(), box_) : box_;
  if (!is_direct_) {
    sums_ = thread_areas(checked_mul(sums[batch_axis], sum_strides(sums)[batch_axis]));
  }
  if (p_.pool != nullptr) {
    pool_windows_.emplace(p_.pool->geometry(),
                          p_.pool->averages() ? std::optional(p_.pool->counted()) : std::nullopt);
    pool_list_ = thread_areas(pool_windows_->words_for(pixels_in(box_)));
    turned_ = thread_areas(plan.plane_pitch == 0 ? 0 : floats(sums));
    pooled_ = thread_areas(outlet_.pitch ? 0 : floats(box_));
  }
}

/// Only the boxes near either end of an axis can differ from the rest.
std::vector<Dims> BoxKernel::sizes_of_sums() const {
  std::vector<Dims> all{{}};
  for (int axis = 0; axis < box_.rank(); ++axis) {
    const int64_t count = ceil_div(whole_.end[axis], box_[axis]);
    std::vector<int64_t> sizes;
    for (const int64_t index : std::array<int64_t, 6>{0, 1, 2, count - 3, count - 2, count - 1}) {
      if (index < 0 || index >= count) continue;
      Box box = whole_;
      box.begin[axis] = index * box_[axis];
      box.end[axis] = std::min(box.begin[axis] + box_[axis], whole_.end[axis]);
      const int64_t size =
          (p_.pool != nullptr ? inputs_of(p_.pool->geometry(), box) : box).size(axis);
      if (std::ranges::count(sizes, size) == 0) sizes.push_back(size);
    }
    for (const Dims& outer : std::exchange(all, {})) {
      for (const int64_t size : sizes) all.emplace_back(outer).push_back(size);
    }
  }
  return all;
}

Dims BoxKernel::sum_strides(const Dims& sizes) const {
  if (plan_.plane_pitch == 0) return channels_last(sizes, sizes[channel_axis]);
  if (plan_.stores_planes) return outlet_.strides;
  const int64_t row = std::max(plan_.plane_pitch, sizes[4]);
  const int64_t plane = checked_mul(sizes[3], row);
  const int64_t channel = odd_lines(checked_mul(sizes[2], plane) + routines_.lanes);
  return {checked_mul(sizes[channel_axis], channel), channel, plane, row, 1};
}

std::string BoxKernel::describe_boxes() const {
  return fmt::format("{} boxes of {}{}{}{}", box_count(whole_.end, box_), to_string(box_),
                     plan_.reads_in_place ? "" : ", x copied",
                     is_direct_ ? "" : ", y through cache",
                     in_tile_ ? ", finished in the tile" : "");
}

In BoxKernel::output(const Launch& launch) const {
  return {pointer(launch.outputs[0] + outlet_.slot.offset_bytes), outlet_.slot.dtype};
}

void BoxKernel::load() {
  if (pool_windows_) pool_windows_->load();
}

void BoxKernel::enqueue(const Launch& launch) {
  for (Held& held : held_) held = {};
  const Cuts boxes(whole_, box_);
  for_each(items_, [&](int64_t item, int thread) {
    const Range range = even_part(boxes.count(), items_, item);
    for (int64_t index = range.begin; index < range.end; ++index) {
      Lookahead ahead(cpu_, lines_.at<const void*>(launch, thread));
      const Worker worker{launch, thread, ahead};
      const Box box = boxes.at(index);
      if (plan_.looks_ahead && p_.only_maps()) {
        look_ahead(worker, box,
                   index + 1 < boxes.count() ? std::optional(boxes.at(index + 1)) : std::nullopt);
      }
      run_box(worker, box);
    }
  });
}

/// What is stored at the end of this box, and what the next one needs from its start.
void BoxKernel::look_ahead(const Worker& worker, const Box& box,
                           const std::optional<Box>& next) const {
  const Launch& launch = worker.launch;
  const In y = output(launch);
  if (!is_direct_) worker.ahead.add(y, outlet_.strides, box);
  if (!next) return;
  const Box inputs = inputs_of(p_, *next);
  if (!plan_.reads_in_place && inputs != inputs_of(p_, box)) {
    worker.ahead.add(p_.x.in(launch), p_.x_strides, inputs);
  }
  // The processor foresees what is read or written in order.
  if (outlet_.pitch <= routines_.windows.block_columns) return;
  if (!is_direct_) return;
  if (in_tile_ && in_tile_->has_residual()) {
    const Finishing f = in_tile_->at(launch, 0, 0);
    worker.ahead.add({f.before != nullptr ? f.before : f.after}, channels_last(p_.shape, f.pitch),
                     *next);
  }
  worker.ahead.add(y, outlet_.strides, *next);
}

Pixels BoxKernel::read(const Worker& worker, const Box& inputs) {
  const In x = p_.x.in(worker.launch);
  if (plan_.reads_in_place) return {static_cast<const float*>(x.data), 0, p_.x_strides};
  const Dims sizes = inputs.sizes();
  const Dims strides = channels_last(sizes, sizes[channel_axis]);
  float* staged = staged_.at(worker.launch, worker.thread);
  if (std::exchange(held_[worker.thread].staged, inputs) != inputs) {
    copy_box(routines_, sizes, x + inputs.offset(p_.x_strides), p_.x_strides, {staged}, strides);
  }
  return {staged, -inputs.offset(strides), strides};
}

bool BoxKernel::moves_to(const Worker& worker, const Box& piece) {
  Box pixels = piece;
  pixels.begin[channel_axis] = pixels.end[channel_axis] = 0;
  return std::exchange(held_[worker.thread].piece, pixels) != pixels;
}

Destination BoxKernel::in_scratch(float* sums, const Dims& sizes) const {
  if (plan_.plane_pitch != 0) return {{sums, 1}, sum_strides(sizes)};
  return side_by_side(sums, sizes);
}

Destination BoxKernel::in_output(const Launch& launch, const Box& box) const {
  auto* y = pointer<float>(launch.outputs[0] + outlet_.slot.offset_bytes);
  y += box.offset(outlet_.strides);
  if (plan_.stores_planes) return {{y, 1}, outlet_.strides};
  return {{y, outlet_.pitch.value_or(0)}, pixel_steps(whole_.end)};
}

void BoxKernel::copy_out(const Launch& launch, const Box& box, const float* sums,
                         const Dims& strides) const {
  const Out y{pointer(launch.outputs[0] + outlet_.slot.offset_bytes), outlet_.slot.dtype};
  copy_box(routines_, box.sizes(), {sums}, strides, y + box.offset(outlet_.strides),
           outlet_.strides);
}

void BoxKernel::run_box(const Worker& worker, const Box& box) {
  const auto& [launch, thread, ahead] = worker;
  const Box own = p_.pool != nullptr ? inputs_of(p_.pool->geometry(), box) : box;
  float* sums = sums_.at(launch, thread);
  Destination to = is_direct_ ? in_output(launch, own) : in_scratch(sums, own.sizes());
  if (in_tile_) {
    to.sink.finishing =
        in_tile_->at(launch, is_direct_ ? own.offset(to.steps) : 0, own.begin[channel_axis]);
  }
  const Cuts pieces(own, plan_.piece);
  for (int64_t index = 0; index < pieces.count(); ++index, ++held_[thread].pieces) {
    const Box piece = pieces.at(index);
    compute(worker, piece, to.within(own, piece));
  }
  if (epilogue_) epilogue_->run(launch, own, to.sink.c, epilogue_scratch_.at(launch, thread));
  if (p_.pool != nullptr) return run_pool(worker, box, own, sums);
  if (!is_direct_ && !epilogue_) copy_out(launch, box, sums, sum_strides(box.sizes()));
}

void BoxKernel::run_pool(const Worker& worker, const Box& box, const Box& inputs,
                         const float* sums) const {
  const auto& [launch, thread, ahead] = worker;
  const Dims strides = channels_last(inputs.sizes(), inputs.size(channel_axis));
  if (plan_.plane_pitch != 0) {
    float* turned = turned_.at(launch, thread);
    copy_box(routines_, inputs.sizes(), {sums}, sum_strides(inputs.sizes()), {turned}, strides);
    sums = turned;
  }
  float* pooled = pooled_.at(launch, thread);
  pool_box(routines_, p_.pool->averages(), pool_windows_.value(), box,
           {sums, -inputs.offset(strides), strides},
           outlet_.pitch ? in_output(launch, box) : side_by_side(pooled, box.sizes()),
           pool_list_.at(launch, thread));
  if (!outlet_.pitch) {
    copy_out(launch, box, pooled, channels_last(box.sizes(), box.size(channel_axis)));
  }
}

}  // namespace kingpost::cpu
