#include "backends/generic/passes.h"

#include <fmt/format.h>

#include <array>

namespace kingpost::generic {

Address Location::in(const Launch& launch) const {
  switch (kind) {
    case Kind::operand: return launch.operands[index];
    case Kind::output: return launch.outputs[index];
    case Kind::scratch: return launch.scratch + index;
    default: return {};
  }
}

int Pass::read(const Operand& operand, Location location) {
  task.operands.push_back(operand);
  operands.push_back(location);
  return static_cast<int>(operands.size()) - 1;
}

void Pass::write(const std::optional<Output>& output, Location location) {
  task.outputs.push_back(output);
  outputs.push_back(location);
}

Operand Temporary::operand() const { return {type, dense_strides(type.shape)}; }

Temporary PassPlan::make_temporary(const TensorType& type) {
  constexpr int64_t binding_alignment = 256;
  const int64_t offset = round_up(scratch_bytes, binding_alignment);
  scratch_bytes = checked_add(offset, byte_size(type));
  return {type, {Location::Kind::scratch, offset}};
}

std::string PassPlan::describe() const {
  constexpr std::array names{"map", "reduce", "scan", "merge", "take", "put"};
  std::vector<std::string_view> words(passes.size());
  std::ranges::transform(passes, words.begin(),
                         [&](const Pass& pass) { return names.at(pass.method.index()); });
  return fmt::format("{} {}: {}", words.size(), words.size() == 1 ? "pass" : "passes",
                     fmt::join(words, ", "));
}

}  // namespace kingpost::generic
