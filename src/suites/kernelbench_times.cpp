#include "suites/kernelbench_times.h"

#include <algorithm>
#include <filesystem>

#include "text/strings.h"

namespace kingpost {

bool is_kernelbench_times(const Field& root) {
  return root.is_object() && std::ranges::any_of(root.members(), [](const Field& level) {
           return level.key().starts_with("level") && level.is_object() &&
                  std::ranges::any_of(level.members(),
                                      [](const Field& each) { return each.has("mean"); });
         });
}

std::vector<ProblemTime> read_kernelbench_times(const Field& root, const std::string& path) {
  const std::string stem = std::filesystem::path(path).stem();
  const std::string implementation(split(stem, "baseline_time_").back());
  std::vector<ProblemTime> times;
  for (const Field& level : root.members()) {
    for (const Field& entry : level.members()) {
      std::string name = level.key() + "/" + entry.key();
      if (name.ends_with(".py")) name.resize(name.size() - 3);
      ProblemTime& added = times.emplace_back(ProblemTime{name, std::nullopt, entry.display()});
      if (!entry.has("mean")) continue;
      added.time = {entry.text_or("hardware", "unnamed hardware"), implementation, "mean",
                    1e6 * entry.at("mean").number(0, 1e9)};
    }
  }
  return times;
}

}  // namespace kingpost
