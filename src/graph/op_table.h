#pragma once

#include <memory>
#include <string_view>
#include <unordered_map>

#include "ops/op.h"

namespace kingpost {

/// The operators that a graph has made. A model's layers repeat, so most are asked for again.
class OpTable {
 public:
  struct Entry {
    OpPtr op;
    /// As they were given to `make_op`.
    InputTypes inputs;
    std::shared_ptr<const Attributes> attributes;
  };

  const Entry& find_or_make(std::string_view name, const InputTypes& inputs,
                            const Attributes& attributes);

 private:
  std::unordered_multimap<std::size_t, Entry> by_hash_;
};

}  // namespace kingpost
