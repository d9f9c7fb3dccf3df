#pragma once

#include <cstddef>
#include <random>
#include <vector>

#include "base/memory.h"
#include "harness/process/shared_memory.h"
#include "harness/worker/executor.h"
#include "harness/worker/frame.h"

namespace kingpost {

/// A prepared case with the worker's private copy of a frame, on which it times calls itself.
/// A frame that is `in_place` is used where it lies, at the start of `shared`.
class CaseCaller {
 public:
  CaseCaller(Executor& executor, const Job& job, const FrameLayout& layout, std::byte* shared);

  /// Copies a frame in, makes one call and copies it back. Returns the call's nanoseconds.
  double run(std::byte* shared_frame, int64_t flush_bytes);
  /// The nanoseconds of `calls` calls on the frame as it is.
  double repeat(int64_t calls, int64_t flush_bytes);
  /// One call on the frame as it is. On a device it may only have been enqueued.
  void call() { prepared_->call(inputs_, outputs_); }
  /// Readies the first frames of shared memory for `call_on`, which calls on one where it lies.
  void bind(const Mapping& shared, int64_t frames);
  void call_on(int64_t frame) { prepared_->call(bound_[frame].inputs, bound_[frame].outputs); }
  std::optional<DeviceInfo> device() const { return prepared_->device(); }
  void finish() { prepared_->finish(); }
  Prepared& prepared() { return *prepared_; }

 private:
  struct BoundFrame {
    std::vector<ConstView> inputs;
    std::vector<View> outputs;
  };

  double call_on_new_frame(int64_t flush_bytes);
  void flush(int64_t bytes);
  void copy_back(std::byte* shared_frame, const std::vector<Range>& pieces) const;

  bool in_place_;
  int64_t frame_bytes_;
  AlignedMemory frame_;
  AlignedMemory filler_;
  std::unique_ptr<Prepared> prepared_;
  std::vector<ConstView> inputs_;
  std::vector<View> writable_inputs_;
  std::vector<View> outputs_;
  std::vector<BoundFrame> bound_;
  std::vector<Range> output_pieces_;
  std::vector<Range> other_pieces_;
  std::minstd_rand random_{std::random_device()()};
};

}  // namespace kingpost
