#pragma once

#include "base/error.h"
#include "kingpost/source.h"

namespace kingpost {

/// Stands for a constant in a graph that is planned or measured, but never run.
class Placeholder final : public Source {
 public:
  using Source::Source;

  void read(int64_t /*first*/, int64_t /*count*/, void* /*out*/) const override {
    fail(ErrorKind::runtime, "a graph that was built without sources cannot be compiled");
  }
};

inline bool is_placeholder(const SourcePtr& source) {
  return dynamic_cast<const Placeholder*>(source.get()) != nullptr;
}

}  // namespace kingpost
