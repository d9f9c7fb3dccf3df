// The only file that includes CLI11, which is slow to compile.
#include "cli/arguments/flags.h"

#include <fmt/format.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "base/error.h"
#include "history/run.h"

namespace kingpost::cli {
namespace {

/// An empty value is usually a shell variable that was never set.
std::string filled(const std::string& flag, const std::string& given) {
  if (given.empty()) reject("{} was given an empty value", flag);
  return given;
}

/// Such as "validate, import or export".
std::string commands_of(const CLI::App& parent, std::string_view conjunction) {
  std::vector<std::string> names;
  for (const CLI::App* command : parent.get_subcommands({})) {
    if (!command->get_group().empty()) names.push_back(command->get_name());
  }
  return fmt::format("{} {} {}", fmt::join(names.begin(), names.end() - 1, ", "), conjunction,
                     names.back());
}

[[noreturn]] void reject_usage(const CLI::App& app, const CLI::ParseError& error) {
  const std::vector<std::string> unknown = app.remaining(true);
  if (app.get_subcommands().empty()) {
    reject("{}. The commands are {}; see 'kingpost --help'",
           unknown.empty() ? "no command was given"
                           : fmt::format("'{}' is not a command", unknown.front()),
           commands_of(app, "and"));
  }
  const CLI::App* chosen = &app;
  std::string name;
  while (!chosen->get_subcommands().empty()) {
    chosen = chosen->get_subcommands().front();
    name += (name.empty() ? "" : " ") + chosen->get_name();
  }
  if (chosen->get_require_subcommand_min() > 0) {
    reject("{0} needs {1}; see 'kingpost {0} --help'", name, commands_of(*chosen, "or"));
  }
  reject(
      "{}; see 'kingpost {} --help'",
      unknown.empty() ? error.what() : fmt::format("{} does not take '{}'", name, unknown.front()),
      name);
}

}  // namespace

Flags Flags::command(const std::string& name, const std::string& summary) {
  Flags added = hidden_command(name, summary);
  added.command_->group("Commands");
  return added;
}

Flags Flags::hidden_command(const std::string& name, const std::string& summary) {
  command_->require_subcommand(1);
  return {*command_->add_subcommand(name, summary)->group(""), *chosen_};
}

void Flags::action(Action run) {
  command_->callback([chosen = chosen_, run = std::move(run)] { *chosen = run; });
}

void Flags::footer(std::string_view text) { command_->footer(std::string(text)); }

void Flags::footer(std::function<std::string()> make_text) {
  command_->footer(std::move(make_text));
}

void Flags::toggle(const std::string& name, const std::string& help, bool& target) {
  command_
      ->add_flag_callback(
          name, [&target] { target = true; }, help)
      ->group(heading_);
}

void Flags::value(const std::string& name, const std::string& type, const std::string& help,
                  const Take& take) {
  const auto take_all = [name, take](const CLI::results_t& values) {
    for (const std::string& text : values) take(name, text);
    return true;
  };
  command_->add_option(name, take_all, help)
      ->type_name(type)
      ->group(heading_)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

void Flags::text(const std::string& name, const std::string& type, const std::string& help,
                 std::string& target) {
  value(name, type, help, [&target](const std::string& flag, const std::string& given) {
    if (!target.empty() && target != given) {
      reject("{} takes one value, but was given '{}' and '{}'", flag, target, given);
    }
    target = filled(flag, given);
  });
}

void Flags::texts(const std::string& name, const std::string& type, const std::string& help,
                  std::vector<std::string>& target) {
  value(name, type, help + " (repeatable)",
        [&target](const std::string& flag, const std::string& given) {
          target.push_back(filled(flag, given));
        });
}

void Flags::positionals(const std::string& name, const std::string& help,
                        std::vector<std::string>& target) {
  const auto take = [&target](const CLI::results_t& values) {
    target = values;
    return true;
  };
  command_->add_option(name, take, help)->expected(1, -1)->allow_extra_args()->required();
}

void Flags::argument(const std::string& name, const std::string& help, std::string& target,
                     bool required) {
  const auto take = [name, &target](const CLI::results_t& values) {
    target = filled(name, values.front());
    return true;
  };
  command_->add_option(name, take, help)->required(required);
}

FlagParser::FlagParser()
    : app_(std::make_unique<CLI::App>(
          "kingpost: fast fused ML kernels, and the harness that proves them right and fast",
          "kingpost")) {
  app_->set_help_flag("-h,--help", "Show this help");
  app_->set_version_flag("--version", fmt::format("kingpost {}", version()), "Show the version");
  app_->get_formatter()->label("SUBCOMMAND", "COMMAND");
  app_->get_formatter()->label("Positionals", "Arguments");
}

FlagParser::~FlagParser() = default;

Action FlagParser::parse(int argc, const char* const* argv) {
  try {
    app_->parse(argc, argv);
  } catch (const CLI::Success& answer) {
    app_->exit(answer);
    return {};
  } catch (const CLI::ParseError& error) {
    reject_usage(*app_, error);
  }
  return chosen_;
}

}  // namespace kingpost::cli
