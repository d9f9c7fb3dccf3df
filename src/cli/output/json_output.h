// The `--json` document of `info`, `list` or `tune`.
#pragma once

#include <cstdio>
#include <optional>
#include <string>

#include "history/output_file.h"
#include "history/run.h"

namespace kingpost::cli {

class JsonOutput {
 public:
  /// Throws Error if `file` cannot be written. It is empty if no document was asked for.
  JsonOutput(const std::string& file, const OutputKind& kind);

  /// Where the text for people goes: standard output, unless the document does.
  std::FILE* tables() const { return file_ && file_->is_standard_output() ? stderr : stdout; }

  /// Writes `fields` after the schema and the environment, if a document was asked for.
  void write(const Environment& environment, const Json& fields);

 private:
  std::optional<OutputFile> file_;
};

}  // namespace kingpost::cli
