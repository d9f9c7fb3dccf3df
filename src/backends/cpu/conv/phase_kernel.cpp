// ConvTranspose by stride phase (see phases.h).
//
// A thread copies a box of the input, with zeros around it, into its own L2 cache, so threads never
// wait for each other. The box's rows are laid end to end and treated as one long row of cells: a
// tap is then a fixed offset, and the micro-kernel runs along it whatever the image's width. The
// rows of a tile are output channels and width phases, which keeps it full for layers with few
// channels, depthwise ones included. One strip of weights stays in L1 while the box goes by. The
// sums of the width phases are then interleaved into the output. Meanwhile the tiles prefetch the
// lines of the output, and the weights or the input that come next.
#include <cmath>
#include <cstring>

#include "backends/cpu/conv/phase_plan.h"
#include "backends/cpu/kernels.h"
#include "base/error.h"

namespace kingpost::cpu {
namespace {

class ConvByPhase final : public CpuKernel {
 public:
  static Fit fit(const Task& task, const Cpu& /*cpu*/) {
    return ConvProblem::matches(task) && PhasePlan::is_feasible(ConvProblem(task)) ? Fit::good
                                                                                   : Fit::none;
  }

  ConvByPhase(const Task& task, Cpu& cpu)
      : CpuKernel(cpu),
        p_(task),
        epilogue_(routines_, task),
        plan_(choose_plan(task)),
        block_rows_(plan_.block_channels * p_.axes[2].stride),
        prefetches_(
            choose(task, "prefetch", bytes_moved(task) > cpu.caches.l3 / 4 ? 1 : 0, {0, 1}) != 0),
        block_turns_(plan_.block_turns(routines_)),
        staged_(thread_areas(p_.in_channels * plan_.channel_floats)),
        sums_(thread_areas(block_rows_ * plan_.sums_pitch)),
        biases_(thread_areas(block_rows_ + plan_.block_channels)),
        phase_rows_(thread_areas(2 * p_.axes[2].stride)),
        raw_weights_(shared_area(p_.constant_weights ? 0 : raw_floats() * cpu.threads())),
        packed_(shared_area(p_.constant_weights ? 0 : packed_floats())) {}

  std::string describe() const override {
    return fmt::format("{} x {} tiles, boxes of {} x {} cells, {} items", routines_.tile_rows,
                       routines_.tile_columns, ceil_div(plan_.height.cells, plan_.row_parts),
                       ceil_div(plan_.width.cells, plan_.column_parts), plan_.items);
  }

  bool packs(int operand) const override { return operand == p_.w.operand && p_.constant_weights; }
  int64_t packed_bytes() const override { return p_.constant_weights ? packed_floats() * 4 : 0; }

  void load() override {
    offsets_ = plan_.make_offsets(p_);
    place_weights();
    if (!p_.constant_weights) return;
    std::string layout = fmt::format("phases {} {} {} {}", p_.groups, p_.in_channels,
                                     p_.out_channels, plan_.block_channels);
    for (const ConvAxis& a : p_.axes) {
      layout += fmt::format(" {},{},{},{}", a.taps, a.stride, a.dilation, a.pad_begin);
    }
    constant_ = cpu_.constants.get(p_.constant_weights, layout, [&] {
      auto buffer = cpu_.weight_buffer(packed_bytes());
      const AlignedMemory raw(raw_floats() * 4 * cpu_.threads());
      pack(nullptr, raw.as<float>(), pointer<float>(buffer->address()));
      return buffer;
    });
  }

  void enqueue(const Launch& launch) override {
    if (!constant_) pack(&launch, raw_weights_.at(launch), packed_.at(launch));
    const float* weights = constant_ ? pointer<float>(constant_->address()) : packed_.at(launch);
    if (plan_.block_parts > 1) std::ranges::fill(held_, Held{});
    for_each(cpu_.items_for(plan_.cycles, plan_.items) > 1, plan_.items,
             [&](int64_t item, int thread) {
               run_item(item, {launch, thread}, weights);
             });
  }

