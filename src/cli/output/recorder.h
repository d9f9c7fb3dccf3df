// Saving a run after each case, and picking it up again.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "cli/arguments/options.h"
#include "cli/output/history_writer.h"
#include "history/results_writer.h"

namespace kingpost::cli {

/// Gives a new run its id and revisions. They are asked for first, since the files may be edited
/// while it goes on.
void describe_origin(RunHeader& header);

/// Saves to the `--json` file. Without one, or if that is a pipe, it saves to the user's state
/// folder until the run is complete, so that `--resume` always has something to continue. `bench`
/// saves to the history as well.
class Recorder {
 public:
  /// Throws Error if the `--json` file may not be written. Nothing is written before `add`.
  explicit Recorder(const RunOptions& options);

  bool uses_standard_output() const { return json_ && json_->file().is_standard_output(); }
  /// The file that holds the results so far, if there is one.
  std::optional<std::string> saved_in() const;

  /// The cases of the saved run, which stay in the file. `header` takes over its id, start and
  /// ceilings. Throws Error, leaving the file as it is, if the two runs cannot be joined.
  std::vector<CaseRecord> resume(RunHeader& header);

  /// A failure to save is only a warning here, so that a full disk does not end a long run.
  void add(const RunHeader& header, const CaseRecord& record);
  /// Throws Error if the `--json` file or the `--history` file cannot be written.
  void finish(const RunHeader& header);

 private:
  ResultsWriter* checkpoint() const;
  void open_unfinished();
  void save_json(const RunHeader& header);

  const RunOptions& options_;
  HistoryWriter history_;
  std::unique_ptr<ResultsWriter> json_;
  std::unique_ptr<ResultsWriter> unfinished_;
  ResultsText text_;
  bool resumed_ = false;
  bool warned_ = false;
};

}  // namespace kingpost::cli
