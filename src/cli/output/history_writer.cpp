#include "cli/output/history_writer.h"

#include <bit>

#include "base/error.h"
#include "cli/terminal/terminal.h"
#include "cli/terminal/text.h"

namespace kingpost::cli {

HistoryWriter::HistoryWriter(const HistoryOptions& options) : file_(options.path()) {
  std::error_code error;
  if (file_.empty() || !std::filesystem::exists(file_, error)) return;
  try {
    history_ = std::make_unique<History>(file_, History::Open::existing);
  } catch (const Error& failure) {
    if (failure.kind() != ErrorKind::invalid_argument) return;
    reject("{}. To run without it, give --history FILE or --no-history", failure.what());
  }
}

void HistoryWriter::add(const RunHeader& header, std::span<const CaseRecord> cases) {
  if (file_.empty() || cases.empty()) return;
  unwritten_.insert(unwritten_.end(), cases.begin(), cases.end());
  const bool had_failed = !failure_.empty();
  // A header lists a shard's cases, so it is stored again only as the count doubles, and at the
  // end.
  flush(header, std::has_single_bit(++additions_));
  if (!had_failed && !failure_.empty()) show_warning(failure_ + "; the run goes on");
}

std::string HistoryWriter::finish(const RunHeader& header) {
  if (additions_ > 0) flush(header, true);
  if (unwritten_.empty()) return "";
  return fmt::format("{}. It lacks {} of this run", failure_,
                     counted(std::ssize(unwritten_), "case"));
}

void HistoryWriter::flush(const RunHeader& header, bool with_header) {
  try {
    if (!history_) history_ = std::make_unique<History>(file_, History::Open::or_create);
    history_->add(header, unwritten_,
                  with_header ? History::Header::replace : History::Header::keep);
    unwritten_.clear();
  } catch (const Error& failure) {
    failure_ = failure.what();
  }
}

}  // namespace kingpost::cli
