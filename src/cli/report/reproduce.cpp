#include "cli/report/reproduce.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "cli/terminal/text.h"

namespace kingpost::cli {
namespace {

class CommandLine {
 public:
  void word(const std::string& text) { words_.push_back(shell_quote(text)); }

  /// Nothing for an empty value.
  void flag(const std::string& name, const std::string& value) {
    if (value.empty()) return;
    words_.push_back(name + (value.starts_with('-') ? "=" : " ") + shell_quote(value));
  }

  void flags(const std::string& name, const std::vector<std::string>& values) {
    for (const std::string& value : values) flag(name, value);
  }

  std::string text() const { return join(words_, " "); }

 private:
  std::vector<std::string> words_;
};

/// The arguments that gave this implementation its name, or all of them if that cannot be told.
std::vector<std::string> arguments_for(const Result& result, std::vector<std::string> arguments) {
  std::vector<std::string> named = arguments;
  std::erase_if(named, [&result](const std::string& argument) {
    return argument != result.implementation &&
           std::filesystem::path(argument).filename() != result.implementation;
  });
  return named.empty() ? std::move(arguments) : std::move(named);
}

void add_implementation(CommandLine& line, const Settings& settings, const Result& result) {
  switch (result.role) {
    case Role::ours: return;
    case Role::build:
    case Role::peer: line.flags("--against", arguments_for(result, settings.against)); return;
    case Role::runner: line.flags("--runner", arguments_for(result, settings.runners)); break;
    case Role::kernel: line.flags("--kernel", arguments_for(result, settings.kernels)); break;
    case Role::baseline:
      if (settings.baseline_copy) line.flags("--kernel", settings.kernels);
      line.flag(settings.baseline_copy ? "--baseline" : "--kernel", settings.baseline);
      break;
  }
  if (result.role != Role::runner) line.flag("--kernel-flags", settings.kernel_flags);
  if (const auto& seconds = settings.compile_timeout_seconds) {
    line.flag("--compile-timeout", fmt::format("{}", *seconds));
  }
  if (const auto& bytes = settings.memory_limit_bytes) {
    line.flag("--memory-limit", fmt::format("{}M", static_cast<double>(*bytes) / 0x1p20));
  }
}

void add_settings(CommandLine& line, const Settings& settings) {
  const ContextOptions& context = settings.context;
  if (context.backend != ContextOptions().backend) line.flag("--backend", context.backend);
  if (context.device != 0) line.flag("--device", std::to_string(context.device));
  line.flag("--isa", context.isa);
  if (context.threads > 0) line.flag("--threads", std::to_string(context.threads));
  if (settings.math == Math::fast) line.flag("--math", "fast");
  line.flag("--tuning", context.tuning);
  if (settings.without_ours) line.word("--no-kingpost");
  line.flag("--protocol", settings.protocol);
  if (settings.cold && settings.protocol.empty()) line.word("--cold");
  if (settings.budget_seconds) line.flag("--budget", fmt::format("{}", *settings.budget_seconds));
  if (settings.timeout_seconds) {
    line.flag("--timeout", fmt::format("{}", *settings.timeout_seconds));
  }
  if (settings.repeat) line.flag("--repeat", std::to_string(*settings.repeat));
  line.flag("--seed", std::to_string(settings.seed));
}

}  // namespace

std::string glob_for(const std::string& name) {
  std::string glob;
  for (const char c : name) {
    if (c == '*' || c == '?' || c == '[' || c == '\\') glob += '\\';
    // No argument can hold a NUL.
    glob += c == '\0' ? '?' : c;
  }
  return glob;
}

std::string reproduce_command(const RunOptions& options, const std::string& suite,
                              const std::string& case_name, const Result& result) {
  const LoadOptions& load = options.cases.load;
  CommandLine line;
  line.word(options.invocation.program);
  line.word(options.command());
  line.word(suite.starts_with('-') ? "./" + suite : suite);
  line.flag("--op", load.op);
  line.flag("--problems", load.problems);
  line.flags("--set", load.settings);
  if (options.cases.fit) {
    line.word("--fit");
    if (const auto& most = options.cases.max_gflop) {
      line.flag("--max-gflop", fmt::format("{}", *most));
    }
  }
  line.flag("--model", load.llama.model);
  line.flag("--weights", load.llama.weights);
  line.flag("--cache", load.llama.cache);
  line.flag("--preset", options.cases.preset);
  line.flag("--filter", glob_for(case_name));
  add_implementation(line, options.settings, result);
  add_settings(line, options.settings);
  return line.text();
}

Reproduce reproducer(const RunOptions& options, const Selection& selection) {
  return [&](const CaseOutcome& outcome, const Result& result) {
    const auto suite = std::ranges::find(selection.suites, outcome.suite, &SelectedSuite::name);
    return reproduce_command(options, suite->argument, outcome.name, result);
  };
}

void note_reproduction(CaseOutcome& outcome, const Reproduce& reproduce) {
  for (Result& result : outcome.results) {
    const bool is_users = result.role == Role::kernel || result.role == Role::runner;
    result.reproduce = is_users || has_failed(result) ? reproduce(outcome, result) : "";
  }
}

}  // namespace kingpost::cli
