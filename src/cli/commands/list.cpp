// `kingpost list`.
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/dtype.h"
#include "base/error.h"
#include "base/shape.h"
#include "cli/arguments/help.h"
#include "cli/arguments/selection.h"
#include "cli/arguments/shared_flags.h"
#include "cli/cluster/shard.h"
#include "cli/commands/commands.h"
#include "cli/exit_status.h"
#include "cli/output/json_kinds.h"
#include "cli/output/json_output.h"
#include "cli/output/path_clashes.h"
#include "cli/terminal/table.h"
#include "cli/terminal/text.h"
#include "cli/terminal/units.h"
#include "harness/cases/case_kind.h"
#include "history/schema.h"

namespace kingpost::cli {
namespace {

constexpr std::string_view list_examples = R"(Examples:
  kingpost list conv-transpose --preset smoke
  kingpost list nkibench --filter 'swiglu/*' --explain
)";

struct ListOptions {
  CaseOptions cases;
  ContextOptions context;
  Math math = Math::exact;
  std::string json;
  bool explain = false;
};

struct Listing : Overview {
  const Case* test_case = nullptr;
};

Listing measure_case(const Context& context, Math math, const Case& test_case) {
  if (test_case.problem) return {{}, &test_case};
  const CaseKind& kind = kind_of(test_case);
  Listing listing{kind.overview(test_case, context, math), &test_case};
  if (const auto phases = kind.phases(test_case); phases && listing.explanation.empty()) {
    listing.explanation =
        fmt::format("The prompt takes {}, and each later token {} and {} of reading.",
                    format_flops(static_cast<double>(phases->prefill.flops)),
                    format_flops(static_cast<double>(phases->step.flops)),
                    format_bytes(phases->step.bytes_read));
  }
  return listing;
}

std::string shapes_text(const Case& test_case) {
  const Workload& workload = test_case.workload;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  for (const auto& input : workload.inputs) {
    if (input.constant && !kind_of(test_case).traits().lists_constants) continue;
    inputs.push_back(input.name + ":" + to_string(input.type));
  }
  for (const auto& output : workload.outputs) {
    outputs.push_back(output.name + ":" + to_string(output.type));
  }
  return join(inputs, " ") + " -> " + join(outputs, " ");
}

/// Shapes and labels take lines of their own under the case's row.
void add_listing_rows(std::vector<Row>& rows, const Listing& listing) {
  const Case& test_case = *listing.test_case;
  const auto add_lines = [&rows](const std::string& text) {
    const std::string lines = wrap(printable(text), 2, 2);
    for (std::size_t start = 0; start < lines.size(); start = lines.find('\n', start) + 1) {
      rows.push_back({{lines.substr(start, lines.find('\n', start) - start), Ink::faint, true}});
    }
  };
  if (test_case.problem) {
    rows.push_back({{test_case.name}, {"unsupported", Ink::doubtful, true}});
    add_lines(test_case.problem->message);
    return;
  }
  std::vector<std::string> marks = test_case.presets;
  if (test_case.primary) marks.emplace_back("(primary)");
  rows.push_back({{test_case.name, test_case.primary ? Ink::bold : Ink::plain},
                  {format_flops(static_cast<double>(listing.flops))},
                  {format_bytes(listing.memory)},
                  {join(marks, " ")}});
  add_lines(shapes_text(test_case));
  if (test_case.labels.contains("sizes")) add_lines("sizes: " + test_case.labels.at("sizes"));
  std::vector<std::string> provenance;
  for (const auto& [key, value] : test_case.labels) {
    if (key.starts_with("provenance")) provenance.push_back(value);
  }
  if (!provenance.empty()) add_lines("provenance: " + join(provenance, " / "));
}

std::string suite_listing(const std::string& name, const std::vector<Listing>& listings,
                          bool explain, const Palette& palette) {
  std::vector<Row> rows;
  std::string plans;
  double flops = 0;
  int64_t most_memory = 0;
  for (const Listing& listing : listings) {
    add_listing_rows(rows, listing);
    flops += static_cast<double>(listing.flops);
    most_memory = std::max(most_memory, listing.memory);
    if (!explain || listing.explanation.empty()) continue;
    plans += "\n" + palette(Ink::bold, printable(listing.test_case->name)) + "\n" +
             indent_lines(listing.explanation, 2);
  }
  const std::string heading = fmt::format("{}: {}, {} in all, at most {} of memory",
                                          printable(name), counted(std::ssize(listings), "case"),
                                          format_flops(flops), format_bytes(most_memory));
  const std::vector<Column> columns = {{.heading = "case", .yields = true},
                                       {"flops", Align::right},
                                       {"memory", Align::right},
                                       {.heading = "presets", .yields = true}};
  return palette(Ink::bold, wrap(heading, 0, 2)) + "\n" +
         render_table(columns, std::move(rows), palette) + plans;
}

Json tensor_entry(const std::string& name, const TensorType& type) {
  return {{"name", name},
          {"dtype", dtype_name(type.dtype)},
          {"shape", std::vector<int64_t>(type.shape.begin(), type.shape.end())}};
}

Json listing_to_json(const Listing& listing, bool explain) {
  const Case& test_case = *listing.test_case;
  Json entry = {{"suite", test_case.suite},       {"case", test_case.name},
                {"flops", listing.flops},         {"bytes", listing.bytes},
                {"memory_bytes", listing.memory}, {"presets", test_case.presets},
                {"primary", test_case.primary},   {"labels", test_case.labels}};
  if (test_case.problem) {
    entry["status"] = status_name(Status::unsupported);
    entry["message"] = test_case.problem->message;
    return entry;
  }
  entry["parameters"] = attributes_to_json(test_case.parameters);
  for (const auto& input : test_case.workload.inputs) {
    entry["inputs"].push_back(tensor_entry(input.name, input.type));
    entry["inputs"].back()["constant"] = input.constant;
  }
  for (const auto& output : test_case.workload.outputs) {
    entry["outputs"].push_back(tensor_entry(output.name, output.type));
  }
  if (explain) entry["explanation"] = listing.explanation;
  return entry;
}

/// To `check`, such a case is an `invalid_reference`. Here it has nothing to show.
void set_aside_faulty_cases(Selection& selection) {
  for (SelectedSuite& suite : selection.suites) {
    std::erase_if(suite.cases, [&](const Case& each) {
      const std::string message = kind_of(each).fault();
      if (each.problem || message.empty()) return false;
      show_error(message);
      selection.invalid_cases.push_back({each.suite, each.name, message});
      return true;
    });
  }
}

int list_command(const ListOptions& options) {
  reject_clashing_paths({json_path(options.json)},
                        input_paths(options.cases, {.context = options.context}));
  JsonOutput output(options.json, description_kind());
  const Context context(options.context);
  Selection selection = load_selection(options.cases);
  narrow_to_shard(selection, options.cases);
  set_aside_faulty_cases(selection);

  Json fields = {{"cases", Json::array()}};
  std::vector<std::string> sections;
  for (const SelectedSuite& suite : selection.suites) {
    if (suite.cases.empty()) continue;
    std::vector<Listing> listings;
    for (const Case& test_case : suite.cases) {
      listings.push_back(measure_case(context, options.math, test_case));
      fields["cases"].push_back(listing_to_json(listings.back(), options.explain));
    }
    sections.push_back(
        suite_listing(suite.name, listings, options.explain, palette_for(output.tables())));
  }
  for (const InvalidCase& invalid : selection.invalid_cases) {
    fields["invalid_cases"].push_back(invalid_case_to_json(invalid));
  }
  output.write(describe_environment(options.context), fields);
  show(output.tables(), join(sections, "\n"));
  return selection.invalid_cases.empty() ? exit_ok : exit_bad_input;
}

}  // namespace

void add_list_command(Flags& program) {
  Flags flags =
      program.command("list", "Show cases with their shapes, flops and memory; run nothing");
  ListOptions& options = flags.runs(list_command);
  add_case_flags(flags, options.cases);
  add_machine_flags(flags, options.context);
  add_method_flags(flags, options.math, options.context);
  add_json_flag(flags, options.json);
  flags.toggle("--explain", "Print each case's run list and memory plan", options.explain);
  flags.footer([] { return listing_footer(list_examples); });
}

}  // namespace kingpost::cli
