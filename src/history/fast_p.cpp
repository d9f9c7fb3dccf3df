#include "history/fast_p.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

namespace kingpost {
namespace {

bool is_same_score(const FastP& a, const FastP& b) {
  return a.suite == b.suite && a.implementation == b.implementation && a.baseline == b.baseline;
}

/// Adds a score for each pair that the problem's results have, and that has none yet.
void add_pairs(std::vector<FastP>& scores, const CaseOutcome& outcome) {
  for (const Result& subject : outcome.results) {
    if (subject.role != Role::ours && subject.role != Role::kernel) continue;
    for (const Result& baseline : outcome.results) {
      if (baseline.role != Role::peer || !baseline.timing) continue;
      FastP score{outcome.suite, subject.implementation, baseline.implementation};
      score.own_shares.emplace();
      const auto is_known = [&](const FastP& other) { return is_same_score(score, other); };
      if (std::ranges::none_of(scores, is_known)) scores.push_back(score);
    }
  }
}

bool is_own_work(const Result& result) {
  return result.role == Role::ours ? result.kingpost_share >= own_share
                                   : result.only_pytorch == false;
}

/// Whether it has solutions that passed, and nothing is known of what ran in any of them.
bool is_unexamined(const FastP& score, std::span<const CaseRecord> records) {
  bool passed = false;
  for (const CaseRecord& record : records) {
    for (const Result& result : record.outcome.results) {
      if (result.implementation != score.implementation) continue;
      if (result.role == Role::ours || result.only_pytorch.has_value()) return false;
      passed = passed || result.status == Status::passed;
    }
  }
  return passed;
}

void count_problem(FastP& score, const CaseOutcome& outcome) {
  ++score.problems;
  const auto result =
      std::ranges::find(outcome.results, score.implementation, &Result::implementation);
  if (result == outcome.results.end() || result->status != Status::passed) return;
  const auto comparison = std::ranges::find_if(outcome.comparisons, [&](const Comparison& each) {
    return each.subject == score.implementation && each.baseline == score.baseline;
  });
  const double speedup = comparison == outcome.comparisons.end() ? 0 : comparison->speedup;
  for (std::size_t i = 0; i < fast_p_thresholds.size(); ++i) {
    if (fast_p_thresholds[i] > 0 && speedup <= fast_p_thresholds[i]) break;
    ++score.shares[i];
    if (score.own_shares && is_own_work(*result)) ++(*score.own_shares)[i];
  }
}

Json shares_by_threshold(const FastP::Shares& shares) {
  Json object;
  for (std::size_t i = 0; i < shares.size(); ++i) {
    object[fmt::format("{:g}", fast_p_thresholds[i])] = shares[i];
  }
  return object;
}

}  // namespace

bool is_kernelbench_problem(const CaseRecord& record) {
  const auto format = record.labels.find("format");
  return format != record.labels.end() && format->second == "kernelbench";
}

std::vector<FastP> fast_p(std::span<const CaseRecord> records) {
  std::vector<FastP> scores;
  for (const CaseRecord& record : records) {
    if (is_kernelbench_problem(record)) add_pairs(scores, record.outcome);
  }
  for (FastP& score : scores) {
    if (is_unexamined(score, records)) score.own_shares.reset();
    for (const CaseRecord& record : records) {
      if (record.outcome.suite == score.suite) count_problem(score, record.outcome);
    }
    for (std::size_t i = 0; i < score.shares.size(); ++i) {
      score.shares[i] /= score.problems;
      if (score.own_shares) (*score.own_shares)[i] /= score.problems;
    }
  }
  return scores;
}

Json fast_p_to_json(const FastP& score) {
  Json entry = {{"suite", score.suite},
                {"implementation", score.implementation},
                {"baseline", score.baseline},
                {"problems", score.problems},
                {"shares", shares_by_threshold(score.shares)}};
  if (score.own_shares) entry["own_shares"] = shares_by_threshold(*score.own_shares);
  return entry;
}

}  // namespace kingpost
