// KernelBench's score: the share of problems that are both right and more than p times faster.
#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include "history/run.h"

namespace kingpost {

inline constexpr std::array fast_p_thresholds{0.0, 0.5, 1.0, 1.5, 2.0};

/// A problem counts as kingpost's own if at least this share of its time ran in kingpost.
inline constexpr double own_share = 0.5;

struct FastP {
  using Shares = std::array<double, fast_p_thresholds.size()>;

  std::string suite;
  std::string implementation;
  std::string baseline;
  int problems = 0;
  Shares shares{};
  /// The same, where a problem scores nothing if kingpost mostly fell back to PyTorch, or if a
  /// solution only called it. Empty for results from before solutions were examined.
  std::optional<Shares> own_shares{};
};

bool is_kernelbench_problem(const CaseRecord& record);

/// For kingpost and each user's kernel, over each peer, in each suite of KernelBench problems.
std::vector<FastP> fast_p(std::span<const CaseRecord> records);

Json fast_p_to_json(const FastP& score);

}  // namespace kingpost
