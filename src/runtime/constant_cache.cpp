#include "runtime/constant_cache.h"

#include "runtime/backend.h"

namespace kingpost {
namespace {

/// Drops the dead entries each time that the map has doubled.
template <class Map, class IsDead>
void sweep(Map& map, std::size_t& swept_size, const IsDead& is_dead) {
  if (map.size() < 2 * swept_size) return;
  std::erase_if(map, [&](const auto& entry) { return is_dead(entry.second); });
  swept_size = map.size();
}

}  // namespace

std::shared_ptr<const Buffer> ConstantCache::get(
    const SourcePtr& source, const std::string& layout,
    const std::function<std::unique_ptr<Buffer>()>& pack) {
  // A new source may lie where a dead one did.
  const auto is_dead = [](const Entry& each) {
    return each.source.expired() || each.packed.expired();
  };
  sweep(entries_, swept_entries_, is_dead);
  Entry& entry = entries_[{source.get(), layout}];
  std::shared_ptr<const Buffer> packed = is_dead(entry) ? nullptr : entry.packed.lock();
  if (!packed) {
    packed = pack();
    entry = {source, packed};
  }
  return packed;
}

SourcePtr ConstantCache::derived(const std::string& key, const std::function<SourcePtr()>& make) {
  const std::lock_guard lock(deriving_);
  sweep(derived_, swept_derived_, [](const auto& each) { return each.expired(); });
  SourcePtr source = derived_[key].lock();
  if (!source) derived_[key] = source = make();
  return source;
}

}  // namespace kingpost
