// Finding a GPU. This file's source is the only user of wgpu-native's additions to webgpu.h.
#pragma once

#include <string>

#include "backends/webgpu/handle.h"

namespace kingpost::webgpu {

struct Adapter {
  Handle<WGPUInstance> instance;
  Handle<WGPUAdapter> handle;
  std::string name;
  /// "vulkan", "metal" or "d3d12".
  std::string api;
  bool software = false;
  bool discrete = false;
  WGPULimits limits{};

  bool has(WGPUFeatureName feature) const {
    return wgpuAdapterHasFeature(handle.get(), feature) != 0;
  }
};

/// Discrete GPUs are numbered first, and software adapters last. Throws if there is no such one.
Adapter find_adapter(int index);

/// Blocks until all submitted work is done, and its callbacks have run.
void poll(WGPUDevice device);

double nanoseconds_per_tick(WGPUQueue queue);

}  // namespace kingpost::webgpu