 private:
  struct Box {
    int64_t image = 0;
    int64_t group = 0;
    int64_t layer = 0;  ///< The depth cell.
    Range rows, columns, blocks;
  };
  /// The box that a thread has staged.
  struct alignas(held_alignment) Held {
    int64_t box = -1;
  };
  struct Worker {
    const Launch& launch;
    int thread;
  };
  /// Where channel 0's weight for one output channel and tap goes in a block, and how far each
  /// further channel's is.
  struct WeightPlace {
    int64_t offset = 0;
    int64_t step = 0;
  };

  PhasePlan choose_plan(const Task& task) {
    const int64_t strips =
        choose(task, "strips", PhasePlan::usual_strips(p_, routines_), {1, 2, 4, 8});
    return {p_, cpu_, strips, choose(task, "box_rank", 0, {1, 2, 3, 5, 8, 13, 21})};
  }

  // A packed block ends with a word that is 1 if all its weights are finite.
  int64_t block_pitch() const { return plan_.block_floats + 1; }
  int64_t packed_floats() const { return checked_mul(p_.groups * plan_.blocks, block_pitch()); }
  int64_t raw_floats() const { return round_up(2 * plan_.block_channels * p_.taps, 16); }

  Range channels_of(int64_t block) const {
    return clipped({block * plan_.block_channels, (block + 1) * plan_.block_channels},
                   p_.out_channels);
  }

  void place_weights() {
    for (int64_t channel = 0; channel < plan_.block_channels; ++channel) {
      for (const AxisPhases::Place& d : plan_.depth.tap_places) {
        for (const AxisPhases::Place& h : plan_.height.tap_places) {
          for (const AxisPhases::Place& w : plan_.width.tap_places) {
            const PhasePlan::Pass& pass = plan_.pass(d.family, h.family, w.family);
            const int64_t row = channel * pass.members + w.member;
            const int64_t term = d.shift * p_.in_channels * pass.plane_taps +
                                 h.shift * std::ssize(plan_.width.families[w.family].shifts) +
                                 w.shift;
            const int64_t strip = row / pass.strip_rows;
            places_.push_back({pass.weights + (strip * pass.terms + term) * pass.strip_rows +
                                   row % pass.strip_rows,
                               pass.plane_taps * pass.strip_rows});
          }
        }
      }
    }
  }

  void pack(const Launch* launch, float* raw_areas, float* packed) const {
    const int64_t blocks = p_.groups * plan_.blocks;
    const int64_t items = cpu_.items_for(2 * static_cast<double>(packed_floats()), blocks);
    for_each(items, [&](int64_t item, int thread) {
      float* raw = raw_areas + thread * raw_floats();
      const Range range = even_part(blocks, items, item);
      for (int64_t block = range.begin; block < range.end; ++block) {
        float* out = packed + block * block_pitch();
        const Range outputs = channels_of(block % plan_.blocks);
        const int64_t count = outputs.size() * p_.taps;
        std::fill_n(out, plan_.block_floats, 0.0F);
        for (int64_t channel = 0; channel < p_.in_channels; ++channel) {
          p_.read_weights(routines_, launch, block / plan_.blocks, channel, outputs, raw);
          for (int64_t i = 0; i < count; ++i) {
            out[places_[i].offset + channel * places_[i].step] = raw[i];
          }
        }
        out[plan_.block_floats] = routines_.all_finite({out}, plan_.block_floats) ? 1 : 0;
      }
    });
  }

  Box locate(int64_t item) const {
    const auto next = [&](int64_t count) {
      return count == 1 ? 0 : std::exchange(item, item / count) % count;
    };
    Box box;
    box.blocks = even_part(plan_.blocks, plan_.block_parts, next(plan_.block_parts));
    box.columns =
        even_part(plan_.width.cells, plan_.column_parts, next(plan_.column_parts), routines_.lanes);
    box.rows = even_part(plan_.height.cells, plan_.row_parts, next(plan_.row_parts));
    box.layer = next(plan_.depth.cells);
    box.group = next(p_.groups);
    box.image = item;
    return box;
  }

