// How far a run has come, on standard error.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "harness/result.h"

namespace kingpost::cli {

/// The seconds that remain after the first `done` cases took `elapsed`. The estimates are scaled by
/// how they have fared, and trusted the more, the less of the work has been seen.
double seconds_left(const std::vector<double>& estimates, std::size_t done, double elapsed);

/// On a terminal it keeps one line up to date. In a pipe it writes a plain line for each case.
class Progress {
 public:
  /// Announces the work. There is an estimate in seconds for each case, in order.
  Progress(std::vector<double> estimates, bool timed);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { erase(); }

  void begin(const std::string& name) const;
  void end(const CaseOutcome& outcome);
  void erase() const;

 private:
  std::string count(std::size_t number) const;

  std::vector<double> estimates_;
  std::size_t done_ = 0;
  bool interactive_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace kingpost::cli
