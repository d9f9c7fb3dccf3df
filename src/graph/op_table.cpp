#include "graph/op_table.h"

#include <bit>

#include "base/hash.h"

namespace kingpost {
namespace {

/// Reals count by their bits, which tells -0 from 0.
void add_attribute(Hash& hash, const Attribute& attribute) {
  std::visit(
      [&]<class Held>(const Held& held) {
        if constexpr (std::is_same_v<Held, double>) {
          hash.add(std::bit_cast<int64_t>(held));
        } else {
          hash.add(held);
        }
      },
      attribute);
}

}  // namespace

const OpTable::Entry& OpTable::find_or_make(std::string_view name, const InputTypes& inputs,
                                            const Attributes& attributes) {
  Hash hash;
  hash.add(name);
  for (const std::optional<TensorType>& type : inputs) {
    if (type) hash.add(*type);
  }
  for (const auto& [key, attribute] : attributes) add_attribute(hash, attribute);
  for (auto [each, end] = by_hash_.equal_range(hash.value()); each != end; ++each) {
    const Entry& known = each->second;
    if (known.op->name() == name && known.inputs == inputs && *known.attributes == attributes) {
      return known;
    }
  }
  Entry made{make_op(name, inputs, attributes), inputs, std::make_shared<Attributes>(attributes)};
  return by_hash_.emplace(hash.value(), std::move(made))->second;
}

}  // namespace kingpost
