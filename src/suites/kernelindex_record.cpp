// A KernelIndex record as a suite: the workload that it names, with the time that it recorded.
#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/shape.h"
#include "suites/load.h"
#include "suites/readers.h"
#include "suites/text.h"
#include "suites/values.h"
#include "text/strings.h"

namespace kingpost {
namespace {

bool is_run_document(const Field& field) {
  return field.has("kind") && field.at("kind").display() == "BenchmarkRun";
}

bool is_record(const Field& field) {
  return is_run_document(field) || (field.has("run") && field.at("run").has("spec"));
}

Field run_of(const Field& record) { return is_run_document(record) ? record : record.at("run"); }

/// The parts of an id such as "H100_Modal/torch/level3/1_MLP.py", without the ".py".
std::vector<std::string> external_id_parts(const Field& record) {
  const Field field = run_of(record).at("spec").at("sourceNative").at("externalId");
  std::string id(trim(field.text()));
  if (id.ends_with(".py")) id.resize(id.size() - 3);
  if (id.empty()) field.refuse("it is empty");
  if (id.size() > max_value_length) field.refuse("it is too long to be an id");
  const std::vector<std::string_view> parts = split(id, "/");
  return {parts.begin(), parts.end()};
}

std::string workload_name(const Field& record) {
  const std::vector<std::string> parts = external_id_parts(record);
  return join({parts.end() - std::min<int64_t>(std::ssize(parts), 2), parts.end()}, "/");
}

/// The schema allows whole nanoseconds, or text such as "11.0 ms".
double read_nanoseconds(const Field& field) {
  if (!field.is_text()) return static_cast<double>(field.unsigned_integer());
  constexpr std::array<std::pair<std::string_view, double>, 5> units{
      {{"ns", 1}, {"us", 1e3}, {"\u00B5s", 1e3}, {"ms", 1e6}, {"s", 1e9}}};
  const std::string& text = field.text();
  for (const auto& [unit, factor] : units) {
    if (!text.ends_with(unit) || text.starts_with('-')) continue;
    const Attribute amount = parse_value(trim(text.substr(0, text.size() - unit.size())));
    return factor * field.blame([&] { return to_number(amount); });
  }
  field.refuse("expected nanoseconds, or a time such as \"11.0 ms\", not " + excerpt(text));
}

/// Only a run that passed has a time worth showing.
std::optional<PublishedTime> read_published_time(const Field& record) {
  const Field spec = run_of(record).at("spec");
  if (spec.at("status").text() != "passed" || !spec.has("timing")) return std::nullopt;
  const Field timing = spec.at("timing");
  const std::string statistic = timing.at("primaryStatistic").text();
  const auto product = record.find_path({"environment", "spec", "hardware", "product"});
  const std::vector<std::string> parts = external_id_parts(record);
  return PublishedTime{product ? product->text() : "unnamed hardware",
                       parts.size() > 2 ? parts[parts.size() - 3] : "unnamed implementation",
                       statistic, read_nanoseconds(timing.at("latencyNs").at(statistic))};
}

/// The digest of a workload cannot be told from its name, but a document that comes with it can.
void check_stated_workload(const Field& spec, const Workload& workload) {
  const auto differs = [](const Field& field) {
    field.refuse("this is not as in the KernelBench problem of that name", ErrorKind::unsupported);
  };
  for (const Field& scalar : spec.members_of("scalars")) differs(scalar);
  for (const Field& tensor : spec.members_of("tensors")) {
    const Field dtype = tensor.at("dtype");
    if (dtype.text() != "fp32" && dtype.text() != "float32") differs(dtype);
    const std::vector<int64_t> shape = tensor.at("shape").integers();
    const auto has_shape = [&](const auto& ours) {
      return std::ranges::equal(ours.type.shape, shape);
    };
    if (std::ranges::none_of(workload.inputs, has_shape) &&
        std::ranges::none_of(workload.outputs, has_shape)) {
      differs(tensor.at("shape"));
    }
    const std::optional<Field> strides = tensor.find("strides");
    if (strides && !std::ranges::equal(strides->integers(), dense_strides(Dims(shape)))) {
      differs(*strides);
    }
  }
}

void require_kernelbench(const Field& record, const std::string& name) {
  const auto source = run_of(record).find_path({"spec", "sourceNative", "source"});
  const std::string word = source ? lower_case(source->text()) : "kernelbench";
  if (word == "kernelbench" || (word == "kingpost" && name.starts_with("level"))) return;
  const bool has_definition =
      word.find("flashinfer") != word.npos || word.find("execbench") != word.npos;
  fail(ErrorKind::unsupported, "its source is {}, and a record alone does not define {}. Give {}",
       excerpt(source->text()), excerpt(name),
       has_definition ? "that project's definition, with its workloads, as the suite"
                      : "the operator as a task file, with get_inputs() and forward()");
}

Case case_named(const std::string& name, const LoadOptions& options) {
  static const Suite known = load_suite("kernelbench");
  if (options.read_problem) return options.read_problem(name);
  const auto found = std::ranges::find(known.cases, name, &Case::name);
  if (found != known.cases.end()) return *found;
  fail(ErrorKind::unsupported,
       "the workload {} is one of KernelBench's files; name their folder with --problems DIR",
       excerpt(name));
}

void read_record(const Field& record, const LoadOptions& options, Case& target) {
  const std::string name = workload_name(record);
  const Field run = run_of(record);
  require_kernelbench(record, name);
  // These stay with a case that cannot run, for whoever imports its time.
  const std::optional<PublishedTime> published = target.published = read_published_time(record);
  target.labels["format"] = "kernelbench";
  Case found = case_named(name, options);
  found.name = target.name;
  target = std::move(found);
  if (!target.labels.contains("sizes")) {
    const auto stated = record.find_path({"workload", "spec"});
    if (stated) check_stated_workload(*stated, target.workload);
    target.published = published;
  }
  if (const auto title = run.find_path({"metadata", "title"})) {
    target.labels["record"] = title->text();
  }
  if (const auto date = run.find_path({"spec", "observedAt"})) {
    target.labels["observed"] = date->text();
  }
}

}  // namespace

bool is_kernelindex_records(const Field& root) {
  return root.is_array() ? std::ranges::any_of(root.items(), is_record) : is_record(root);
}

void read_kernelindex_records(const Field& root, const LoadOptions& options,
                              SuiteBuilder& builder) {
  builder.set_name("kernelbench");
  for (const Field& record : root.is_array() ? listed_cases(root) : std::vector{root}) {
    std::string name;
    try {
      name = workload_name(record);
    } catch (const Error&) {
      name = "record" + record.path();  // read_record reports the fault.
    }
    builder.add(name, [&](Case& added) { read_record(record.as_root(), options, added); });
  }
}

}  // namespace kingpost
