// Moving a temporary to another place, or to other strides, in every step that uses it.
#pragma once

#include <map>
#include <set>

#include "graph/scheduling/schedule.h"

namespace kingpost {

/// A dense temporary, seen under `shape`, and where it would lie in some storage.
struct Move {
  int from = -1;
  Dims shape;
  Place to;
  bool is_part = false;
};

class Relocator {
 public:
  Relocator(Schedule& schedule, Backend& backend);

  /// The steps that read or write a storage.
  const std::set<std::size_t>& users(int storage) const { return users_.at(storage); }

  /// Returns false, and changes nothing, if some step would be left without a kernel as good.
  /// `dropped` is a step that the move makes needless.
  bool apply(const Move& move, std::optional<std::size_t> dropped = {});

 private:
  std::string_view best_kernel(Step step) const;
  bool aliases(const Step& step, int storage) const;
  std::optional<Step> relocated(const Step& before, const Move& move) const;

  Schedule& schedule_;
  Backend& backend_;
  std::map<int, std::set<std::size_t>> users_;
};

}  // namespace kingpost
