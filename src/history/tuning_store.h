// Keeping the tuner's findings: winners in the tuning file, and every trial as JSON.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "harness/tuning/outcome.h"
#include "suites/workload.h"

namespace kingpost {

inline constexpr const char* default_tuning_file = ".kingpost/tuning.txt";

class TuningStore {
 public:
  /// Throws Error, leaving the file as it is, if it cannot be written or cannot be added to.
  explicit TuningStore(std::string path);

  /// As it is now. One that does not exist has no entries.
  TuningFile read() const;
  /// Saves the case's winners. After the first they are appended, since of two lines the later
  /// holds. Several processes may do this at once.
  void add(const TunedCase& tuned);
  /// Rewrites the file without the lines that were superseded, or whose winners lost.
  void settle();

 private:
  std::string path_;
  /// Since the last rewrite. A key with no choice is to be removed.
  std::vector<std::pair<TuningKey, std::optional<Choice>>> changes_;
  bool has_written_ = false;
};

/// docs/tuning.md describes each field.
Json tuned_case_to_json(const TunedCase& tuned);

}  // namespace kingpost
