// The sections of a report. Each is empty if it has nothing to say.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "cli/report/report.h"
#include "cli/terminal/table.h"

namespace kingpost::cli {

/// The cases of one suite.
using Records = std::span<const CaseRecord>;

std::string results_table(Records records, const std::vector<InvalidCase>& invalid_cases,
                          const Settings& settings, const Palette& palette);
/// The roofline's geomean, and what the table has no room to say.
std::string result_notes(Records records, const Palette& palette);
std::string provenance_notes(Records records, const Palette& palette);
/// A table and its geomeans for each implementation that was compared with others.
std::string comparison_tables(Records records, const Palette& palette);
/// For Llama cases: each implementation's phases, types and memory, and each phase's ratios.
std::string generation_tables(Records records, const Palette& palette);
/// For KernelBench problems: the share of each one's time that ran in kingpost, and fast_p.
std::string fast_p_tables(Records records, const Palette& palette);
std::string sol_score_table(Records records, const Palette& palette);

std::string failure_details(Records records, const Reproduce& reproduce, const Palette& palette);
/// What each of the user's kernels printed, on the first case where it did.
std::string printed_text(Records records, const Palette& palette);
std::string unsupported_reasons(Records records, const Palette& palette);
std::string final_tally(const Run& run, const Palette& palette);

// Shared by the sections.

/// Null if the implementation has no result for the case.
const Result* find_result(const CaseOutcome& outcome, const std::string& implementation);
/// One result of each implementation, in order: its first that passed, if any did.
std::vector<const Result*> implementations_in(Records records);
/// The status, across the columns that a result that did not pass leaves empty.
Cell status_word(const Result& result);

/// Ratios over cases: their geomean and the worst of them.
class RatioSummary {
 public:
  /// Passes over a ratio that is not positive, such as an empty case's share of the roofline.
  void add(double ratio, const std::string& case_name);

  int count() const { return count_; }
  double geomean() const;
  double worst() const { return worst_; }
  const std::string& worst_case() const { return worst_case_; }

 private:
  int count_ = 0;
  double log_sum_ = 0;
  double worst_ = 0;
  std::string worst_case_;
};

}  // namespace kingpost::cli
