// Keeping the tuner's findings: winners in the tuning file, and every trial as JSON.
#pragma once

#include <string>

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
  /// Merges the case's findings with the file as it is now, which other runs may be adding to.
  void add(const TunedCase& tuned) const;

 private:
  std::string path_;
};

/// docs/tuning.md describes each field.
Json tuned_case_to_json(const TunedCase& tuned);

}  // namespace kingpost
