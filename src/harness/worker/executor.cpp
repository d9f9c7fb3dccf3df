#include "harness/worker/executor.h"

#include <fmt/core.h>

#include <chrono>
#include <cstring>
#include <string_view>

#include "base/shape.h"
#include "harness/failure.h"

namespace kingpost {

std::size_t hash_memory(std::span<const std::byte> memory) {
  return std::hash<std::string_view>()(
      {reinterpret_cast<const char*>(memory.data()), memory.size()});
}

void refuse_changed_constant(const std::string& name) {
  throw Failure(Status::policy_violation, fmt::format("the kernel changed the constant {}", name));
}

void Prepared::decode() { throw Failure(Status::unsupported, "only a Llama case decodes"); }

double Prepared::time(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count();
}

HeldConstants::HeldConstants(const Job& job) {
  for (const Workload::Input& input : job.workload.inputs) {
    ConstView view{nullptr, input.type};
    if (input.constant) {
      Held& held = held_.emplace_back();
      held.name = input.name;
      held.memory = AlignedMemory(checked_add(byte_size(input.type), 2 * guard_band_bytes));
      job.fetch(static_cast<int>(views_.size()), held.elements().data());
      held.hash = hash_memory(held.elements());
      view.data = held.elements().data();
    }
    views_.push_back(view);
  }
  surround_with(std::vector(guard_band_bytes, nan_in_every_type).data());
}

std::span<std::byte> HeldConstants::Held::elements() const {
  return {memory.data() + guard_band_bytes, memory.data() + memory.size() - guard_band_bytes};
}

void HeldConstants::surround_with(const std::byte* band) const {
  for (const Held& held : held_) {
    std::memcpy(held.memory.data(), band, guard_band_bytes);
    std::memcpy(held.elements().data() + held.elements().size(), band, guard_band_bytes);
  }
}

void HeldConstants::verify() const {
  for (const Held& held : held_) {
    if (hash_memory(held.elements()) != held.hash) refuse_changed_constant(held.name);
  }
}

}  // namespace kingpost
