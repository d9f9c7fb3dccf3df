// The text of a results file.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "history/run.h"

namespace kingpost {

/// Builds the text with one result on each line. The file is saved many times, and each case
/// is turned into text only once.
class ResultsText {
 public:
  /// Replaces the case of the same suite and name, or adds this one at the end.
  void put(const CaseRecord& record);
  std::size_t size() const { return cases_.size(); }
  std::string render(const RunHeader& header) const;

 private:
  struct Lines {
    std::vector<std::string> results;
    std::vector<std::string> comparisons;
    std::string workload;
    std::string definition;
  };
  void append_list(std::string& text, const char* key, std::vector<std::string> Lines::*list) const;
  void append_workloads(std::string& text) const;

  std::vector<Lines> cases_;
  /// KernelBench's, which are scored together, by their places.
  std::map<std::size_t, CaseRecord> problems_;
  std::map<std::pair<std::string, std::string>, std::size_t> places_;
};

/// An unfinished run comes with the cases in its journal. Throws Error, naming the file and the
/// field, if it is damaged or of a newer schema.
Run read_results(const std::filesystem::path& path);
/// The same for text that came from `source`.
Run parse_results(const std::string& text, const std::string& source);

/// Enough of any file to tell which document it is: `read_json_outline`, or null if that fails.
Json outline_of(const std::filesystem::path& path);

}  // namespace kingpost
