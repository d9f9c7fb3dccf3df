// The only file that includes CLI11, which is slow to compile.
#include "cli/arguments/flags.h"

#include <fmt/format.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "base/error.h"
#include "cli/arguments/help.h"
#include "history/run.h"

namespace kingpost::cli {
namespace {

/// An empty value is usually a shell variable that was never set.
std::string filled(const std::string& flag, const std::string& given) {
  if (given.empty()) reject("{} was given an empty value", flag);
  return given;
}

std::vector<std::string> chosen_words(const CLI::App& app) {
  std::vector<std::string> words;
  for (const CLI::App* last = &app; !last->get_subcommands().empty();) {
    last = last->get_subcommands().front();
    words.push_back(last->get_name());
  }
  return words;
}

[[noreturn]] void reject_usage(const CLI::App& app, const CLI::ParseError& error) {
  const std::vector<std::string> words = chosen_words(app);
  const std::vector<std::string> unknown = app.remaining(true);
  if (words.empty()) {
    reject(
        "{}. The commands are info, list, check, bench, tune, compare, report, merge, records "
        "and generate; see 'kingpost --help'",
        unknown.empty() ? "no command was given"
                        : fmt::format("'{}' is not a command", unknown.front()));
  }
  const std::string name = fmt::format("{}", fmt::join(words, " "));
  if (name == "records") {
    reject("records needs validate, import or export; see 'kingpost records --help'");
  }
  reject(
      "{}; see 'kingpost {} --help'",
      unknown.empty() ? error.what() : fmt::format("{} does not take '{}'", name, unknown.front()),
      name);
}

}  // namespace

Flags Flags::command(const std::string& name, const std::string& summary) {
  Flags added = hidden_command(name, summary);
  added.command_->group("Commands")->footer([name] { return help_footer(name); });
  return added;
}

Flags Flags::hidden_command(const std::string& name, const std::string& summary) {
  command_->require_subcommand(1);
  return Flags(*command_->add_subcommand(name, summary)->group(""));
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

std::vector<std::string> FlagParser::parse(int argc, const char* const* argv) {
  app_->footer([] { return help_footer(""); });  // Any earlier, and each command would inherit it.
  try {
    app_->parse(argc, argv);
  } catch (const CLI::Success& answer) {
    app_->exit(answer);
    return {};
  } catch (const CLI::ParseError& error) {
    reject_usage(*app_, error);
  }
  return chosen_words(*app_);
}

}  // namespace kingpost::cli
