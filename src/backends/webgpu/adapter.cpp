#include "backends/webgpu/adapter.h"

#include <wgpu.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "base/error.h"

namespace kingpost::webgpu {
namespace {

Handle<WGPUInstance> make_instance() {
  // Left to itself, wgpu falls back to OpenGL without a word when it finds no other driver.
  WGPUInstanceExtras extras{};
  extras.chain.sType = static_cast<WGPUSType>(WGPUSType_InstanceExtras);
  extras.backends = WGPUInstanceBackend_Primary;
  extras.flags = WGPUInstanceFlag_DiscardHalLabels;
  WGPUInstanceDescriptor descriptor{};
  descriptor.nextInChain = &extras.chain;
  return Handle<WGPUInstance>(wgpuCreateInstance(&descriptor));
}

/// The Vulkan loader finds the driver that was installed beside it only while XDG_DATA_DIRS is
/// unset, and takes another place to look only from the environment.
Handle<WGPUInstance> make_instance_with_drivers() {
  constexpr const char* variable = "VK_ADD_DRIVER_FILES";
  Handle<WGPUInstance> instance = make_instance();
  if (wgpuInstanceEnumerateAdapters(instance.get(), nullptr, nullptr) != 0) return instance;
  setenv(variable, KINGPOST_VULKAN_DRIVERS, 0);
  return make_instance();
}

struct Listed {
  int rank = 0;
  Adapter adapter;
};

Listed describe_adapter(WGPUAdapter handle) {
  Adapter adapter;
  adapter.handle.reset(handle);
  WGPUAdapterInfo info{};
  wgpuAdapterGetInfo(handle, &info);
  wgpuAdapterGetLimits(handle, &adapter.limits);
  adapter.name = string_of(info.device);
  adapter.api = info.backendType == WGPUBackendType_Metal   ? "metal"
                : info.backendType == WGPUBackendType_D3D12 ? "d3d12"
                                                            : "vulkan";
  adapter.software = info.adapterType == WGPUAdapterType_CPU;
  adapter.discrete = info.adapterType == WGPUAdapterType_DiscreteGPU;
  const int rank = adapter.software ? WGPUAdapterType_Unknown + 1 : info.adapterType;
  wgpuAdapterInfoFreeMembers(info);
  return {rank, std::move(adapter)};
}

}  // namespace

Adapter find_adapter(int index) {
  Handle<WGPUInstance> instance = make_instance_with_drivers();
  std::vector<WGPUAdapter> handles(wgpuInstanceEnumerateAdapters(instance.get(), nullptr, nullptr));
  if (handles.empty()) {
    fail(ErrorKind::unsupported,
         "webgpu: there is no adapter. Install the GPU's Vulkan driver, or run `make webgpu` for a "
         "software one; OpenGL is not used");
  }
  wgpuInstanceEnumerateAdapters(instance.get(), nullptr, handles.data());
  std::vector<Listed> listed;
  listed.reserve(handles.size());
  for (WGPUAdapter handle : handles) listed.push_back(describe_adapter(handle));
  std::ranges::stable_sort(listed, {}, &Listed::rank);

  if (index < 0 || index >= std::ssize(listed)) {
    std::string names;
    for (std::size_t i = 0; i < listed.size(); ++i) {
      names += fmt::format("{}{} is {}", i == 0 ? "" : ", ", i, listed[i].adapter.name);
    }
    fail(ErrorKind::unsupported, "webgpu: there is no device {} ({})", index, names);
  }
  Adapter adapter = std::move(listed[index].adapter);
  adapter.instance = std::move(instance);
  return adapter;
}

// wgpuInstanceWaitAny, the standard way, is not implemented.
void poll(WGPUDevice device) { wgpuDevicePoll(device, 1, nullptr); }

double nanoseconds_per_tick(WGPUQueue queue) { return wgpuQueueGetTimestampPeriod(queue); }

}  // namespace kingpost::webgpu
