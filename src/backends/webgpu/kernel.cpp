#include "backends/webgpu/kernel.h"

#include <fmt/core.h>

#include <bit>
#include <numeric>

namespace kingpost::webgpu {

bool Gpu::can_bind(const Task& task) const {
  // A tensor is bound once for each place in the task that reads it.
  int64_t count = std::ssize(task.outputs);
  for (const Call& call : task.calls) {
    count += std::ranges::count_if(call.inputs, [](int operand) { return operand >= 0; });
  }
  for (const Expression* expression : {&task.prologue, &task.epilogue}) {
    count += std::ranges::count(expression->terms, Expression::Term::Kind::operand,
                                &Expression::Term::kind);
  }
  // No operator alone needs more than the eight that every device has.
  constexpr std::uint32_t most_worth_fusing = 16;
  return count <= std::min(device.limits().maxStorageBuffersPerShaderStage, most_worth_fusing);
}

ShaderKernel::ShaderKernel(const Task& task, Gpu& gpu, int64_t usual_size) : gpu_(gpu) {
  constexpr std::string_view knob = "WORKGROUP_SIZE";
  std::vector<int64_t> sizes{32, 64, 128, 256};
  if (const auto set = task.settings.find(knob); set != task.settings.end()) {
    sizes.push_back(set->second);
  }
  const int64_t most = gpu.device.largest_workgroup();
  std::erase_if(sizes, [&](int64_t size) { return size < 1 || size > most; });
  size_ = choose(task, knob, std::min(usual_size, most), sizes);
}

int64_t ShaderKernel::dividing(int64_t wanted) const {
  const auto bounded = static_cast<std::uint64_t>(std::clamp<int64_t>(wanted, 1, size_));
  return std::gcd(static_cast<int64_t>(std::bit_ceil(bounded)), size_);
}

int64_t ShaderKernel::form_teams(Shader& shader, int64_t members, bool adjacent) const {
  require_workgroup_memory(16 * size_);
  shader.include("parts/team");
  shader.define("TEAM", members);
  shader.define_flag("ADJACENT", adjacent);
  return size_ / members;
}

void ShaderKernel::require_workgroup_memory(int64_t bytes) const {
  gpu_.device.require_limit("the bytes of workgroup memory", bytes,
                            "maxComputeWorkgroupStorageSize", workgroup_memory());
}

void ShaderKernel::finish(Shader& shader, int64_t groups, std::string_view method) {
  shader.define("WORKGROUP_SIZE", size_);
  shader.define("THREADS", checked_mul(groups, size_));  // Only to refuse too many.
  grid_ = fold_grid(gpu_.device, groups);
  slots_ = shader.slots();
  source_ = {.code = shader.text(), .groups = {{}}};
  // Temporaries share a buffer, as do a constant and its views, and one dispatch cannot bind a
  // buffer both as read-only and as writable.
  source_.groups[0].assign(slots_.size(), false);
  description_ = fmt::format("{}; {} workgroups of {}", method, groups, size_);
}

void ShaderKernel::finish_map(Shader& shader, std::string_view file, int64_t count,
                              Wgsl::Replacements replacements) {
  shader.include("parts/map");
  shader.include(file, replacements);
  shader.define("COUNT", count);
  finish(shader, ceil_div(count, 4 * size_), "four elements in a thread");
}

void ShaderKernel::on_fault(std::function<void(int64_t index)> raise) {
  fault_ = std::make_shared<IndexFault>(IndexFault{nullptr, std::move(raise)});
}

void ShaderKernel::load() {
  pipeline_ = gpu_.device.compile(source_);
  if (fault_) fault_->buffer = gpu_.device.allocate(0);
  bindings_.resize(slots_.size());
  bound_buffers_.resize(slots_.size());
}

Address ShaderKernel::address_of(const Slot& slot, const Launch& launch) const {
  if (slot.kind == Slot::Kind::fault) return fault_->buffer->address();
  return (slot.kind == Slot::Kind::operand ? launch.operands : launch.outputs)[slot.index];
}

void ShaderKernel::enqueue(const Launch& launch) {
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    const Address address = address_of(slots_[i], launch);
    const Address last = bindings_[i].address;
    if (address.handle == last.handle && address.offset == last.offset) continue;
    bindings_[i] = {address, bound_bytes(slots_[i].bytes)};
    wgpuBufferAddRef(buffer_of(address));
    bound_buffers_[i].reset(buffer_of(address));
    group_.reset();
  }
  if (!group_) group_ = gpu_.device.bind(*pipeline_, 0, bindings_);
  gpu_.queue.dispatch(*pipeline_, {&group_, 1}, grid_);
  if (fault_) gpu_.queue.watch(fault_);
}

}  // namespace kingpost::webgpu
