// The published runs that `records import` put in the history.
#pragma once

#include <memory>

#include "cli/arguments/options.h"
#include "history/store/history.h"

namespace kingpost::cli {

/// A history that cannot be read has none. Whoever writes to it reports the fault.
class ImportedTimes {
 public:
  explicit ImportedTimes(const HistoryOptions& options);

  /// Adds the times of the record's workload, the shortest first, after any that it has.
  void attach(CaseRecord& record) const;

 private:
  std::unique_ptr<History> history_;
};

}  // namespace kingpost::cli
