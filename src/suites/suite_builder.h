// Collects a file's cases, so that a fault in one does not stop the others.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>

#include "suites/case.h"
#include "suites/field.h"
#include "suites/load.h"

namespace kingpost {

constexpr std::size_t max_suite_cases = 10'000;
/// A few lines can give each case any amount of text or work, so there is a limit on the sum.
constexpr std::size_t max_expanded_suite_bytes = std::size_t{64} << 20;

class SuiteBuilder {
 public:
  /// `source` is the file or the built-in name, as messages give it.
  explicit SuiteBuilder(std::string source, LlamaOptions llama = {})
      : source_(std::move(source)), llama_(std::move(llama)) {}

  const std::string& source() const { return source_; }
  void set_name(const std::string& name) { suite_.name = name; }
  void set_tunable(const std::string& parameter, const std::vector<std::int64_t>& values);
  void warn(const std::string& message);
  /// Adds to the one warning that lists what the reader had no use for.
  void pass_over(std::string part) { passed_over_.insert(std::move(part)); }

  /// To be called before `bytes` of the file are read once more for each of `cases`. Throws Error
  /// past the limit.
  void count_rereading(std::size_t bytes, std::size_t cases);

  /// Adds a case that `fill` completes. An Error from `fill` becomes the case's problem, and so
  /// does a name that is already taken.
  void add(const std::string& name, const std::function<void(Case&)>& fill);

  Suite finish();

 private:
  std::string source_;
  LlamaOptions llama_;
  bool has_llama_ = false;
  std::size_t reread_bytes_ = 0;
  std::size_t held_bytes_ = 0;
  std::set<std::string> passed_over_;
  Suite suite_;
  std::map<std::string, int> name_counts_;
};

/// The items of a list of cases. Throws Error at once if they are too many.
std::vector<Field> listed_cases(const Field& list);

/// The `name` of a case in a list, or its place in the list if it has no usable one.
std::string case_name_or_path(const Field& entry);

/// Adds "shapes.NAME" for each input and output.
void add_shape_names(const Workload& workload, Attributes& names);
bool is_metric_type(std::string_view type);
Metric evaluate_metric(const std::string& type, const Field& work, const Attributes& names);

}  // namespace kingpost
