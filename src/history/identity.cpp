#include "history/identity.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "harness/files.h"
#include "history/schema.h"

namespace kingpost {
namespace {

/// Digests of this are stored, so a new part must be absent where it has its default.
std::map<std::string, std::string> setup_parts(const RunHeader& header) {
  std::map<std::string, std::string> parts;
  const auto take = [&parts](const Json& from, const char* key, const char* name) {
    if (from.contains(key) && !from[key].is_null()) parts[name] = compact_text(from[key]);
  };
  const Json environment = environment_to_json(header.environment);
  for (const char* key : {"cpu", "isa", "threads", "backend", "device", "device_index"}) {
    take(environment, key, key);
  }
  const Json protocol = protocol_to_json(header.settings);
  for (const char* key : {"command", "cold", "compilers"}) take(protocol, key, key);
  take(protocol, "name", "protocol");
  if (header.settings.math != Math::exact) take(protocol, "math", "math");
  if (!header.settings.context.tuning.empty()) parts["tuning"] = "on";
  return parts;
}

std::string short_digest(const std::map<std::string, std::string>& parts) {
  return content_digest(compact_text(Json(parts))).substr(0, 16);
}

std::string file_name_of(const std::string& path) { return std::filesystem::path(path).filename(); }

}  // namespace

// The flags stay outside the digest, where the history's migration can put them too.
std::string setup_digest(const RunHeader& header) {
  const std::string& flags = header.settings.kernel_flags;
  return short_digest(setup_parts(header)) + (flags.empty() ? "" : " " + flags);
}

std::vector<std::string> setup_differences(const RunHeader& base, const RunHeader& head) {
  const auto with_flags = [](const RunHeader& header) {
    auto parts = setup_parts(header);
    const std::string& flags = header.settings.kernel_flags;
    if (!flags.empty()) parts["kernel_flags"] = compact_text(flags);
    return parts;
  };
  auto before = with_flags(base);
  auto after = with_flags(head);
  for (const auto& part : after) before.try_emplace(part.first, "the default");
  std::vector<std::string> differences;
  for (const auto& [name, was] : before) {
    const std::string& is = after.try_emplace(name, "the default").first->second;
    if (was != is) {
      differences.push_back(fmt::format("{} is {} in base and {} in head", name, was, is));
    }
  }
  return differences;
}

std::string code_digest(const RunHeader& header) { return short_digest(header.identities); }

std::string identity_of(const RunHeader& header, const std::string& implementation) {
  const auto found = header.identities.find(implementation);
  return found == header.identities.end() ? "" : found->second;
}

const Revision& revision_of(const RunHeader& header, const std::string& implementation) {
  const auto exact = header.file_revisions.find(implementation);
  if (exact != header.file_revisions.end()) return exact->second;
  for (const auto& [path, revision] : header.file_revisions) {
    // Another build's file is called `kingpost` too.
    if (implementation != "kingpost" && file_name_of(path) == implementation) return revision;
  }
  return header.revision;
}

std::string tracked_name(const RunHeader& header, const Result& result) {
  if (result.role != Role::kernel) return result.implementation;
  const std::string name = file_name_of(result.implementation);
  const auto has_name = [&name](const std::string& path) { return file_name_of(path) == name; };
  const bool is_shared = std::ranges::count_if(header.settings.kernels, has_name) > 1;
  for (const auto& [typed, path] : header.kernel_paths) {
    if (is_shared ? typed == result.implementation : has_name(typed)) return path;
  }
  return is_shared ? result.implementation : name;
}

std::string tracked_workload(const CaseRecord& record) {
  if (!record.workload.empty()) return record.workload;
  return record.outcome.suite + '\n' + record.outcome.name;
}

}  // namespace kingpost
