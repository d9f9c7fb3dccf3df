// One WebGPU device: its errors, buffers and compiled shaders.
#pragma once

#include <optional>
#include <vector>

#include "backends/webgpu/adapter.h"
#include "kingpost/error.h"
#include "runtime/backend.h"

namespace kingpost::webgpu {

/// The bytes that a tensor is bound with: whole fours of elements, and never none.
constexpr int64_t bound_bytes(int64_t bytes) { return round_up(bytes == 0 ? 1 : bytes, 16); }

/// Its address's handle is the WGPUBuffer.
class DeviceBuffer final : public Buffer {
 public:
  explicit DeviceBuffer(Handle<WGPUBuffer> buffer) : buffer_(std::move(buffer)) {}
  Address address() const override { return {buffer_.get()}; }

 private:
  Handle<WGPUBuffer> buffer_;
};

inline WGPUBuffer buffer_of(Address address) { return static_cast<WGPUBuffer>(address.handle); }

struct PipelineSource {
  std::string code;
  std::string entry_point = "main";
  /// For each binding of each group, whether it is read-only. All are storage buffers.
  std::vector<std::vector<bool>> groups{};

  bool operator==(const PipelineSource&) const = default;
};

struct Pipeline {
  Handle<WGPUComputePipeline> handle;
  std::vector<Handle<WGPUBindGroupLayout>> layouts;
};

/// A buffer's bytes from `address` on, as one binding.
struct Binding {
  Address address;
  int64_t bytes = 0;
};

class Device {
 public:
  explicit Device(int index);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  WGPUDevice handle() const { return handle_.get(); }
  const Adapter& adapter() const { return adapter_; }
  const WGPULimits& limits() const { return adapter_.limits; }
  int64_t largest_workgroup() const;
  /// The bytes of each binding of a tensor that has so many in all.
  int64_t binding_window(int64_t bytes) const;

  /// Throws the first error since the last call, as a `kind` if it is one of validation. Once the
  /// device is lost it always throws.
  void check(ErrorKind kind = ErrorKind::runtime);
  /// These throw `unsupported`, naming the limit.
  void require_binding(std::string_view what, int64_t bytes) const;
  void require_limit(std::string_view what, int64_t needed, std::string_view limit,
                     int64_t most) const;

  Handle<WGPUBuffer> make_buffer(int64_t bytes, WGPUBufferUsage usage);
  /// Zeroed storage, with room for `bound_bytes` from any offset in it.
  std::unique_ptr<Buffer> allocate(int64_t bytes);

  /// Throws `invalid_argument` with the compiler's words. The latest pipelines are kept.
  std::shared_ptr<const Pipeline> compile(const PipelineSource& source);
  Handle<WGPUBindGroup> bind(const Pipeline& pipeline, int group,
                             std::span<const Binding> bindings);

  /// How tests stand in for a poorer driver. The limits may only be lowered.
  WGPULimits& limits() { return adapter_.limits; }
  std::function<std::string(const std::string& code)> rewrite;

 private:
  std::shared_ptr<const Pipeline> make_pipeline(const PipelineSource& source);

  struct Fault {
    WGPUErrorType type;
    std::string message;
  };
  // Before the device, whose callbacks may write them as it ends.
  std::optional<Fault> fault_;
  std::optional<std::string> loss_;
  Adapter adapter_;
  Handle<WGPUDevice> handle_;
  /// The last used is last.
  std::vector<std::pair<PipelineSource, std::shared_ptr<const Pipeline>>> pipelines_;
};

}  // namespace kingpost::webgpu