  void stage(const Box& box, const Worker& worker) const {
    const auto& [depth, height, width] = p_.axes;
    const Range planes = plan_.depth.inputs({box.layer, box.layer + 1});
    const Range rows = plan_.height.inputs(box.rows);
    const Range columns = plan_.width.inputs(box.columns);
    const Range real_planes = clipped(planes, depth.in);
    const Range real_rows = clipped(rows, height.in);
    const Range real_columns = clipped(columns, width.in);
    const bool empty = real_rows.size() == 0 || real_columns.size() == 0;
    // Each row's copy brings the zeros up to the next row's first input.
    const int64_t first =
        empty ? 0
              : (real_rows.begin - rows.begin) * plan_.pitch + real_columns.begin - columns.begin;
    const int64_t last =
        empty ? 0 : first + (real_rows.size() - 1) * plan_.pitch + real_columns.size();

    const In x = p_.x.in(worker.launch) +
                 (box.image * p_.groups + box.group) * p_.in_channels * p_.in_pixels;
    for (int64_t channel = 0; channel < p_.in_channels; ++channel) {
      for (int64_t plane = real_planes.begin; plane < real_planes.end; ++plane) {
        float* to = staged_.at(worker.launch, worker.thread) + channel * plan_.channel_floats +
                    (plane - planes.begin) * plan_.plane_floats;
        std::fill(to, to + first, 0.0F);
        if (!empty) {
          const In from =
              x + (((channel * depth.in + plane) * height.in + real_rows.begin) * width.in +
                   real_columns.begin);
          routines_.copy_rows(from, width.in, real_rows.size(), real_columns.size(), to + first,
                              plan_.pitch);
        }
        std::fill(to + last, to + plan_.plane_floats, 0.0F);
      }
    }
  }

  /// The rows that `stage` reads, in the last of the box's planes.
  Region input_region(const Box& box, const Worker& worker) const {
    const auto& [depth, height, width] = p_.axes;
    const Range planes = clipped(plan_.depth.inputs({box.layer, box.layer + 1}), depth.in);
    const Range rows = clipped(plan_.height.inputs(box.rows), height.in);
    const Range columns = clipped(plan_.width.inputs(box.columns), width.in);
    const int64_t channel = (box.image * p_.groups + box.group) * p_.in_channels;
    const int64_t row = (channel * depth.in + planes.end - 1) * height.in + rows.begin;
    const int64_t size = element_size(p_.x.dtype);
    return {(p_.x.in(worker.launch) + (row * width.in + columns.begin)).data, p_.in_channels,
            ((rows.size() - 1) * width.in + columns.size()) * size, p_.in_pixels * size};
  }

  /// What `store_rows` writes for some channels, in the first of the box's planes.
  Region output_region(const Box& box, const Worker& worker, Range channels) const {
    const auto& [depth, height, width] = p_.axes;
    const int64_t image = (box.image * p_.groups + box.group) * p_.out_channels + channels.begin;
    const int64_t row = (image * depth.out + box.layer * depth.stride) * height.out +
                        box.rows.begin * height.stride;
    const int64_t elements =
        (box.rows.size() * height.stride - 1) * width.out + box.columns.size() * width.stride;
    const int64_t size = element_size(p_.x.dtype);
    return {(p_.y(worker.launch) + (row * width.out + box.columns.begin * width.stride)).data,
            channels.size(), elements * size, p_.out_pixels * size};
  }

