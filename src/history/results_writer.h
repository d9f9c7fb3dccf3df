// Saving a results file as its run goes on, in bytes proportional to the number of cases.
#pragma once

#include <string>

#include "history/journal.h"
#include "history/output_file.h"
#include "history/results_file.h"

namespace kingpost {

/// The file is only ever replaced whole, so it is valid at every moment. Past its first few cases
/// that is done less and less often, and the journal holds those that came in between.
class ResultsWriter {
 public:
  /// Throws as OutputFile does.
  ResultsWriter(const std::string& name, const OutputKind& kind)
      : file_(name, kind), journal_(name) {}

  const OutputFile& file() const { return file_; }
  /// Whether the file is this writer's run.
  bool has_written() const { return has_written_; }

  /// `record` is the case that `text` took last. The file must not be a stream.
  void save_case(const RunHeader& header, const ResultsText& text, const CaseRecord& record);
  void save_all(const RunHeader& header, const ResultsText& text);

 private:
  OutputFile file_;
  Journal journal_;
  std::size_t cases_until_rewrite_ = 0;
  bool has_written_ = false;
};

}  // namespace kingpost
