#include "cli/report/sections.h"

#include <algorithm>
#include <cmath>

#include "cli/report/verdicts.h"
#include "cli/terminal/text.h"

namespace kingpost::cli {

const Result* find_result(const CaseOutcome& outcome, const std::string& implementation) {
  const auto found = std::ranges::find(outcome.results, implementation, &Result::implementation);
  return found == outcome.results.end() ? nullptr : &*found;
}

std::vector<const Result*> implementations_in(Records records) {
  std::vector<const Result*> firsts;
  for (const CaseRecord& record : records) {
    for (const Result& result : record.outcome.results) {
      const auto known = std::ranges::find(firsts, result.implementation, &Result::implementation);
      if (known == firsts.end()) {
        firsts.push_back(&result);
      } else if ((*known)->status != Status::passed && result.status == Status::passed) {
        // One that passed knows more, such as its version and its timer.
        *known = &result;
      }
    }
  }
  return firsts;
}

Cell status_word(const Result& result) {
  const Ink ink = fails_the_run(result) ? Ink::bad
                  : has_failed(result)  ? Ink::doubtful
                                        : Ink::faint;
  return {std::string(status_name(result.status)), ink, true};
}

void RatioSummary::add(double ratio, const std::string& case_name) {
  if (!std::isfinite(ratio) || ratio <= 0) return;
  if (count_ == 0 || ratio < worst_) {
    worst_ = ratio;
    worst_case_ = printable(case_name);
  }
  log_sum_ += std::log(ratio);
  ++count_;
}

double RatioSummary::geomean() const { return std::exp(log_sum_ / count_); }

}  // namespace kingpost::cli
