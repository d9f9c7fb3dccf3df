#include "runtime/backend.h"

#include <algorithm>

#include "base/error.h"
#include "runtime/task.h"

namespace kingpost {

int64_t Kernel::choose(const Task& task, std::string_view name, int64_t usual,
                       const std::vector<int64_t>& others) {
  Knob knob{std::string(name), usual, {usual}};
  for (const int64_t other : others) {
    if (std::ranges::count(knob.choices, other) == 0) knob.choices.push_back(other);
  }
  const auto setting = task.settings.find(name);
  if (setting != task.settings.end() && std::ranges::count(knob.choices, setting->second) != 0) {
    knob.value = setting->second;
  }
  return knobs_.emplace_back(std::move(knob)).value;
}

void Backend::enqueue_on(void* /*queue*/, const std::function<void()>& /*work*/) {
  fail(ErrorKind::unsupported, "the back end {} cannot run on a caller's stream", info().backend);
}

}  // namespace kingpost
