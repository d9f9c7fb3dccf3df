#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "base/memory.h"
#include "base/parallel.h"
#include "harness/inputs/call_inputs.h"
#include "harness/process/shared_memory.h"
#include "harness/worker/frame.h"

namespace kingpost {

/// What guard bands hold, read as any floating type. A maximum can hide NaN, but not a huge value.
/// `harmless` is for telling whether a kernel's fault comes from reading them.
enum class Poison : std::uint8_t { nan, huge, hugely_negative, harmless };

/// A case's inputs, and the frames in shared memory through which workers get them.
/// If the frame is `in_place` it is the only copy.
class StagingArea {
 public:
  /// The workload must outlive the staging area. Nothing large is allocated before `load`.
  StagingArea(const Workload& workload, FrameLayout layout, int memory);
  StagingArea(const StagingArea&) = delete;
  StagingArea& operator=(const StagingArea&) = delete;
  ~StagingArea();

  /// The memory that a loaded staging area holds.
  static int64_t bytes_needed(const FrameLayout& layout);

  const FrameLayout& layout() const { return layout_; }
  int64_t frames() const { return frames_; }
  int64_t shared_bytes() const { return shared_.size(); }
  /// For handing over constants. It overlaps the frames, but no tensor of one that is in place.
  std::span<std::byte> window() const;

  /// `parallel` must last as long as the staging area.
  void load(const std::vector<SourcePtr>& draw, Parallel& parallel);
  /// An entry for each input, set for the constants.
  const std::vector<SourcePtr>& constants() const { return constants_; }
  /// A source for each input, good until the next `load`.
  std::vector<SourcePtr> inputs(const CallInputs& call_inputs) const;

  /// Writes a frame's inputs and guard bands, and fills its outputs with NaN.
  void fill(int64_t frame, const CallInputs& call_inputs, Poison poison = Poison::nan);
  /// Throws `policy_violation` if anything but the outputs differs from what `fill` wrote.
  void inspect(int64_t frame);
  /// Overwrites a frame's inputs, so that no other mapping of them can pass for an output.
  void wipe_inputs(int64_t frame);
  /// Makes the next `fill` write the inputs, even if they were there at the last `inspect`.
  void distrust() { intact_.reset(); }

  /// Gives the first frames huge pages, where the system allows.
  void populate(int64_t frames);
  /// Reads this much other memory, on all threads.
  void flush_caches(int64_t bytes);
  /// Waits until the threads that did the work above have gone to sleep.
  void let_threads_sleep();

  /// For a result that a worker left in its own memory.
  View output(int64_t frame, std::size_t index);
  /// The end of a frame, from its first output on; and the outputs in that, or in a copy of it.
  std::span<const std::byte> output_bytes(int64_t frame) const;
  std::vector<ConstView> outputs(std::span<const std::byte> output_bytes) const;
  std::uint64_t digest_of_outputs(int64_t frame) const;

 private:
  class StagedInput;
  struct Band {
    Range range;
    std::string before;  ///< The tensors on either side, if there are any.
    std::string after;
  };

  /// What `fill` wrote.
  struct Filling {
    CallInputs call_inputs;
    Poison poison = Poison::nan;
    std::vector<std::uint64_t> digests;  ///< Of each input.
  };

  std::byte* frame_start(int64_t frame) const { return shared_.data() + frame * layout_.bytes; }
  void inspect_band(const std::byte* frame, std::size_t band, Poison poison) const;
  /// Digests an input in a frame, writing it first if there is a source.
  std::uint64_t pass_over(std::byte* frame, std::size_t input, const Source* source);
  SourcePtr source_of(std::size_t input, const CallInputs& call_inputs) const;
  /// Cuts [0, count) into pieces, which are visited in parallel if the frame is large.
  void for_each_piece(int64_t count, const std::function<void(Range)>& visit);

  const Workload& workload_;
  FrameLayout layout_;
  int64_t frames_;
  int memory_;
  Mapping shared_;
  std::vector<Band> bands_;
  std::vector<Filling> fillings_;
  int64_t populated_bytes_ = 0;
  AlignedMemory filler_;
  Parallel* parallel_ = nullptr;
  bool threads_awake_ = false;
  std::vector<AlignedMemory> held_;
  std::vector<SourcePtr> drawn_;
  /// The set of inputs that a frame in place is known to hold.
  std::optional<CallInputs> intact_;
  std::vector<SourcePtr> constants_;
};

}  // namespace kingpost
