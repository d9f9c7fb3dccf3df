#include "cli/arguments/options.h"

#include "base/error.h"
#include "history/store/history.h"

namespace kingpost::cli {

std::string HistoryOptions::path() const {
  if (disabled && !file.empty()) reject("--history and --no-history contradict each other");
  return disabled || !file.empty() ? file : default_history_file;
}

}  // namespace kingpost::cli
