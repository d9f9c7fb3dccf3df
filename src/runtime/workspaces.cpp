#include "runtime/workspaces.h"

#include <bit>

#include "runtime/backend.h"

namespace kingpost {

std::shared_ptr<const Buffer> Workspaces::get(Backend& backend, const std::string& name,
                                              int64_t bytes) {
  // Sizes are rounded up, which is free only for pages of the host that are never touched.
  constexpr int64_t most_shared = int64_t{1} << 30;
  if (!backend.uses_host_memory() || bytes > most_shared) return backend.allocate(bytes);
  const auto size = static_cast<int64_t>(std::bit_ceil(static_cast<std::uint64_t>(bytes)));
  std::weak_ptr<const Buffer>& known = buffers_[{name, size}];
  std::shared_ptr<const Buffer> buffer = known.lock();
  if (!buffer) known = buffer = backend.allocate(size);
  return buffer;
}

}  // namespace kingpost
