#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "kingpost/source.h"

namespace kingpost {

class Buffer;

/// The packed forms of constants, shared between the programs of one context. A form lives as long
/// as some program uses it.
class ConstantCache {
 public:
  /// The form of `source` that `layout` names, made by `pack` if no program holds it.
  std::shared_ptr<const Buffer> get(const SourcePtr& source, const std::string& layout,
                                    const std::function<std::unique_ptr<Buffer>()>& pack);

  /// The source that `key` describes, which `make` gives unless some program holds one. So
  /// constants that two graphs derive in the same way are packed once.
  SourcePtr derived(const std::string& key, const std::function<SourcePtr()>& make);

 private:
  struct Entry {
    std::weak_ptr<const Source> source;
    std::weak_ptr<const Buffer> packed;
  };
  std::map<std::pair<const Source*, std::string>, Entry> entries_;
  std::mutex deriving_;  ///< A preview does not wait for the back end's turn.
  std::map<std::string, std::weak_ptr<const Source>> derived_;
  std::size_t swept_entries_ = 0, swept_derived_ = 0;
};

}  // namespace kingpost
