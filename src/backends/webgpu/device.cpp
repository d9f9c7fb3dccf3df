#include "backends/webgpu/device.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <fstream>
#include <utility>

#include "base/error.h"

namespace kingpost::webgpu {
namespace {

/// Enough for a model's layers, which repeat a few shapes.
constexpr std::size_t kept_pipelines = 128;

/// wgpu opens each message with lines that say only that it is an error.
std::string without_preamble(std::string message) {
  constexpr std::string_view cause = "Caused by:";
  if (const auto at = message.find(cause); at != std::string::npos) {
    message.erase(0, at + cause.size());
  }
  message.erase(0, message.find_first_not_of(" \n"));
  if (message.starts_with("In wgpu")) message.erase(0, message.find('\n'));
  message.erase(0, message.find_first_not_of(" \n"));
  return message.erase(message.find_last_not_of(" \n") + 1);
}

void save_if_asked(const std::string& code) {
  const char* folder = std::getenv("KINGPOST_SHADERS");  // NOLINT(concurrency-mt-unsafe)
  if (folder == nullptr || *folder == 0) return;
  const std::string path = fmt::format("{}/{:016x}.wgsl", folder, std::hash<std::string>()(code));
  if (!(std::ofstream(path) << code << std::flush)) {
    fail(ErrorKind::runtime, "webgpu: cannot write {}; KINGPOST_SHADERS must name a folder", path);
  }
}

Handle<WGPUBindGroupLayout> make_layout(WGPUDevice device, const std::vector<bool>& read_only) {
  std::vector<WGPUBindGroupLayoutEntry> entries(read_only.size());
  for (std::size_t i = 0; i < entries.size(); ++i) {
    entries[i].binding = static_cast<std::uint32_t>(i);
    entries[i].visibility = WGPUShaderStage_Compute;
    entries[i].buffer.type =
        read_only[i] ? WGPUBufferBindingType_ReadOnlyStorage : WGPUBufferBindingType_Storage;
  }
  const WGPUBindGroupLayoutDescriptor descriptor{nullptr, {}, entries.size(), entries.data()};
  return Handle<WGPUBindGroupLayout>(wgpuDeviceCreateBindGroupLayout(device, &descriptor));
}

}  // namespace

Device::Device(int index) : adapter_(find_adapter(index)) {
  std::vector<WGPUFeatureName> features{WGPUFeatureName_ShaderF16, WGPUFeatureName_TimestampQuery};
  std::erase_if(features, [&](WGPUFeatureName feature) { return !adapter_.has(feature); });

  WGPUDeviceDescriptor descriptor{};
  descriptor.requiredFeatureCount = features.size();
  descriptor.requiredFeatures = features.data();
  descriptor.requiredLimits = &adapter_.limits;
  // Without these two, any error ends the process.
  descriptor.deviceLostCallbackInfo = {
      nullptr, WGPUCallbackMode_AllowSpontaneous,
      [](const WGPUDevice*, WGPUDeviceLostReason, WGPUStringView message, void* self, void*) {
        static_cast<Device*>(self)->loss_ = string_of(message);
      },
      this, nullptr};
  descriptor.uncapturedErrorCallbackInfo = {
      nullptr,
      [](const WGPUDevice*, WGPUErrorType type, WGPUStringView message, void* self, void*) {
        auto& device = *static_cast<Device*>(self);
        const std::string words = without_preamble(string_of(message));
        // wgpu-native reports some losses as errors of validation.
        if (words.ends_with("device is lost")) device.loss_ = words;
        if (!device.fault_) device.fault_ = Fault{type, words};
      },
      this, nullptr};

  std::optional<std::string> answer;
  const WGPURequestDeviceCallback receive = [](WGPURequestDeviceStatus, WGPUDevice device,
                                               WGPUStringView message, void* self, void* words) {
    static_cast<Device*>(self)->handle_.reset(device);
    *static_cast<std::optional<std::string>*>(words) = string_of(message);
  };
  wgpuAdapterRequestDevice(adapter_.handle.get(), &descriptor,
                           {nullptr, WGPUCallbackMode_AllowProcessEvents, receive, this, &answer});
  while (!answer) wgpuInstanceProcessEvents(adapter_.instance.get());
  if (!handle_) {
    fail(ErrorKind::runtime, "webgpu: cannot open {}: {}", adapter_.name,
         without_preamble(*answer));
  }
}

int64_t Device::largest_workgroup() const {
  return std::min(limits().maxComputeInvocationsPerWorkgroup, limits().maxComputeWorkgroupSizeX);
}

int64_t Device::binding_window(int64_t bytes) const {
  const std::uint64_t most = limits().maxStorageBufferBindingSize;
  return std::cmp_less_equal(bound_bytes(bytes), most) ? bound_bytes(bytes)
                                                       : static_cast<int64_t>(std::bit_floor(most));
}

void Device::check(ErrorKind kind) {
  if (loss_) fail(ErrorKind::runtime, "webgpu: {} was lost ({})", adapter_.name, *loss_);
  if (!fault_) return;
  const Fault fault = *std::exchange(fault_, std::nullopt);
  fail(fault.type == WGPUErrorType_OutOfMemory ? ErrorKind::resource_exceeded : kind, "webgpu: {}",
       fault.message);
}

void Device::require_binding(std::string_view what, int64_t bytes) const {
  require_limit(fmt::format("the bytes of {}", what), bound_bytes(bytes),
                "maxStorageBufferBindingSize",
                static_cast<int64_t>(limits().maxStorageBufferBindingSize));
}

void Device::require_limit(std::string_view what, int64_t needed, std::string_view limit,
                           int64_t most) const {
  if (needed <= most) return;
  fail(ErrorKind::unsupported, "webgpu: {} are {}, but {} is {} on {}", what, needed, limit, most,
       adapter_.name);
}

Handle<WGPUBuffer> Device::make_buffer(int64_t bytes, WGPUBufferUsage usage) {
  const auto most =
      static_cast<int64_t>(std::min<std::uint64_t>(limits().maxBufferSize, INT64_MAX));
  require_limit("the bytes of a buffer", bytes, "maxBufferSize", most);
  const WGPUBufferDescriptor descriptor{nullptr, {}, usage, static_cast<std::uint64_t>(bytes), 0};
  Handle<WGPUBuffer> buffer(wgpuDeviceCreateBuffer(handle(), &descriptor));
  check();
  return buffer;
}

std::unique_ptr<Buffer> Device::allocate(int64_t bytes) {
  return std::make_unique<DeviceBuffer>(
      make_buffer(bound_bytes(checked_add(bytes, bound_bytes(0))),
                  WGPUBufferUsage_Storage | WGPUBufferUsage_CopySrc | WGPUBufferUsage_CopyDst));
}

std::shared_ptr<const Pipeline> Device::compile(const PipelineSource& source) {
  const auto found =
      std::ranges::find_if(pipelines_, [&](const auto& entry) { return entry.first == source; });
  if (found != pipelines_.end()) {
    std::rotate(found, found + 1, pipelines_.end());
  } else {
    pipelines_.emplace_back(source, make_pipeline(source));
    if (pipelines_.size() > kept_pipelines) pipelines_.erase(pipelines_.begin());
  }
  return pipelines_.back().second;
}

std::shared_ptr<const Pipeline> Device::make_pipeline(const PipelineSource& source) {
  save_if_asked(source.code);
  const std::string code = rewrite ? rewrite(source.code) : source.code;
  const WGPUShaderSourceWGSL wgsl{{nullptr, WGPUSType_ShaderSourceWGSL}, string_view_of(code)};
  const WGPUShaderModuleDescriptor text{&wgsl.chain, {}};
  const Handle<WGPUShaderModule> shader(wgpuDeviceCreateShaderModule(handle(), &text));
  check(ErrorKind::invalid_argument);

  auto pipeline = std::make_shared<Pipeline>();
  std::vector<WGPUBindGroupLayout> layouts;
  layouts.reserve(source.groups.size());
  for (const std::vector<bool>& group : source.groups) {
    layouts.push_back(pipeline->layouts.emplace_back(make_layout(handle(), group)).get());
  }
  const WGPUPipelineLayoutDescriptor groups{nullptr, {}, layouts.size(), layouts.data()};
  const Handle<WGPUPipelineLayout> layout(wgpuDeviceCreatePipelineLayout(handle(), &groups));
  check();

  const WGPUComputePipelineDescriptor descriptor{
      nullptr,
      {},
      layout.get(),
      {nullptr, shader.get(), string_view_of(source.entry_point), 0, nullptr}};
  pipeline->handle.reset(wgpuDeviceCreateComputePipeline(handle(), &descriptor));
  check(ErrorKind::invalid_argument);
  return pipeline;
}

Handle<WGPUBindGroup> Device::bind(const Pipeline& pipeline, int group,
                                   std::span<const Binding> bindings) {
  std::vector<WGPUBindGroupEntry> entries(bindings.size());
  for (std::size_t i = 0; i < entries.size(); ++i) {
    entries[i].binding = static_cast<std::uint32_t>(i);
    entries[i].buffer = buffer_of(bindings[i].address);
    entries[i].offset = bindings[i].address.offset;
    entries[i].size = bindings[i].bytes;
  }
  const WGPUBindGroupDescriptor descriptor{
      nullptr, {}, pipeline.layouts[group].get(), entries.size(), entries.data()};
  Handle<WGPUBindGroup> bound(wgpuDeviceCreateBindGroup(handle(), &descriptor));
  check();
  return bound;
}

}  // namespace kingpost::webgpu
