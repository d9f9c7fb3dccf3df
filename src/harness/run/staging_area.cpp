#include "harness/run/staging_area.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstring>
#include <string_view>
#include <thread>
#include <utility>

#include "base/dtype.h"
#include "base/shape.h"
#include "harness/failure.h"
#include "harness/inputs/generator.h"
#include "harness/inputs/random.h"

namespace kingpost {
namespace {

/// Elements that are written or compared at a time, within the second-level cache.
constexpr int64_t staged_piece = 1 << 14;

/// Of all the frames of one request: few enough to stay in the last cache.
constexpr int64_t batch_bytes = 8 << 20;

/// Short calls come many to a request, whose own cost must be small beside theirs.
int64_t frames_for(const FrameLayout& layout) {
  return std::clamp<int64_t>(batch_bytes / layout.bytes, 1, 512);
}

/// Repeated, these 16 bits are of the same kind in f32, f16 and bf16. Neighbouring bands differ, so
/// that a copy that runs over its end shows.
std::array<std::byte, 2> band_pattern(std::size_t band, Poison poison) {
  constexpr std::array<std::uint16_t, 4> bases{0x7FF0, 0x7B70, 0xFB70, 0x0100};
  const auto bits = static_cast<std::uint16_t>(bases.at(static_cast<int>(poison)) + band % 8);
  return std::bit_cast<std::array<std::byte, 2>>(bits);
}

/// Dense elements in memory.
class DenseSource final : public Source {
 public:
  DenseSource(const TensorType& type, const std::byte* elements)
      : Source(type), elements_(elements) {}

  void read(int64_t first, int64_t count, void* out) const override {
    const int64_t size = element_size(type().dtype);
    std::memcpy(out, elements_ + first * size, count * size);
  }

 private:
  const std::byte* elements_;
};

}  // namespace

/// Reads the frame while that holds this set of inputs, which is quicker than drawing it again.
class StagingArea::StagedInput final : public Source {
 public:
  StagedInput(const StagingArea& staging, std::size_t input, const CallInputs& call_inputs)
      : Source(staging.workload_.inputs[input].type),
        staging_(staging),
        call_inputs_(call_inputs),
        staged_(std::make_shared<DenseSource>(
            type(), staging.frame_start(0) + staging.layout_.inputs[input].value_or(0))),
        source_(staging.source_of(input, call_inputs)) {}

  void read(int64_t first, int64_t count, void* out) const override {
    if (staging_.intact_ == call_inputs_) return staged_->read(first, count, out);
    source_->read(first, count, out);
  }

