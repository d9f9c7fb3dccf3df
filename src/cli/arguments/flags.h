// Declaring commands and their flags, and parsing a command line by them.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace kingpost::cli {

/// Runs a command and returns its exit status, or throws Error for status 2.
using Action = std::function<int()>;

/// Declares the flags of one command, under headings. Targets are set while parsing.
class Flags {
 public:
  using Take = std::function<void(const std::string& flag, const std::string& value)>;

  Flags(CLI::App& command, Action& chosen) : command_(&command), chosen_(&chosen) {}

  /// Adds one of the words of which exactly one must come next.
  Flags command(const std::string& name, const std::string& summary);
  /// The same, but `--help` does not list it.
  Flags hidden_command(const std::string& name, const std::string& summary);

  /// Makes `run` this command's action. Returns the options that it will get, for flags to set.
  template <class Options>
  Options& runs(int (*run)(const Options&)) {
    const auto options = std::make_shared<Options>();
    action([run, options] { return run(*options); });
    return *options;
  }

  /// The text that ends the command's `--help`.
  void footer(std::string_view text);
  void footer(std::function<std::string()> make_text);

  void heading(std::string text) { heading_ = std::move(text); }
  void toggle(const std::string& name, const std::string& help, bool& target);
  /// Each use of the flag takes exactly one value, so a SUITE may follow it.
  void value(const std::string& name, const std::string& type, const std::string& help,
             const Take& take);
  void text(const std::string& name, const std::string& type, const std::string& help,
            std::string& target);
  void texts(const std::string& name, const std::string& type, const std::string& help,
             std::vector<std::string>& target);
  void positionals(const std::string& name, const std::string& help,
                   std::vector<std::string>& target);
  void argument(const std::string& name, const std::string& help, std::string& target,
                bool required);

 private:
  void action(Action run);

  CLI::App* command_;
  Action* chosen_;
  std::string heading_ = "Options";
};

class FlagParser {
 public:
  FlagParser();
  ~FlagParser();

  Flags flags() { return {*app_, chosen_}; }

  /// Returns the chosen command's action, or none once it has answered `--help` or `--version`.
  /// Throws Error for bad usage.
  Action parse(int argc, const char* const* argv);

 private:
  std::unique_ptr<CLI::App> app_;
  Action chosen_;
};

}  // namespace kingpost::cli
