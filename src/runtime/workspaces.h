#pragma once

#include <map>
#include <memory>
#include <string>

#include "base/sizes.h"

namespace kingpost {

class Backend;
class Buffer;

/// Memory that a program uses only during a run. Runs take turns, so the programs of one context
/// share it, and keeping one for each of many sizes costs little.
class Workspaces {
 public:
  /// A program names each of its buffers differently. One lives as long as some program uses it.
  std::shared_ptr<const Buffer> get(Backend& backend, const std::string& name, int64_t bytes);

 private:
  std::map<std::pair<std::string, int64_t>, std::weak_ptr<const Buffer>> buffers_;
};

}  // namespace kingpost
