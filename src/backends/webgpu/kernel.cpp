#include "backends/webgpu/kernel.h"

#include <fmt/core.h>

#include <bit>
#include <cstring>
#include <numeric>

#include "base/dtype.h"
#include "base/shape.h"

namespace kingpost::webgpu {
namespace {

/// About how many flops take as long as the task.
double work_of(const Task& task) {
  constexpr double for_a_term = 16;
  constexpr double for_a_byte = 16;
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  double work = 0;
  for (const Call& call : task.calls) work += real(call.op->flops());
  for (const Expression* each : {&task.prologue, &task.epilogue}) {
    work += for_a_term * real(std::ssize(each->terms)) * real(element_count(each->shape));
  }
  for (const Operand& operand : task.operands) work += for_a_byte * real(byte_size(operand.type));
  for (const auto& output : task.outputs) {
    work += output ? for_a_byte * real(byte_size(*output)) : 0;
  }
  return work;
}

}  // namespace

bool Gpu::can_bind(const Task& task) const {
  // A tensor is bound for each place in the task that reads it.
  int64_t count = 0;
  const auto add = [&](DType dtype, int64_t span) {
    const int64_t bytes = checked_mul(span, element_size(dtype));
    count += ceil_div(bound_bytes(bytes), device.binding_window(bytes));
  };
  const auto read = [&](int index) {
    if (index >= 0) add(task.operands[index].type.dtype, task.operands[index].span());
  };
  for (const std::optional<Output>& output : task.outputs) {
    if (output) add(output->dtype, output->span());
  }
  int64_t operators = std::ssize(task.calls);
  for (const Call& call : task.calls) std::ranges::for_each(call.inputs, read);
  for (const Expression* expression : {&task.prologue, &task.epilogue}) {
    for (const Expression::Term& term : expression->terms) {
      if (term.kind == Expression::Term::Kind::operand) read(term.index);
      if (term.kind == Expression::Term::Kind::apply) ++operators;
    }
  }
  // One is kept for the start of a dispatch. An operator alone is refused later, by its limit's
  // name.
  constexpr std::uint32_t most_worth_fusing = 16;
  return operators <= 1 ||
         count <= std::min(device.limits().maxStorageBuffersPerShaderStage - 1, most_worth_fusing);
}

ShaderKernel::ShaderKernel(const Task& task, Gpu& gpu, int64_t usual_size)
    : gpu_(gpu), work_(work_of(task)) {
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
  groups_ = groups;
  const double share = std::min(gpu_.queue.most_work / work_, 1.0);
  const int64_t most =
      std::clamp<int64_t>(static_cast<int64_t>(share * static_cast<double>(groups)), 1,
                          gpu_.device.limits().maxComputeWorkgroupsPerDimension);
  const int64_t dispatches = std::max<int64_t>(ceil_div(groups, most), 1);
  dispatch_groups_ = std::max<int64_t>(ceil_div(groups, dispatches), 1);
  shader.include("parts/grid");
  shader.append(dispatches == 1 ? "fn first_group() -> u32 { return 0u; }\n"
                                : "@group(1) @binding(0) var<storage, read> dispatch_start: u32;\n"
                                  "fn first_group() -> u32 { return dispatch_start; }\n");
  slots_ = shader.slots();
  gpu_.device.require_limit(
      "the bindings of one step's tensors", std::ssize(slots_) + (dispatches > 1 ? 1 : 0),
      "maxStorageBuffersPerShaderStage", gpu_.device.limits().maxStorageBuffersPerShaderStage);
  source_ = {.code = shader.text(), .groups = {{}}};
  if (dispatches > 1) source_.groups.push_back({true});
  // Temporaries share a buffer, as do a constant and its views, and one dispatch cannot bind a
  // buffer both as read-only and as writable.
  source_.groups[0].assign(slots_.size(), false);
  description_ = fmt::format("{}; {} workgroups of {}", method, groups, size_);
  if (dispatches > 1) description_ += fmt::format(", in {} dispatches", dispatches);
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
  if (groups_ > dispatch_groups_) load_starts();
}

void ShaderKernel::load_starts() {
  constexpr int64_t pitch = 256;  // Any device can bind at a multiple of this.
  const int64_t dispatches = ceil_div(groups_, dispatch_groups_);
  starts_ = gpu_.device.allocate(dispatches * pitch);
  gpu_.queue.write(
      starts_->address(), dispatches * pitch, [this](int64_t first, int64_t count, std::byte* out) {
        for (int64_t at = 0; at < count; at += pitch) {
          const auto start = static_cast<std::uint32_t>((first + at) / pitch * dispatch_groups_);
          std::memcpy(out + at, &start, sizeof start);
        }
      });
  for (int64_t i = 0; i < dispatches; ++i) {
    const Binding binding{starts_->address() + i * pitch, 4};
    start_groups_.push_back(gpu_.device.bind(*pipeline_, 1, {&binding, 1}));
  }
}

Address ShaderKernel::address_of(const Slot& slot, const Launch& launch) const {
  if (slot.kind == Slot::Kind::fault) return fault_->buffer->address();
  if (slot.kind == Slot::Kind::spoilt) return gpu_.queue.spoilt();
  return (slot.kind == Slot::Kind::operand ? launch.operands : launch.outputs)[slot.index] +
         slot.offset;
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
  for (int64_t first = 0; first < groups_; first += dispatch_groups_) {
    const auto count = static_cast<std::uint32_t>(std::min(dispatch_groups_, groups_ - first));
    const std::array groups{group_.get(),
                            starts_ ? start_groups_[first / dispatch_groups_].get() : nullptr};
    gpu_.queue.dispatch(*pipeline_, {groups.data(), source_.groups.size()}, {count, 1, 1},
                        work_ * count / static_cast<double>(groups_));
  }
  if (fault_) gpu_.queue.watch(fault_);
}

}  // namespace kingpost::webgpu
