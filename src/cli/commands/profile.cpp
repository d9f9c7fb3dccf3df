// `kingpost profile`, and `kingpost show-steps`, which does the same for what Python has recorded.
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "base/error.h"
#include "cli/arguments/help.h"
#include "cli/arguments/selection.h"
#include "cli/arguments/shared_flags.h"
#include "cli/arguments/values.h"
#include "cli/cluster/shard.h"
#include "cli/commands/commands.h"
#include "cli/exit_status.h"
#include "cli/formats/wording.h"
#include "cli/output/json_kinds.h"
#include "cli/output/json_output.h"
#include "cli/output/path_clashes.h"
#include "cli/profile/step_profile.h"
#include "cli/terminal/text.h"
#include "harness/failure.h"
#include "harness/profile/profiler.h"
#include "history/json_reader.h"

namespace kingpost::cli {
namespace {

constexpr std::string_view profile_examples = R"(Examples:
  kingpost profile model.onnx --set sequence_length=128 --html steps.html --trace trace.json
  kingpost profile KernelBench/level3/9_ResNet18.py --emit-suite layers.json
  kingpost profile matmul --kernel mine.cpp
  gdb --args kingpost profile matmul --kernel mine.cpp --in-process
)";

struct ProfileOptions {
  CaseOptions cases;
  Settings settings;
  std::string json, trace, page, suite;
  bool in_process = false;
};

/// An earlier output of the same kind has this near its start.
std::optional<OutputFile> marked_output(const std::string& file, std::string_view kind,
                                        std::string_view mark) {
  if (file.empty()) return std::nullopt;
  return std::make_optional<OutputFile>(
      file, OutputKind{kind, [mark](const std::filesystem::path& path) {
                         std::string start(1024, '\0');
                         std::ifstream(path).read(start.data(), std::ssize(start));
                         return start.find(mark) != std::string::npos;
                       }});
}

class ProfileOutputs {
 public:
  explicit ProfileOutputs(const ProfileOptions& options)
      : environment_(describe_environment(options.settings.context)),
        json_(options.json, profile_kind()),
        trace_(marked_output(options.trace, "a trace of kingpost's", R"("kingpost_trace":1)")),
        page_(marked_output(options.page, "a page of 'kingpost profile'",
                            "<title>kingpost profile</title>")),
        suite_(marked_output(options.suite, "a suite from 'kingpost profile'",
                             R"("about": "From kingpost profile)")) {}

  void add(const std::string& suite, const std::string& name, StepProfile profile) {
    profile.suite = suite;
    profile.name = name;
    show_case(name, render_steps(profiles_.emplace_back(std::move(profile)), palette()));
  }

  void add(const Case& test_case, const KernelProfile& profile) {
    show_case(test_case.name, render_hot_spots(profile, palette()));
    note(test_case, Status::passed).update(hot_spots_to_json(profile));
  }

  void add(const Case& test_case, Status status, const std::string& message) {
    show_case(test_case.name, indent_lines(fmt::format("{}: {}", status_name(status), message), 2));
    note(test_case, status)["message"] = message;
  }

  void finish(const Ceilings& ceilings) {
    Json document = steps_to_json(profiles_);
    for (Json& other : others_) document["cases"].push_back(std::move(other));
    document["ceilings"] = ceilings.by_name();
    json_.write(environment_, document);
    if (profiles_.empty()) return;
    if (trace_) trace_->write(render_trace(profiles_));
    if (page_) {
      page_->write(render_steps_page(profiles_, device_words(environment_), ceilings.by_name()));
    }
    if (suite_) suite_->write(render_steps_suite(profiles_));
  }

 private:
  std::FILE* tables() const {
    const auto takes_it = [](const auto& file) { return file && file->is_standard_output(); };
    return takes_it(trace_) || takes_it(page_) || takes_it(suite_) ? stderr : json_.tables();
  }
  Palette palette() const { return palette_for(tables()); }

  void show_case(const std::string& name, const std::string& text) const {
    const std::string heading = wrap(printable(name + " on " + device_words(environment_)), 0, 2);
    show(tables(), "\n" + palette()(Ink::bold, heading) + text);
  }

  Json& note(const Case& test_case, Status status) {
    return others_.emplace_back(Json{
        {"suite", test_case.suite}, {"case", test_case.name}, {"status", status_name(status)}});
  }

  Environment environment_;
  JsonOutput json_;
  std::optional<OutputFile> trace_, page_, suite_;
  StepProfiles profiles_;
  std::vector<Json> others_;
};

void reject_clashes(const ProfileOptions& options) {
  const auto file = [](const std::string& name) { return name == "-" ? "" : name; };
  reject_clashing_paths({json_path(options.json),
                         {"--trace", "the trace", file(options.trace)},
                         {"--html", "the page", file(options.page)},
                         {"--emit-suite", "the new suite", file(options.suite)}},
                        input_paths(options.cases, options.settings));
}

void profile_case(const Case& each, const ProfileOptions& options, Profiler& profiler,
                  ProfileOutputs& outputs) {
  if (options.in_process) {
    const int64_t calls = profiler.call_here(each);
    show_status(fmt::format("{}: {}\n", printable(each.name), counted(calls, "call")));
  } else if (options.settings.kernels.empty()) {
    outputs.add(each.suite, each.name, analyse_steps(profiler.steps(each), profiler.ceilings()));
  } else {
    outputs.add(each, profiler.kernel(each));
  }
}

int profile_command(const ProfileOptions& options) {
  const Settings settings = completed(options.settings);
  if (settings.kernels.size() > 1 || !settings.runners.empty()) {
    reject("profile takes one --kernel, and no --runner");
  }
  if ((options.in_process || !settings.kernels.empty()) &&
      !(options.trace + options.page + options.suite).empty()) {
    reject(
        "--trace, --html and --emit-suite show kingpost's steps, so they take no --kernel or "
        "--in-process");
  }
  reject_clashes(options);
  ProfileOutputs outputs(options);
  Selection selection = load_selection(options.cases);
  narrow_to_shard(selection, options.cases);
  catch_interrupts();
  Profiler profiler(settings);
  bool has_failed = false;
  bool has_run = false;
  for (const SelectedSuite& suite : selection.suites) {
    for (const Case& each : suite.cases) {
      try {
        within_deadline(report_interruption,
                        [&] { profile_case(each, options, profiler, outputs); });
        has_run = true;
      } catch (const std::exception& error) {
        outputs.add(each, status_of(error), error.what());
        has_failed = has_failed || status_of(error) != Status::unsupported;
      }
    }
  }
  if (!options.page.empty()) profiler.ceilings().measure_all();
  outputs.finish(profiler.ceilings());
  if (has_failed) return exit_failed;
  return has_run && selection.invalid_cases.empty() ? exit_ok : exit_bad_input;
}

int show_steps_command(const ProfileOptions& options) {
  reject_clashes(options);
  ProfileOutputs outputs(options);
  std::stringstream text;
  text << std::cin.rdbuf();
  const Json recording = read_json(text.view());
  SessionResources resources(options.settings);
  if (!options.page.empty()) resources.ceilings().measure_all();
  outputs.add("python", recording.at("name"), analyse_steps(recording, resources.ceilings()));
  outputs.finish(resources.ceilings());
  return exit_ok;
}

void add_profile_outputs(Flags& flags, ProfileOptions& options) {
  add_json_flag(flags, options.json);
  flags.text("--trace", "FILE", "Write one call as a trace that Perfetto opens", options.trace);
  flags.text("--html", "FILE", "Write a page with the steps on the roofline", options.page);
  flags.text("--emit-suite", "FILE", "Write the distinct steps as a suite", options.suite);
}

}  // namespace

void add_profile_commands(Flags& program) {
  Flags flags = program.command("profile", "Show where the time goes, in a model or your kernel");
  ProfileOptions& options = flags.runs(profile_command);
  Settings& settings = options.settings;
  add_case_flags(flags, options.cases);
  add_machine_flags(flags, settings.context);
  add_method_flags(flags, settings.math, settings.context);
  flags.value("--budget", "SECONDS", "For the calls of one case (default: 1)",
              [&settings](const std::string& flag, const std::string& text) {
                settings.budget_seconds = parse_seconds(flag, text);
              });
  flags.toggle("--in-process", "Only call it, and in this process: for gdb, valgrind and the like",
               options.in_process);
  add_checking_flags(flags, settings);
  flags.heading("Your code, in place of kingpost's");
  add_user_code_flags(flags, settings);
  add_profile_outputs(flags, options);
  flags.footer([] { return measuring_footer(profile_examples); });

  Flags shown = program.hidden_command("show-steps", "Profile the recording on standard input");
  ProfileOptions& recorded = shown.runs(show_steps_command);
  add_machine_flags(shown, recorded.settings.context);
  add_profile_outputs(shown, recorded);
}

}  // namespace kingpost::cli