  void run_item(int64_t item, const Worker& worker, const float* weights) {
    const Box box = locate(item);
    const int64_t index = item / plan_.block_parts;
    if (plan_.block_parts == 1 || std::exchange(held_[worker.thread].box, index) != index) {
      stage(box, worker);
    }
    const auto& [depth, height, width] = p_.axes;
    for (int64_t block = box.blocks.begin; block < box.blocks.end; ++block) {
      const Range channels = channels_of(block);
      const float* block_weights = weights + (box.group * plan_.blocks + block) * block_pitch();
      Prefetcher read_ahead;
      Prefetcher write_ahead;
      if (prefetches_) {
        // A thread most likely goes on to the next item.
        const bool same_box = block + 1 < plan_.blocks;
        const Box next = same_box ? box : locate((item + 1) % plan_.items);
        read_ahead = {same_box ? Region{block_weights + block_pitch(), 1, block_pitch() * 4}
                               : input_region(next, worker),
                      block_turns_};
        write_ahead = {
            output_region(next, worker, channels_of(same_box ? block + 1 : next.blocks.begin)),
            block_turns_};
      }
      spread_bias(box.group * p_.out_channels + channels.begin, channels.size(), worker);
      for (int64_t deep = 0; deep < std::min(depth.stride, depth.out - box.layer * depth.stride);
           ++deep) {
        for (int64_t high = 0; high < height.stride; ++high) {
          const Range rows{box.rows.begin,
                           std::min(box.rows.end, ceil_div(height.out - high, height.stride))};
          if (rows.size() <= 0) break;
          for (int64_t family = 0; family < std::ssize(plan_.width.families); ++family) {
            Product product =
                describe_sums(box, worker, block_weights, deep, plan_.pass(deep, high, family));
            product.rows *= channels.size();
            product.columns =
                round_up((rows.size() - 1) * plan_.pitch + box.columns.size(), routines_.lanes);
            product.turn_depth = plan_.turn_depth;
            product.a_ahead = prefetches_ ? &read_ahead : nullptr;
            product.b_ahead = &write_ahead;
            if (block_weights[plan_.block_floats] != 0) {
              routines_.multiply(product);
            } else {
              multiply_without_padding(box, product, high, family);
            }
          }
          store_rows(box, worker, channels, box.layer * depth.stride + deep, high, rows);
        }
        if (!epilogue_.empty()) finish_rows(box, worker, channels, box.layer * depth.stride + deep);
      }
    }
  }

  /// Gives each row of the sums its channel's bias.
  void spread_bias(int64_t first, int64_t count, const Worker& worker) const {
    if (p_.bias.operand < 0) return;
    float* rows = biases_.at(worker.launch, worker.thread);
    float* values = rows + block_rows_;
    p_.read_bias(routines_, worker.launch, first, count, values);
    for (int64_t family = 0; family < std::ssize(plan_.width.families); ++family) {
      const PhasePlan::Pass& pass = plan_.pass(0, 0, family);
      for (int64_t channel = 0; channel < count; ++channel) {
        std::fill_n(rows + pass.first_row + channel * pass.members, pass.members, values[channel]);
      }
    }
  }

  /// The product for one channel, over the depth shifts that stay inside the input.
  Product describe_sums(const Box& box, const Worker& worker, const float* weights, int64_t deep,
                        const PhasePlan::Pass& pass) const {
    const std::vector<int64_t>& shifts = plan_.depth.families[deep].shifts;
    const auto begin = std::ranges::upper_bound(shifts, box.layer - p_.axes[0].in);
    const auto end = std::upper_bound(begin, shifts.end(), box.layer);
    const int64_t terms_each = p_.in_channels * pass.plane_taps;
    const int64_t skipped = (begin - shifts.begin()) * terms_each;
    return {.rows = pass.members,
            .depth = (end - begin) * terms_each,
            .a = weights + pass.weights + skipped * pass.strip_rows,
            .a_step = pass.strip_rows,
            .a_strip = pass.terms * pass.strip_rows,
            .b = staged_.at(worker.launch, worker.thread),
            .b_offsets = offsets_.data() + pass.offsets + skipped,
            .c = sums_.at(worker.launch, worker.thread) + pass.first_row * plan_.sums_pitch,
            .c_pitch = plan_.sums_pitch,
            .row_bias = p_.bias.operand < 0
                            ? nullptr
                            : biases_.at(worker.launch, worker.thread) + pass.first_row};
  }

