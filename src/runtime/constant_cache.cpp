#include "runtime/constant_cache.h"

#include "runtime/backend.h"

namespace kingpost {

std::shared_ptr<const Buffer> ConstantCache::get(
    const SourcePtr& source, const std::string& layout,
    const std::function<std::unique_ptr<Buffer>()>& pack) {
  // A new source may lie where a dead one did, so the dead go first.
  std::erase_if(entries_, [](const auto& entry) {
    return entry.second.source.expired() || entry.second.packed.expired();
  });
  Entry& entry = entries_[{source.get(), layout}];
  std::shared_ptr<const Buffer> packed = entry.packed.lock();
  if (!packed) {
    packed = pack();
    entry = {source, packed};
  }
  return packed;
}

SourcePtr ConstantCache::derived(const std::string& key, const std::function<SourcePtr()>& make) {
  const std::lock_guard lock(deriving_);
  std::erase_if(derived_, [](const auto& entry) { return entry.second.expired(); });
  SourcePtr source = derived_[key].lock();
  if (!source) derived_[key] = source = make();
  return source;
}

}  // namespace kingpost
