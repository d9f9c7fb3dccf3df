// A device's work: dispatches, copies to and from the host, waiting and timing.
#pragma once

#include <array>

#include "backends/webgpu/device.h"

namespace kingpost::webgpu {

/// Workgroups along x, y and z.
using Grid = std::array<std::uint32_t, 3>;

/// At least `groups` workgroups, in rows along x that are as long as the device allows.
Grid fold_grid(const Device& device, int64_t groups);

/// Where a shader leaves a bad index that it met: a flag and the index, of 64 bits each.
struct IndexFault {
  std::unique_ptr<Buffer> buffer;
  /// Throws the operator's own error.
  std::function<void(int64_t index)> raise;
};

/// Dispatches gather in one pass, which is submitted when it is long, or when something needs its
/// results.
class Queue {
 public:
  explicit Queue(Device& device);

  /// A desktop resets a GPU whose submission takes two seconds. This is the work that a slow one of
  /// the adapter's kind does in a quarter of that, in flops.
  double most_work = 0;

  void dispatch(const Pipeline& pipeline, std::span<const WGPUBindGroup> groups, Grid grid,
                double work = 0);
  /// A word that the first bad index sets, until the next `wait`.
  Address spoilt() const { return spoilt_->address(); }
  /// Has the next `wait` look at it.
  void watch(const std::shared_ptr<const IndexFault>& fault);
  void wait();

  /// `fill` and `take` get the bytes [first, first + count), block by block. The address must be a
  /// multiple of 4.
  using Fill = std::function<void(int64_t first, int64_t count, std::byte* out)>;
  void write(Address to, int64_t bytes, const Fill& fill);
  void read(Address from, int64_t bytes, void* out);

  int64_t submitted_passes() const { return submitted_passes_; }
  bool has_timestamps() const { return stamps_ != nullptr; }
  /// By timestamps around each pass, or else by the host's clock.
  double time(const std::function<void()>& work);

 private:
  WGPUCommandEncoder encoder();
  void submit();
  void finish();
  void collect_stamps();
  void download(Address from, int64_t bytes, void* out);

  Device& device_;
  Handle<WGPUQueue> queue_;
  Handle<WGPUCommandEncoder> encoder_;
  Handle<WGPUComputePassEncoder> pass_;
  int64_t dispatches_ = 0;  ///< In that pass.
  double work_ = 0;         ///< Likewise.
  int64_t submitted_passes_ = 0;
  std::unique_ptr<Buffer> spoilt_;
  std::vector<std::shared_ptr<const IndexFault>> watched_;

  Handle<WGPUBuffer> readable_;
  int64_t readable_bytes_ = 0;

  Handle<WGPUQuerySet> stamps_;
  Handle<WGPUBuffer> resolved_stamps_;
  std::uint32_t written_stamps_ = 0;
  /// Set during `time`.
  std::optional<double> ticks_;
};

}  // namespace kingpost::webgpu