  /// An infinite or NaN weight times the padding's zero would spoil outputs that the weight does
  /// not reach. For such weights this slow loop leaves the padding out.
  void multiply_without_padding(const Box& box, const Product& product, int64_t high,
                                int64_t family) const {
    const std::vector<int64_t>& ups = plan_.height.families[high].shifts;
    const std::vector<int64_t>& lefts = plan_.width.families[family].shifts;
    for (int64_t r = 0; r < product.rows; ++r) {
      const float* a =
          product.a + r / routines_.tile_rows * product.a_strip + r % routines_.tile_rows;
      for (int64_t j = 0; j < product.columns; ++j) {
        float sum = 0;
        for (int64_t k = 0; k < product.depth; ++k) {
          const int64_t row = box.rows.begin + j / plan_.pitch - ups[k / lefts.size() % ups.size()];
          const int64_t column = box.columns.begin + j % plan_.pitch - lefts[k % lefts.size()];
          if (row < 0 || row >= p_.axes[1].in || column < 0 || column >= p_.axes[2].in) continue;
          sum += a[k * product.a_step] * product.b[product.b_offsets[k] + j];
        }
        product.c[r * product.c_pitch + j] =
            product.row_bias != nullptr ? sum + product.row_bias[r] : sum;
      }
    }
  }

  void store_rows(const Box& box, const Worker& worker, Range channels, int64_t plane, int64_t high,
                  Range rows) const {
    const auto& [depth, height, width] = p_.axes;
    const int64_t start = box.columns.begin * width.stride - plan_.width.origin;
    const Range outputs = clipped({start, start + box.columns.size() * width.stride}, width.out);
    const float* sums = sums_.at(worker.launch, worker.thread);
    const auto** phases = phase_rows_.at<const float*>(worker.launch, worker.thread);
    for (int64_t channel = 0; channel < channels.size(); ++channel) {
      for (int64_t i = 0; i < width.stride; ++i) {
        // The first output may be in the middle of a cell.
        const int64_t position = outputs.begin - start + i;
        const int64_t cell = position < width.stride ? 0 : 1;
        const AxisPhases::Place& place = plan_.width.phase_places[position - cell * width.stride];
        const PhasePlan::Pass& pass = plan_.passes[place.family];
        phases[i] = sums +
                    (pass.first_row + channel * pass.members + place.member) * plan_.sums_pitch +
                    cell;
      }
      const int64_t image =
          (box.image * p_.groups + box.group) * p_.out_channels + channels.begin + channel;
      const int64_t row =
          (image * depth.out + plane) * height.out + rows.begin * height.stride + high;
      routines_.interleave({phases, width.stride, plan_.pitch,
                            p_.y(worker.launch) + (row * width.out + outputs.begin),
                            height.stride * width.out, outputs.size(), rows.size()});
    }
  }

  void finish_rows(const Box& box, const Worker& worker, Range channels, int64_t plane) const {
    const auto& [depth, height, width] = p_.axes;
    const int64_t start = box.columns.begin * width.stride - plan_.width.origin;
    const Range columns = clipped({start, start + box.columns.size() * width.stride}, width.out);
    const Range rows =
        clipped({box.rows.begin * height.stride, box.rows.end * height.stride}, height.out);
    const int64_t together = columns.size() == width.out ? rows.size() : 1;
    for (int64_t channel = channels.begin; channel < channels.end; ++channel) {
      const int64_t image = (box.image * p_.groups + box.group) * p_.out_channels + channel;
      for (int64_t row = rows.begin; row < rows.end; row += together) {
        const int64_t line = (image * depth.out + plane) * height.out + row;
        epilogue_.apply(worker.launch, line * width.out + columns.begin, together * columns.size());
      }
    }
  }

  ConvProblem p_;
  InPlaceEpilogue epilogue_;
  PhasePlan plan_;
  int64_t block_rows_;
  bool prefetches_;  ///< Whether the tensors are too large to count on the caches.
  int64_t block_turns_;
  Area staged_, sums_, biases_, phase_rows_, raw_weights_, packed_;
  std::vector<Held> held_{static_cast<std::size_t>(cpu_.threads())};
  std::vector<std::int32_t> offsets_;
  std::vector<WeightPlace> places_;
  std::shared_ptr<const Buffer> constant_;
};

}  // namespace

KernelEntry conv_phase_kernel() {
  return KernelEntry::of<ConvByPhase>("conv_transpose.phases", feature::reshapes);
}

}  // namespace kingpost::cpu
