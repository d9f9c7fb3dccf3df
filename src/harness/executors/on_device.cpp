#include "harness/executors/on_device.h"

#include <algorithm>

#include "base/shape.h"
#include "graph/access.h"

namespace kingpost {

Address PreparedOnDevice::Resident::tensor() const {
  const Address start = buffer->address();
  return {start.handle, start.offset + margin_bytes};
}

View PreparedOnDevice::Resident::around(void* host_tensor) const {
  return {static_cast<std::byte*>(host_tensor) - margin_bytes, {DType::u8, {bytes}}};
}

PreparedOnDevice::PreparedOnDevice(const Job& job, Constants constants)
    : context_(job.context),
      backend_(*Access::backend(context_)),
      on_host_(backend_.uses_host_memory()) {
  if (on_host_) return;
  for (int i = 0; i < std::ssize(job.workload.inputs); ++i) {
    const Workload::Input& input = job.workload.inputs[i];
    if (!input.constant) {
      input_addresses_.push_back(variables_.emplace_back(reside(input.name, input.type)).tensor());
    } else if (constants == Constants::fetched) {
      input_addresses_.push_back(constants_.emplace_back(fetch(job, i)).tensor());
    }
  }
  for (const Workload::Output& output : job.workload.outputs) {
    output_addresses_.push_back(outputs_.emplace_back(reside(output.name, output.type)).tensor());
  }
}

std::optional<DeviceInfo> PreparedOnDevice::device() const {
  return on_host_ ? std::nullopt : std::optional(backend_.info());
}

PreparedOnDevice::Resident PreparedOnDevice::reside(const std::string& name,
                                                    const TensorType& type) const {
  // Rounded down, since two tensors share the band between them and must not both bring it back.
  constexpr int64_t unit = 256;
  const int64_t bytes = checked_add(byte_size(type), 2 * margin_bytes) / unit * unit;
  return {name, bytes, backend().allocate(bytes)};
}

PreparedOnDevice::Resident PreparedOnDevice::fetch(const Job& job, int input) const {
  const Workload::Input& declared = job.workload.inputs[input];
  Resident constant = reside(declared.name, declared.type);
  const AlignedMemory host(constant.bytes);
  std::fill_n(host.data(), host.size(), nan_in_every_type);
  job.fetch(input, host.data() + margin_bytes);
  constant.hash = hash_memory({host.data(), host.data() + host.size()});
  backend().write(constant.around(host.data() + margin_bytes), constant.buffer->address());
  backend().wait();
  return constant;
}

void PreparedOnDevice::upload(std::span<const View> inputs, std::span<const View> outputs) {
  if (on_host_) return;
  const auto write = [this](const std::vector<Resident>& residents, std::span<const View> views) {
    for (std::size_t i = 0; i < views.size(); ++i) {
      backend().write(residents[i].around(views[i].data), residents[i].buffer->address());
    }
  };
  write(variables_, inputs);
  write(outputs_, outputs);
  backend().wait();
}

void PreparedOnDevice::download(std::span<const View> inputs, std::span<const View> outputs) {
  if (on_host_) return;
  const auto read = [this](const std::vector<Resident>& residents, std::span<const View> views) {
    for (std::size_t i = 0; i < views.size(); ++i) {
      backend().read(residents[i].buffer->address(), residents[i].around(views[i].data));
    }
  };
  backend().wait();
  read(outputs_, outputs);
  read(variables_, inputs);
}

bool PreparedOnDevice::flush_caches() {
  backend().flush_caches();
  return true;
}

void PreparedOnDevice::finish() {
  for (const Resident& constant : constants_) {
    const AlignedMemory host(constant.bytes);
    backend().read(constant.buffer->address(), constant.around(host.data() + margin_bytes));
    if (hash_memory({host.data(), host.data() + host.size()}) != constant.hash) {
      refuse_changed_constant(constant.name);
    }
  }
}

}  // namespace kingpost