 private:
  const StagingArea& staging_;
  CallInputs call_inputs_;
  SourcePtr staged_;
  SourcePtr source_;
};

StagingArea::StagingArea(const Workload& workload, FrameLayout layout, int memory)
    : workload_(workload),
      layout_(std::move(layout)),
      frames_(frames_for(layout_)),
      memory_(memory),
      shared_(memory, grow_shared_memory(memory, std::max(window_bytes, frames_ * layout_.bytes))),
      fillings_(frames_),
      held_(workload.inputs.size()),
      drawn_(workload.inputs.size()),
      constants_(workload.inputs.size()) {
  bands_.push_back({{0, layout_.bytes}, "", ""});
  const auto cut_out = [&](int64_t offset, const TensorType& type, const std::string& name) {
    bands_.back().range.end = offset;
    bands_.back().after = name;
    bands_.push_back({{offset + byte_size(type), layout_.bytes}, name, ""});
  };
  for (std::size_t i = 0; i < workload.inputs.size(); ++i) {
    const Workload::Input& input = workload.inputs[i];
    if (const auto offset = layout_.inputs[i]) cut_out(*offset, input.type, "input " + input.name);
  }
  for (std::size_t i = 0; i < workload.outputs.size(); ++i) {
    cut_out(layout_.outputs[i], workload.outputs[i].type, "output " + workload.outputs[i].name);
  }
}

StagingArea::~StagingArea() { clear_shared_memory(memory_); }

int64_t StagingArea::bytes_needed(const FrameLayout& layout) {
  if (layout.in_place) return layout.bytes;
  const int64_t drawn = layout.outputs.empty() ? layout.bytes : layout.outputs.front();
  return checked_add(drawn, std::max(window_bytes, frames_for(layout) * layout.bytes));
}

std::span<std::byte> StagingArea::window() const { return {shared_.data(), window_bytes}; }

void StagingArea::load(const std::vector<SourcePtr>& draw, Parallel& parallel) {
  intact_.reset();
  for (std::size_t i = 0; i < workload_.inputs.size(); ++i) {
    const TensorType& type = workload_.inputs[i].type;
    if (workload_.inputs[i].constant) {
      constants_[i] = draw.at(i);
    } else if (layout_.in_place) {
      drawn_[i] = draw.at(i);
    } else {
      if (held_[i].data() == nullptr) held_[i] = AlignedMemory(byte_size(type));
      materialise(*draw.at(i), held_[i].data(), parallel);
      drawn_[i] = std::make_shared<DenseSource>(type, held_[i].data());
    }
  }
  parallel_ = &parallel;
  if (layout_.in_place) populate(1);
}

void StagingArea::populate(int64_t frames) {
  constexpr int64_t page = Mapping::huge_page_bytes;
  const int64_t end = std::min(round_up(frames * layout_.bytes, page), shared_.size());
  if (end <= populated_bytes_) return;
  const int64_t begin = std::exchange(populated_bytes_, end);
  const int64_t parts = ceil_div(end - begin, 16 * page);
  parallel_->for_each(parts, [&](int64_t part, int /*thread*/) {
    const Range range = even_part(end - begin, parts, part, page);
    shared_.populate({begin + range.begin, begin + range.end});
  });
}

void StagingArea::flush_caches(int64_t bytes) {
  if (filler_.size() < bytes) {
    filler_ = AlignedMemory(bytes);
    std::memset(filler_.data(), 1, bytes);  // Untouched pages would all be one page of zeros.
  }
  constexpr int64_t part_bytes = 1 << 20;
  threads_awake_ = true;
  parallel_->for_each(bytes / part_bytes, [&](int64_t part, int /*thread*/) {
    const volatile char* filler = filler_.as<char>() + part * part_bytes;
    for (int64_t offset = 0; offset < part_bytes; offset += cache_line) {
      [[maybe_unused]] const char line = filler[offset];
    }
  });
}

void StagingArea::let_threads_sleep() {
  constexpr std::chrono::microseconds longer_than_they_spin{300};
  if (std::exchange(threads_awake_, false)) std::this_thread::sleep_for(longer_than_they_spin);
}

SourcePtr StagingArea::source_of(std::size_t input, const CallInputs& call_inputs) const {
  return call_inputs ? call_inputs->at(input) : drawn_[input];
}

std::vector<SourcePtr> StagingArea::inputs(const CallInputs& call_inputs) const {
  std::vector<SourcePtr> sources = constants_;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    if (drawn_[i]) sources[i] = std::make_shared<StagedInput>(*this, i, call_inputs);
  }
  return sources;
}

void StagingArea::for_each_piece(int64_t count, const std::function<void(Range)>& visit) {
  const auto visit_piece = [&](int64_t piece, int /*thread*/) {
    visit({piece * staged_piece, std::min(count, (piece + 1) * staged_piece)});
  };
  const int64_t pieces = ceil_div(count, staged_piece);
  if (layout_.bytes > batch_bytes) {
    threads_awake_ = true;
    return parallel_->for_each(pieces, visit_piece);
  }
  for (int64_t piece = 0; piece < pieces; ++piece) visit_piece(piece, 0);
}

std::uint64_t StagingArea::pass_over(std::byte* frame, std::size_t input, const Source* source) {
  const TensorType& type = workload_.inputs[input].type;
  const int64_t size = element_size(type.dtype);
  char* elements = reinterpret_cast<char*>(frame) + layout_.inputs[input].value_or(0);
  std::atomic<std::uint64_t> digest = 0;
  for_each_piece(element_count(type.shape), [&](Range piece) {
    char* first = elements + piece.begin * size;
    if (source != nullptr) source->read(piece.begin, piece.size(), first);
    const std::string_view bytes(first, piece.size() * size);
    digest += derive_key(std::hash<std::string_view>()(bytes), piece.begin);
  });
  return digest;
}

