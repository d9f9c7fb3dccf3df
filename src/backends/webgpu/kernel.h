// What every WebGPU kernel is: one shader, in as few dispatches as the device allows.
#pragma once

#include "backends/webgpu/queue.h"
#include "backends/webgpu/shader.h"

namespace kingpost::webgpu {

struct Gpu {
  explicit Gpu(int index) : device(index), queue(device) {}

  /// About how many threads keep the device busy. WebGPU does not tell how many cores it has.
  int64_t busy_threads() const { return device.adapter().software ? 256 : 16384; }
  /// Whether one shader may have all the task's tensors. That ends a fused chain.
  bool can_bind(const Task& task) const;

  Device device;
  Queue queue;
};

/// A kernel's constructor writes its shader and calls `finish`; `load` compiles it.
class ShaderKernel : public Kernel {
 public:
  std::string describe() const final { return description_; }
  void load() final;
  void enqueue(const Launch& launch) final;

 protected:
  /// Declares the knob WORKGROUP_SIZE, which lists the usual sizes but takes any that the device
  /// does.
  ShaderKernel(const Task& task, Gpu& gpu, int64_t usual_size);

  /// The largest power of two up to about `wanted` that divides the workgroup.
  int64_t dividing(int64_t wanted) const;
  /// Adds parts/team.wgsl, and gives the teams in a workgroup.
  int64_t form_teams(Shader& shader, int64_t members, bool adjacent) const;
  int64_t workgroup_memory() const { return gpu_.device.limits().maxComputeWorkgroupStorageSize; }
  void require_workgroup_memory(int64_t bytes) const;

  void finish(Shader& shader, int64_t groups, std::string_view method);
  /// For a file that defines `visit`, over so many elements.
  void finish_map(Shader& shader, std::string_view file, int64_t count,
                  Wgsl::Replacements replacements = {});
  /// For a shader with `report_faults`.
  void on_fault(std::function<void(int64_t index)> raise);

  Gpu& gpu_;
  /// The threads in a workgroup.
  int64_t size_ = 0;

 private:
  void load_starts();
  Address address_of(const Slot& slot, const Launch& launch) const;

  std::string description_;
  PipelineSource source_;
  std::vector<Slot> slots_;
  double work_;
  int64_t groups_ = 0;
  int64_t dispatch_groups_ = 1;
  /// With several dispatches, each binds the number of its first workgroup.
  std::unique_ptr<Buffer> starts_;
  std::vector<Handle<WGPUBindGroup>> start_groups_;
  std::shared_ptr<IndexFault> fault_;
  std::shared_ptr<const Pipeline> pipeline_;

  // What the last launch bound. The references keep a new buffer from taking an old one's handle.
  Handle<WGPUBindGroup> group_;
  std::vector<Binding> bindings_;
  std::vector<Handle<WGPUBuffer>> bound_buffers_;
};

}  // namespace kingpost::webgpu
