// Recording a run of `bench` in the history, case by case.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cli/arguments/options.h"
#include "history/store/history.h"

namespace kingpost::cli {

/// A case that cannot be written, to a full disk say, is kept and tried again with the next.
class HistoryWriter {
 public:
  /// Throws Error if the file is there and is not a history that we may write to.
  explicit HistoryWriter(const HistoryOptions& options);

  void add(const RunHeader& header, std::span<const CaseRecord> cases);
  /// Why some cases are not in the history after a last try. Empty if all are.
  std::string finish(const RunHeader& header);

 private:
  void flush(const RunHeader& header, bool with_header);

  std::string file_;  ///< Empty if nothing is recorded.
  std::unique_ptr<History> history_;
  std::vector<CaseRecord> unwritten_;
  std::size_t additions_ = 0;
  std::string failure_;
};

}  // namespace kingpost::cli