void StagingArea::fill(int64_t frame, const CallInputs& call_inputs, Poison poison) {
  std::byte* start = frame_start(frame);
  Filling& filling = fillings_.at(frame);
  filling.call_inputs = call_inputs;
  filling.poison = poison;
  filling.digests.resize(drawn_.size());
  const bool staged = std::exchange(intact_, std::nullopt) == call_inputs;
  for (std::size_t i = 0; i < drawn_.size() && !staged; ++i) {
    if (layout_.inputs[i]) {
      filling.digests[i] = pass_over(start, i, source_of(i, call_inputs).get());
    }
  }
  for (std::size_t i = 0; i < layout_.outputs.size(); ++i) {
    for_each_piece(byte_size(workload_.outputs[i].type), [&](Range piece) {
      std::fill_n(start + layout_.outputs[i] + piece.begin, piece.size(), nan_in_every_type);
    });
  }
  for (std::size_t band = 0; band < bands_.size(); ++band) {
    const auto [begin, end] = bands_[band].range;
    const std::array pattern = band_pattern(band, poison);
    for (const int64_t at : {begin, begin + 1}) start[at] = pattern.at(at % 2);
    for (int64_t done = 2; begin + done < end; done *= 2) {
      std::memcpy(start + begin + done, start + begin, std::min(done, end - begin - done));
    }
  }
}

void StagingArea::inspect(int64_t frame) {
  std::byte* start = frame_start(frame);
  const Filling& filling = fillings_.at(frame);
  for (std::size_t band = 0; band < bands_.size(); ++band) {
    inspect_band(start, band, filling.poison);
  }
  for (std::size_t i = 0; i < drawn_.size(); ++i) {
    if (layout_.inputs[i] && pass_over(start, i, nullptr) != filling.digests[i]) {
      throw Failure(Status::policy_violation,
                    fmt::format("the call changed the input {}", workload_.inputs[i].name));
    }
  }
  if (layout_.in_place) intact_ = filling.call_inputs;
}

void StagingArea::wipe_inputs(int64_t frame) {
  intact_.reset();
  for (std::size_t i = 0; i < drawn_.size(); ++i) {
    const std::optional<int64_t> offset = layout_.inputs[i];
    if (!offset) continue;
    for_each_piece(byte_size(workload_.inputs[i].type), [&](Range piece) {
      std::fill_n(frame_start(frame) + *offset + piece.begin, piece.size(), nan_in_every_type);
    });
  }
}

void StagingArea::inspect_band(const std::byte* frame, std::size_t band, Poison poison) const {
  const auto& [range, before, after] = bands_[band];
  const std::span bytes(frame + range.begin, range.size());
  const std::array pattern = band_pattern(band, poison);
  const auto differs = [&](const std::byte& value) {
    return value != pattern.at((&value - frame) % 2);
  };
  if (!differs(bytes[0]) && !differs(bytes[1]) &&
      std::memcmp(bytes.data(), &bytes[2], bytes.size() - 2) == 0) {
    return;
  }
  const auto past = std::find_if(bytes.begin(), bytes.end(), differs) - bytes.begin();
  const auto ahead = std::find_if(bytes.rbegin(), bytes.rend(), differs) - bytes.rbegin();
  const bool overran = after.empty() || (!before.empty() && past <= ahead);
  throw Failure(Status::policy_violation,
                overran ? fmt::format("the call wrote out of bounds, at byte {} after the {}",
                                      past + 1, before)
                        : fmt::format("the call wrote out of bounds, at byte {} before the {}",
                                      ahead + 1, after));
}

std::uint64_t StagingArea::digest_of_outputs(int64_t frame) const {
  std::uint64_t digest = 0;
  for (const ConstView& output : outputs(output_bytes(frame))) {
    const std::string_view bytes(static_cast<const char*>(output.data), byte_size(output.type));
    digest = derive_key(digest, std::hash<std::string_view>()(bytes));
  }
  return digest;
}

View StagingArea::output(int64_t frame, std::size_t index) {
  return {frame_start(frame) + layout_.outputs.at(index), workload_.outputs.at(index).type};
}

std::span<const std::byte> StagingArea::output_bytes(int64_t frame) const {
  const int64_t first = layout_.outputs.empty() ? layout_.bytes : layout_.outputs.front();
  return {frame_start(frame) + first, frame_start(frame + 1)};
}

std::vector<ConstView> StagingArea::outputs(std::span<const std::byte> output_bytes) const {
  std::vector<ConstView> views;
  views.reserve(layout_.outputs.size());
  for (std::size_t i = 0; i < layout_.outputs.size(); ++i) {
    views.push_back(
        {&output_bytes[layout_.outputs[i] - layout_.outputs.front()], workload_.outputs[i].type});
  }
  return views;
}

}  // namespace kingpost
