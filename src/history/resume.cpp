#include "history/resume.h"

#include <fmt/core.h>

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "harness/files.h"
#include "history/schema.h"

namespace kingpost {
namespace {

void add_changed_fields(std::vector<std::string>& changes, std::string_view part, const Json& saved,
                        const Json& now) {
  for (const auto& [key, before, after] : changed_fields(saved, now)) {
    changes.push_back(
        fmt::format("the {} changed: {} was {} and is now {}", part, key, before, after));
  }
}

std::string describe_shard(const std::optional<Shard>& shard) {
  if (!shard) return "not a shard";
  return fmt::format("shard {}/{} of the selection {:.8}", shard->index, shard->count,
                     shard->selection);
}

}  // namespace

std::vector<std::string> resume_obstacles(const RunHeader& saved, const RunHeader& now) {
  std::vector<std::string> changes;
  add_changed_fields(changes, "machine", environment_to_json(saved.environment),
                     environment_to_json(now.environment));
  add_changed_fields(changes, "settings", protocol_to_json(saved.settings),
                     protocol_to_json(now.settings));
  const bool same_flags = changes.empty();
  for (const auto& [name, identity] : now.identities) {
    const auto before = saved.identities.find(name);
    // An implementation that a flag added has been named already.
    if (before == saved.identities.end() ? same_flags : before->second != identity) {
      changes.push_back(name == "kingpost"
                            ? "the build of kingpost changed"
                            : fmt::format("the code or version of {} changed", name));
    }
  }
  if (describe_shard(saved.shard) != describe_shard(now.shard)) {
    changes.push_back(fmt::format("the saved run is {}, and this is {}",
                                  describe_shard(saved.shard), describe_shard(now.shard)));
  }
  return changes;
}

std::optional<std::filesystem::path> unfinished_run_path(const std::string& key) {
  const auto folder_in = [](const char* variable) {
    const char* value = std::getenv(variable);
    return std::filesystem::path(value != nullptr ? value : "");
  };
  std::filesystem::path state = folder_in("XDG_STATE_HOME");
  if (!state.is_absolute()) state = folder_in("HOME") / ".local/state";
  if (!state.is_absolute()) return std::nullopt;
  return state / "kingpost" / fmt::format("unfinished-{}.json", content_digest(key).substr(0, 16));
}

}  // namespace kingpost
