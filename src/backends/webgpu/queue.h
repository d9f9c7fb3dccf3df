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

/// Dispatches gather in one pass, which is submitted when something needs its results.
class Queue {
 public:
  explicit Queue(Device& device);

  void dispatch(const Pipeline& pipeline, std::span<const Handle<WGPUBindGroup>> groups, Grid grid);
  /// Has the next `wait` look at it.
  void watch(const std::shared_ptr<const IndexFault>& fault);
  void wait();

  /// `fill` and `take` get the bytes [first, first + count), block by block. The address must be a
  /// multiple of 4.
  using Fill = std::function<void(int64_t first, int64_t count, std::byte* out)>;
  void write(Address to, int64_t bytes, const Fill& fill);
  void read(Address from, int64_t bytes, void* out);

  bool has_timestamps() const { return stamps_ != nullptr; }
  /// By timestamps around each pass, or else by the host's clock.
  double time(const std::function<void()>& work);

 private:
  WGPUCommandEncoder encoder();
  void submit();
  void finish();
  void download(Address from, int64_t bytes, void* out);

  Device& device_;
  Handle<WGPUQueue> queue_;
  Handle<WGPUCommandEncoder> encoder_;
  Handle<WGPUComputePassEncoder> pass_;
  int64_t dispatches_ = 0;  ///< In that pass.
  std::vector<std::shared_ptr<const IndexFault>> watched_;

  Handle<WGPUBuffer> readable_;
  int64_t readable_bytes_ = 0;

  Handle<WGPUQuerySet> stamps_;
  Handle<WGPUBuffer> resolved_stamps_;
  /// Set during `time`.
  std::optional<double> ticks_;
};

}  // namespace kingpost::webgpu
